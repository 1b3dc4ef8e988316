#include "guest/file/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "guest/file/draft.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"

#define LINKS_MAX 40 /* as for the kernel */

int download_send(struct download *download, const void *data, size_t size, struct error *err)
{
    Berth__V1__FileChunk chunk = BERTH__V1__FILE_CHUNK__INIT;
    chunk.info = TAKE(download->info);
    chunk.data = (ProtobufCBinaryData){.len = size, .data = (uint8_t *)data};
    return call_reply(download->call, &chunk.base, err);
}

int upload_next(struct upload *upload, ProtobufCBinaryData *out, struct error *err)
{
    ProtobufCBinaryData data = upload->first;
    upload->first.len = 0;
    while (data.len == 0 && !upload->ended) {
        arena_free(&upload->arena);
        int more = call_receive_data(upload->call, &berth__v1__write_file_request__descriptor,
                                     &upload->arena, &data, err);
        if (more < 0)
            return -1;
        upload->ended = !more;
    }
    *out = data;
    return 0;
}

void upload_close(struct upload *upload)
{
    arena_free(&upload->arena);
}

static int require_file(const char *path, const struct stat *status, struct error *err)
{
    if (S_ISREG(status->st_mode))
        return 0;
    return error_set(err, ERROR_INVALID, "%s is %s", path,
                     S_ISDIR(status->st_mode) ? "a folder" : "not a regular file");
}

int transfer_send_file(struct place *place, struct error *err)
{
    struct stat status;
    AUTO(drop_fd) int fd = open(place->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return place_fail(err, errno, "%s", place->path);
    if (require_file(place->path, &status, err) < 0)
        return -1;
    struct download download = {place->call, place_describe(place, place->path, &status, err)};
    AUTO(drop_memory) char *data = malloc(TRANSFER_CHUNK_SIZE);
    if (!download.info || !data)
        return error_no_memory(err);

    /* A file that is growing is sent as long as it was. Those of /proc claim to be empty. */
    for (uint64_t left = status.st_size ? (uint64_t)status.st_size : UINT64_MAX; left > 0;) {
        ssize_t count = read(fd, data, MIN(left, TRANSFER_CHUNK_SIZE));
        if (count < 0 && errno != EAGAIN)
            return place_fail(err, errno, "read %s", place->path);
        if (count <= 0)
            break;
        if (download_send(&download, data, (size_t)count, err) < 0)
            return -1;
        left -= (uint64_t)count;
    }
    return download.info ? download_send(&download, NULL, 0, err) : 0;
}

/* What an upload becomes. */
struct target {
    char path[PATH_MAX];
    mode_t mode;
    uid_t uid; /* those of the file that it replaces, or -1 */
    gid_t gid;
};

/* As realpath() does for the last name of a path, though nothing need be at the end. */
static int follow_links(const char *path, char out[PATH_MAX], struct error *err)
{
    (void)text_format(out, PATH_MAX, "%s", path);
    for (int links = 0; links <= LINKS_MAX; links++) {
        char next[PATH_MAX];
        ssize_t size = readlink(out, next, sizeof(next));
        if (size <= 0)
            return 0;
        size_t kept = *next == '/' ? 0 : (size_t)(strrchr(out, '/') + 1 - out);
        if (!text_format(out + kept, PATH_MAX - kept, "%.*s", (int)size, next))
            return place_fail(err, ENAMETOOLONG, "%s", path);
    }
    return place_fail(err, ELOOP, "%s", path);
}

/* Writing to a link writes to the file that it leads to. */
static int find_target(const struct place *place, struct target *target, struct error *err)
{
    *target = (struct target){.mode = 0644, .uid = (uid_t)-1, .gid = (gid_t)-1};
    struct stat status;
    if (stat(place->path, &status) < 0) {
        if (errno != ENOENT)
            return place_fail(err, errno, "%s", place->path);
        if (follow_links(place->path, target->path, err) < 0)
            return -1;
        const char *parent = place_parent(place, target->path, err);
        return parent ? place_make_folders(parent, err) : -1;
    }
    if (require_file(place->path, &status, err) < 0)
        return -1;
    if (!realpath(place->path, target->path) ||
        faccessat(AT_FDCWD, target->path, W_OK, AT_EACCESS) < 0)
        return place_fail(err, errno, "%s", place->path);
    target->mode = status.st_mode & ALLPERMS;
    if (place->elevated) {
        target->mode &= ~(mode_t)(S_ISUID | S_ISGID); /* as for any change of owner */
        return 0;
    }
    target->uid = status.st_uid;
    target->gid = status.st_gid;
    return 0;
}

static int fill_draft(int fd, const char *draft, const struct target *target, struct upload *upload,
                      struct error *err)
{
    ProtobufCBinaryData data;
    do {
        if (upload_next(upload, &data, err) < 0)
            return -1;
        if (io_write_all(fd, data.data, data.len, CLOCK_NEVER, err) < 0)
            return place_fail(err, err->errnum, "write %s", target->path);
    } while (data.len > 0);

    (void)!fchown(fd, target->uid, target->gid); /* only root can give a file away */
    if (fchmod(fd, target->mode) < 0 || rename(draft, target->path) < 0)
        return place_fail(err, errno, "replace %s", target->path);
    return 0;
}

int transfer_receive_file(const struct place *place, const Berth__V1__WriteFileRequest *request,
                          struct upload *upload, struct error *err)
{
    mode_t given = 0;
    struct target target;
    if (place_parse_mode(request->mode, &given, err) < 0 || find_target(place, &target, err) < 0)
        return -1;
    if (*request->mode)
        target.mode = given;
    const char *draft = draft_path(&place->call->arena, target.path);
    if (!draft)
        return error_no_memory(err);
    AUTO(drop_fd) int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return place_fail(err, errno, "create %s", target.path);
    if (details_set_attributes(fd, target.path, request->attributes, request->n_attributes, err) ==
            0 &&
        fill_draft(fd, draft, &target, upload, err) == 0)
        return 0;
    (void)unlink(draft);
    return -1;
}
