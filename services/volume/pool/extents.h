#pragma once

#include <stdint.h>

#include "lib/error/error.h"
#include "services/volume/pool/ranges.h"

/* Compares files on one btrfs without reading their data. btrfs never overwrites a shared extent,
 * so two files that point at the same place hold the same bytes there. The time taken grows with
 * the number of extents, and the memory only with the result.
 *
 * Writes that have not reached the disk are not seen, so give it only files of sealed or newly
 * made snapshots. It needs CAP_SYS_ADMIN. */

/* Adds to `out` the bytes below `size` at which the two files may differ. What lies past a file's
 * end counts as a hole. An `other_fd` of -1 is all holes, so that gives where `fd` has data. */
int extents_compare(int fd, int other_fd, uint64_t size, struct ranges *out, struct error *err);
