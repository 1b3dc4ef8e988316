#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/error/error.h"

/* Copies what a stopped process has changed in a private mapping: its own pages there, as against
 * those that it still shares with the mapped file or has never touched. */
struct dirty_source {
    int pagemap_fd;
    int memory_fd;
    bool no_scan; /* reads the whole page map, as on a kernel before 6.7 */
};

/* The descriptors stay bound to that process, even if its pid is used again. Close the source even
 * after a failure. */
int dirty_source_open(pid_t pid, struct dirty_source *source, struct error *err);

/* Suits AUTO, for a source that starts as DIRTY_SOURCE_CLOSED. */
void dirty_source_close(struct dirty_source *source);
#define DIRTY_SOURCE_CLOSED                                                                        \
    {                                                                                              \
        .pagemap_fd = -1, .memory_fd = -1                                                          \
    }

/* Lays those pages of the mapping at `address` over the file `target_fd`, which is `size` bytes
 * long. Only pages that differ from the file's are written, and pages of zeros become holes.
 * `*out_written` does not count holes. */
int dirty_copy(const struct dirty_source *source, uint64_t address, uint64_t size, int target_fd,
               uint64_t *out_written, struct error *err);

/* The same, for pages that are the data of the sparse file `diff_fd`, each at its own offset. */
int dirty_merge(int diff_fd, uint64_t size, int target_fd, uint64_t *out_written,
                struct error *err);
