#include "cli/host/probe.h"

#include <sys/socket.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/sys/unix.h"

bool probe_socket(const char *name, const void *request, size_t size, char expected,
                  int64_t deadline_ms)
{
    struct error ignored;
    char path[PATH_MAX], answer;
    if (file_path(path, &ignored, "%s/%s", config_run_dir(), name) < 0)
        return false;
    AUTO(drop_fd) int fd = unix_connect(path, SOCK_STREAM, &ignored);
    return fd >= 0 && send(fd, request, size, MSG_NOSIGNAL) == (ssize_t)size &&
           io_read_full(fd, &answer, 1, deadline_ms, &ignored) == 1 && answer == expected;
}
