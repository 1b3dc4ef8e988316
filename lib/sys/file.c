#include "lib/sys/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"

#define BOOT_ID_MAX 64

int file_path(char out[PATH_MAX], struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out, PATH_MAX, format, args);
    va_end(args);
    if (length < 0 || length >= PATH_MAX)
        return error_set(err, ERROR_INVALID, "a path is longer than %d bytes", PATH_MAX - 1);
    return 0;
}

int file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);

    char piece[8192];
    size_t total = 0;
    ssize_t count;
    do {
        count = io_read_full(fd, piece, sizeof(piece), CLOCK_NEVER, err);
        if (count < 0)
            return error_wrap(err, "%s", path);
        total += (size_t)count;
        if (total > limit)
            return error_set(err, ERROR_INVALID, "%s is larger than %zu bytes", path, limit);
        buffer_append(out, piece, (size_t)count);
    } while (count == sizeof(piece));
    return buffer_check(out, err);
}

int file_read_boot_id(struct buffer *out, struct error *err)
{
    return file_read("/proc/sys/kernel/random/boot_id", BOOT_ID_MAX, out, err);
}

static int sync_parent(const char *path, struct error *err)
{
    char copy[PATH_MAX];
    if (file_path(copy, err, "%s", path) < 0)
        return -1;
    AUTO(drop_fd) int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0)
        return error_errno(err, errno, "sync the folder of %s", path);
    return 0;
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode, bool durable,
                 struct error *err)
{
    char temporary[PATH_MAX];
    if (file_path(temporary, err, "%s.XXXXXX", path) < 0)
        return -1;
    AUTO(drop_fd) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "create %s", path);

    int result = io_write_all(fd, data, size, CLOCK_NEVER, err);
    if (result == 0 &&
        (fchmod(fd, mode) < 0 || (durable && fsync(fd) < 0) || rename(temporary, path) < 0))
        result = error_errno(err, errno, "replace");
    if (result < 0) {
        (void)unlink(temporary);
        return error_wrap(err, "%s", path);
    }
    return durable ? sync_parent(path, err) : 0;
}

int file_write_text(const char *path, const char *text, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);
    if (io_write_all(fd, text, strlen(text), CLOCK_NEVER, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

int file_make_folders(const char *path, mode_t mode, struct error *err)
{
    char parent[PATH_MAX];
    if (file_path(parent, err, "%s", path) < 0)
        return -1;
    for (char *slash = strchr(parent, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        if (slash == parent)
            continue;
        *slash = '\0';
        if (mkdir(parent, 0755) < 0 && errno != EEXIST)
            return error_errno(err, errno, "make %s", parent);
        *slash = '/';
    }
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_errno(err, errno, "make %s", path);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int file_remove_tree(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        return error_errno(err, errno, "remove %s", path);
    return 0;
}

int file_lock(const char *path, bool wait, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);
    if (TEMP_FAILURE_RETRY(flock(fd, wait ? LOCK_EX : LOCK_EX | LOCK_NB)) == 0)
        return take_fd(&fd);
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_CONFLICT, "%s is locked by another process", path);
    return error_errno(err, errno, "lock %s", path);
}
