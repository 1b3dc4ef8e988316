#include "cli/host/logfile.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define LOG_MAX (8 * MIB)
#define SEARCHED_MAX (64 * KIB)

enum weight {
    WEIGHT_NONE,
    WEIGHT_WARNING,
    WEIGHT_PLAIN, /* not from lib/log: the loader, a sanitizer, PostgreSQL or Redis */
    WEIGHT_ERROR,
};

static int read_end(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, errno, "read %s", path);
    size_t size = (size_t)info.st_size < limit ? (size_t)info.st_size : limit;
    void *data = buffer_extend(out, size);
    if (!data)
        return error_no_memory(err);
    return io_pread_all(fd, data, size, info.st_size - (off_t)size, err);
}

int logfile_trim(const char *path, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0 || (uint64_t)info.st_size <= LOG_MAX)
        return 0;

    /* Emptied before the copy is written: that loses the fewest lines, and works on a full disk. */
    char older[PATH_MAX];
    AUTO(buffer_free) struct buffer end = {0};
    if (file_path(older, err, "%s.1", path) < 0 || read_end(path, 2 * LOG_MAX, &end, err) < 0)
        return -1;
    if (truncate(path, 0) < 0)
        return error_errno(err, errno, "empty %s", path);
    return file_replace(older, end.data, end.size, 0600, false, err);
}

static enum weight weigh(const char *level, const char *message)
{
    if (!level)
        return strstr(message, "FATAL:") || strstr(message, "error:") ? WEIGHT_ERROR : WEIGHT_PLAIN;
    if (text_equal(level, "error"))
        return WEIGHT_ERROR;
    bool waiting = text_after(message, "waiting to start"); /* from lib/service */
    return waiting || text_equal(level, "warn") ? WEIGHT_WARNING : WEIGHT_NONE;
}

bool logfile_last_complaint(const char *path, char *out, size_t size)
{
    struct error ignored;
    AUTO(buffer_free) struct buffer end = {0};
    if (read_end(path, SEARCHED_MAX, &end, &ignored) < 0)
        return false;

    bool found = false;
    enum weight to_match = WEIGHT_WARNING;
    char *rest;
    for (char *line = strtok_r(end.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        json_auto_t *entry = json_loads(line, 0, NULL);
        const char *level = NULL, *message = line;
        (void)json_unpack(entry, "{s:s, s:s}", "level", &level, "message", &message);
        if (text_equal(message, LOGFILE_NEW_RUN))
            to_match = WEIGHT_WARNING;
        if (weigh(level, message) < to_match)
            continue;
        to_match = weigh(level, message);
        found = true;
        text_format(out, size, "%s", message);
    }
    return found;
}
