#pragma once

#include <sys/types.h>

#include "lib/error/error.h"

/* Unix sockets at absolute paths, which may be longer than a sockaddr_un holds. `type` is
 * SOCK_STREAM or SOCK_SEQPACKET. Each returns a non-blocking descriptor. */

/* Replaces whatever is at `path` with a socket of mode 0600. */
int unix_listen(const char *path, int type, struct error *err);

/* A socket that is missing, has no listener or has a full backlog is ERROR_UNAVAILABLE. */
int unix_connect(const char *path, int type, struct error *err);

#define UNIX_MAX_FDS 16

/* One send(), with copies of up to UNIX_MAX_FDS descriptors. It neither blocks nor raises SIGPIPE,
 * and fails as send() does. */
ssize_t unix_send(int fd, const void *data, size_t size, const int *fds, size_t fd_count);
