#include "guest/file/service.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "guest/file/change.h"
#include "guest/file/list.h"
#include "guest/file/tar.h"
#include "guest/file/transfer.h"
#include "guest/watch/service.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/text.h"

static int read_file(struct call *call, const Berth__V1__ReadFileRequest *request,
                     struct error *err)
{
    AUTO(place_close) struct place place = {.elevated = request->elevated};
    if (place_open(&place, call, request->path, request->user, err) < 0)
        return -1;
    return request->archive ? tar_send(&place, err) : transfer_send_file(&place, err);
}

static int write_file(struct call *call, const Berth__V1__WriteFileRequest *request,
                      struct error *err)
{
    AUTO(place_close)
    struct place place = {.elevated = request->elevated, .details = request->details};
    if (place_open(&place, call, request->path, request->user, err) < 0)
        return -1;
    if (request->archive && *request->mode)
        return error_set(err, ERROR_INVALID, "an archive has its own modes, so mode must be empty");
    if (request->archive && request->n_attributes)
        return error_set(err, ERROR_INVALID, "an archive cannot be given attributes");
    if (!request->archive && request->path.data[request->path.len - 1] == '/')
        return error_set(err, ERROR_INVALID, "%s/ names a folder, not a file", place.path);

    AUTO(upload_close) struct upload upload = {.call = call, .first = request->data};
    int result = request->archive ? tar_receive(&place, &upload, err)
                                  : transfer_receive_file(&place, request, &upload, err);
    return result < 0 ? -1 : place_reply(&place, place.path, err);
}

static int stat_file(struct call *call, const Berth__V1__FileRef *request, struct error *err)
{
    AUTO(place_close)
    struct place place = {.elevated = request->elevated, .details = request->details};
    if (place_open(&place, call, request->path, request->user, err) < 0)
        return -1;
    return place_reply(&place, place.path, err);
}

static int list_files(struct call *call, const Berth__V1__ListFilesRequest *request,
                      struct error *err)
{
    AUTO(place_close)
    struct place place = {.elevated = request->elevated, .details = request->details};
    if (place_open(&place, call, request->path, request->user, err) < 0)
        return -1;
    return list_send_page(&place, request, err);
}

static int make_parent(const struct place *place, const char *path, struct error *err)
{
    const char *parent = place_parent(place, path, err);
    return parent ? place_make_folders(parent, err) : -1;
}

static int make_folder(struct call *call, const Berth__V1__MakeFolderRequest *request,
                       struct error *err)
{
    mode_t mode = 0755;
    AUTO(place_close)
    struct place place = {.elevated = request->elevated, .details = request->details};
    if (place_parse_mode(request->mode, &mode, err) < 0 ||
        place_open(&place, call, request->path, request->user, err) < 0 ||
        make_parent(&place, place.path, err) < 0)
        return -1;

    struct stat status;
    bool is_there = stat(place.path, &status) == 0 && S_ISDIR(status.st_mode);
    if (!is_there &&
        (mkdir(place.path, mode) < 0 || (*request->mode && chmod(place.path, mode) < 0)))
        return place_fail(err, errno, "make %s", place.path);
    return place_reply(&place, place.path, err);
}

static int move_file(struct call *call, const Berth__V1__MoveFileRequest *request,
                     struct error *err)
{
    AUTO(place_close)
    struct place place = {.elevated = request->elevated, .details = request->details};
    if (place_open(&place, call, request->path, request->user, err) < 0)
        return -1;
    const char *destination = place_resolve(&place, request->destination, "destination", err);
    if (!destination)
        return -1;
    struct stat status;
    if (lstat(place.path, &status) < 0)
        return place_fail(err, errno, "%s", place.path);
    if (make_parent(&place, destination, err) < 0)
        return -1;
    if (rename(place.path, destination) < 0)
        return place_fail(err, errno, "move %s to %s", place.path, destination);
    return place_reply(&place, destination, err);
}

static int remove_folder(const char *path, bool recursive, struct error *err)
{
    /* As rm does, since the folder would be emptied and then stay. */
    const char *name = strrchr(path, '/') + 1;
    if (!*name || text_equal(name, ".") || text_equal(name, ".."))
        return error_set(err, ERROR_INVALID, "%s cannot be removed by that name", path);
    if (recursive)
        return file_remove_tree(path, err) < 0 ? place_fail(err, err->errnum, "remove %s", path)
                                               : 0;
    if (rmdir(path) == 0)
        return 0;
    if (errno == ENOTEMPTY)
        return error_set(err, ERROR_PRECONDITION, "%s is not empty, and recursive is not set",
                         path);
    return place_fail(err, errno, "remove %s", path);
}

static int remove_file(struct call *call, const Berth__V1__RemoveFileRequest *request,
                       struct error *err)
{
    AUTO(place_close) struct place place = {.elevated = request->elevated};
    if (place_open(&place, call, request->path, request->user, err) < 0)
        return -1;
    struct stat status;
    if (lstat(place.path, &status) < 0 || (!S_ISDIR(status.st_mode) && unlink(place.path) < 0))
        return place_fail(err, errno, "remove %s", place.path);
    if (S_ISDIR(status.st_mode) && remove_folder(place.path, request->recursive, err) < 0)
        return -1;
    return call_reply_empty(call, err);
}

static const struct method methods[] = {
    METHOD("ReadFile", read_file),
    METHOD("WriteFile", write_file),
    METHOD("StatFile", stat_file),
    METHOD("ListFiles", list_files),
    METHOD("MakeFolder", make_folder),
    METHOD("MoveFile", move_file),
    METHOD("RemoveFile", remove_file),
    METHOD("WatchFiles", watch_stream),
    METHOD("CreateWatcher", watch_create),
    METHOD("TakeChanges", watch_take),
    METHOD("DeleteWatcher", watch_delete),
    METHOD("ChangeFile", change_file),
    {0},
};

const struct service file_service = {&berth__v1__file_service__descriptor, methods};
