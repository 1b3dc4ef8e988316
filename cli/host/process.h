#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/error/error.h"

/* Starting the host's programs, and finding them again from another process. */

/* Runs in the new child. It ends in process_exec(), and so returns only to report a failure. */
typedef int process_body(const void *context, struct error *err);

/* Forks a child in a session of its own, with no input, both outputs appended to `output_path`,
 * and none of the caller's descriptors. Returns its pid once it has executed its program. */
pid_t process_spawn(process_body *body, const void *context, const char *output_path,
                    struct error *err);

/* Reaps a child. Succeeds if it exits with 0; one that passes the deadline is killed. */
int process_finish(pid_t pid, int64_t deadline_ms, struct error *err);

/* For a body: becomes `user`, with an environment that holds none of Berth's settings. */
int process_become(const char *user, struct error *err);

/* For a body: makes a folder that belongs to `user`, and keeps it open as descriptor 3 or 4. The
 * program reaches it by the path below, even if that user may not enter the folders above it. */
int process_lend_folder(const char *path, const char *user, int fd, struct error *err);
#define PROCESS_FOLDER_3 "/proc/self/fd/3"
#define PROCESS_FOLDER_4 "/proc/self/fd/4"

int process_exec(const char *const *argv, struct error *err);

/* Notes the calling process in the file at `path`, in a way that outlives reuse of its pid. */
int process_record(const char *path, struct error *err);

/* Returns a pidfd for the recorded process and sets `*out_pid`, or -1 if it is not running. */
int process_find(const char *path, pid_t *out_pid);

/* Waits until the process behind a pidfd has ended. Returns false at the deadline. */
bool process_await(int pidfd, int64_t deadline_ms);
