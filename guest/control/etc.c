#include "guest/control/etc.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILE_SIZE_MAX (8 * MIB)

static int open_regular(const char *path, int flags, struct stat *info)
{
    AUTO(drop_fd) int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0644);
    return fd >= 0 && fstat(fd, info) == 0 && S_ISREG(info->st_mode) ? take_fd(&fd) : -1;
}

bool etc_read(const char *root, const char *path, struct buffer *out)
{
    struct error ignored;
    char full[PATH_MAX];
    if (file_path(full, &ignored, "%s%s", root, path) < 0)
        return false;
    struct stat info;
    AUTO(drop_fd) int fd = open_regular(full, O_RDONLY, &info);
    if (fd < 0 || (uint64_t)info.st_size > FILE_SIZE_MAX)
        return false;
    void *data = buffer_extend(out, (size_t)info.st_size);
    return data && io_pread_all(fd, data, (size_t)info.st_size, 0, &ignored) == 0;
}

static int open_for_writing(const char *path, struct stat *info, struct error *err)
{
    int fd = open_regular(path, O_WRONLY | O_CREAT, info);
    if (fd >= 0)
        return fd;
    char folder[PATH_MAX];
    (void)TEXT_COPY(folder, path);
    (void)unlink(path);
    if (file_make_folders(dirname(folder), 0755, err) < 0)
        return -1;
    fd = open_regular(path, O_WRONLY | O_CREAT, info);
    return fd >= 0 ? fd : error_errno(err, errno, "open");
}

/* Writes in place, which is cheaper than a rename and needs no free block. */
static int put(const char *root, const char *path, const char *text, bool append, struct error *err)
{
    char full[PATH_MAX];
    if (file_path(full, err, "%s%s", root, path) < 0)
        return -1;
    struct stat info;
    AUTO(drop_fd) int fd = open_for_writing(full, &info, err);
    if (fd < 0)
        return -1;

    off_t start = append ? info.st_size : 0;
    size_t size = strlen(text);
    int result = io_pwrite_all(fd, text, size, start, err);
    /* Half of a certificate would spoil the whole of a bundle. */
    off_t end = result < 0 ? info.st_size : start + (off_t)size;
    if ((result < 0 || end < info.st_size) && ftruncate(fd, end) < 0)
        return error_errno(err, errno, "truncate");
    return result;
}

void etc_write(const char *root, const char *path, const char *text)
{
    struct error err;
    if (put(root, path, text, false, &err) < 0)
        log_warn("%s: %s", path, err.message);
}

void etc_append(const char *root, const char *path, const char *text)
{
    struct error err;
    if (put(root, path, text, true, &err) < 0)
        log_warn("%s: %s", path, err.message);
}
