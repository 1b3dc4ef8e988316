#include "lib/sys/unix.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/text.h"

/* A long path is reached through a descriptor of its folder, which must stay open meanwhile. */
static int make_address(const char *path, struct sockaddr_un *out, int *out_folder_fd,
                        struct error *err)
{
    out->sun_family = AF_UNIX;
    if (TEXT_COPY(out->sun_path, path))
        return 0;

    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    if (!slash || !text_format(folder, sizeof(folder), "%.*s/", (int)(slash - path), path))
        return error_errno(err, ENAMETOOLONG, "%s", path);
    *out_folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*out_folder_fd < 0)
        return error_errno(err, errno, "open %s", folder);
    if (!text_format(out->sun_path, sizeof(out->sun_path), "/proc/self/fd/%d%s", *out_folder_fd,
                     slash))
        return error_errno(err, ENAMETOOLONG, "%s", path);
    return 0;
}

int unix_listen(const char *path, int type, struct error *err)
{
    struct sockaddr_un address = {0};
    AUTO(drop_fd) int folder_fd = -1;
    if (make_address(path, &address, &folder_fd, err) < 0)
        return -1;

    AUTO(drop_fd) int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, 0600) < 0 || (unlink(path) < 0 && errno != ENOENT) ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, errno, "listen on %s", path);
    return take_fd(&fd);
}

static int connect_to(const char *path, int type, struct error *err)
{
    struct sockaddr_un address = {0};
    AUTO(drop_fd) int folder_fd = -1;
    if (make_address(path, &address, &folder_fd, err) < 0)
        return -1;

    AUTO(drop_fd) int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_errno(err, errno, "connect to %s", path);
    return take_fd(&fd);
}

int unix_connect(const char *path, int type, struct error *err)
{
    int fd = connect_to(path, type, err);
    if (fd < 0 && (err->errnum == ENOENT || err->errnum == ECONNREFUSED || err->errnum == EAGAIN))
        err->kind = ERROR_UNAVAILABLE;
    return fd;
}

ssize_t unix_send(int fd, const void *data, size_t size, const int *fds, size_t fd_count)
{
    if (fd_count > UNIX_MAX_FDS) {
        errno = EINVAL;
        return -1;
    }
    union {
        char space[CMSG_SPACE(UNIX_MAX_FDS * sizeof(int))];
        struct cmsghdr header;
    } control = {0};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count > 0) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}
