#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/copy/copy.h"
#include "cli/copy/pack.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"

#define PIECE_SIZE (128 * 1024)

enum destination_kind {
    DESTINATION_MISSING,
    DESTINATION_FILE,
    DESTINATION_FOLDER,
};

struct upload {
    const struct remote *remote;
    const char *source;
    const char *destination;
    enum destination_kind kind;
    int fd;           /* of a file */
    const char *name; /* of a folder in its archive, or NULL for its contents alone */
};

static int send_file(struct api *api, void *context, struct error *err)
{
    const struct upload *upload = context;
    char piece[PIECE_SIZE];
    for (ssize_t size = PIECE_SIZE; size == PIECE_SIZE;) {
        size = io_read_full(upload->fd, piece, sizeof(piece), CLOCK_NEVER, err);
        if (size < 0)
            return error_wrap(err, "%s", upload->source);
        if (api_upload(api, piece, (size_t)size, err) < 0)
            return -1;
    }
    return 0;
}

static int send_block(void *api, const void *data, size_t size, struct error *err)
{
    return api_upload(api, data, size, err);
}

static int send_folder(struct api *api, void *context, struct error *err)
{
    const struct upload *upload = context;
    return pack_folder(upload->source, upload->name, NULL, send_block, api, err);
}

/* `mode` is NULL for a folder. */
static int put(struct upload *upload, const char *path, char *mode, struct error *err)
{
    Berth__V1__WriteFileRequest message = BERTH__V1__WRITE_FILE_REQUEST__INIT;
    message.sandbox_id = upload->remote->sandbox_id;
    message.user = upload->remote->user;
    message.path = place_bytes(path);
    message.mode = mode;
    message.archive = !mode;
    struct api_request request = {
        .route = upload->remote->kind->write_route,
        .message = &message.base,
        .upload = mode ? send_file : send_folder,
        .context = upload,
    };
    json_auto_t *reply = api_send(upload->remote->api, &request, err);
    return reply ? 0 : -1;
}

static int upload_file(struct upload *upload, const struct stat *status, struct error *err)
{
    const char *destination = upload->destination;
    char name[PATH_MAX];
    char path[PATH_MAX];
    bool into = upload->kind == DESTINATION_FOLDER || destination[strlen(destination) - 1] == '/';
    if (into && upload->fd == STDIN_FILENO)
        return error_set(err, ERROR_INVALID, "%s is a folder: give the file a name", destination);
    place_last_name(upload->source, name);
    if (file_path(path, err, "%s%s%s", destination, into ? "/" : "", into ? name : "") < 0)
        return -1;

    /* The mode of a pipe or a device says nothing about what comes out of it. */
    char mode[8] = "";
    if (upload->fd != STDIN_FILENO && S_ISREG(status->st_mode))
        text_format(mode, sizeof(mode), "%04o", status->st_mode & ALLPERMS);
    return put(upload, path, mode, err);
}

static int upload_folder(struct upload *upload, struct error *err)
{
    char name[PATH_MAX];
    if (upload->kind == DESTINATION_FILE)
        return error_set(err, ERROR_INVALID, "cannot copy the folder %s onto the file %s",
                         upload->source, upload->destination);
    if (upload->kind == DESTINATION_FOLDER) {
        upload->name = place_last_name(upload->source, name) ? name : NULL;
        return put(upload, upload->destination, NULL, err);
    }
    char parent[PATH_MAX];
    if (file_path(parent, err, "%s", upload->destination) < 0)
        return -1;
    upload->name = place_last_name(upload->destination, name) ? name : NULL;
    return put(upload, upload->name ? dirname(parent) : parent, NULL, err);
}

int copy_upload(const char *source, const struct remote *remote, const char *destination,
                struct error *err)
{
    bool piped = text_equal(source, "-");
    AUTO(drop_fd) int fd = piped ? -1 : open(source, O_RDONLY | O_CLOEXEC);
    struct stat status = {0};
    if (!piped && (fd < 0 || fstat(fd, &status) < 0))
        return error_errno(err, errno, "read %s", source);

    struct upload upload = {
        .remote = remote,
        .source = source,
        .destination = destination,
        .fd = piped ? STDIN_FILENO : fd,
    };
    const Berth__V1__FileInfo *there = place_describe(remote, destination, err);
    if (!there && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (there) {
        bool folder = there->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER;
        upload.kind = folder ? DESTINATION_FOLDER : DESTINATION_FILE;
        upload.destination = (const char *)there->path.data;
    }
    return S_ISDIR(status.st_mode) ? upload_folder(&upload, err)
                                   : upload_file(&upload, &status, err);
}
