/* The service filesystem.Filesystem. In E2B a file call has root's permissions, and its user only
 * gives the home and the owner: so each request here is `elevated`. */

#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/listing.h"
#include "services/api/e2b/envd/path.h"
#include "services/api/e2b/envd/watch.h"

static int read_path(struct envd_call *call, struct message *request, const char *field,
                     ProtobufCBinaryData *out, struct error *err)
{
    const char *path = message_text(request, field);
    return message_check(request, err) < 0 ? -1 : path_to_native(path, call->arena, out, err);
}

static int reply_with_entry(struct envd_call *call, const char *method,
                            const ProtobufCMessage *request, struct buffer *reply,
                            struct error *err)
{
    Berth__V1__FileInfo *info;
    if (envd_ask(call, ENVD_FILES, method, request, &info, err) < 0)
        return -1;
    message_append(json_pack("{so}", "entry", entry_describe(info)), reply);
    return 0;
}

static Berth__V1__FileRef new_reference(struct envd_call *call)
{
    Berth__V1__FileRef file = BERTH__V1__FILE_REF__INIT;
    file.sandbox_id = call->access.sandbox_id;
    file.user = call->user;
    file.elevated = file.details = true;
    return file;
}

static int stat_entry(struct envd_call *call, struct message *request, struct buffer *reply,
                      struct error *err)
{
    Berth__V1__FileRef file = new_reference(call);
    if (read_path(call, request, "path", &file.path, err) < 0)
        return -1;
    return reply_with_entry(call, "StatFile", &file.base, reply, err);
}

static int require_absent(struct envd_call *call, ProtobufCBinaryData path, struct error *err)
{
    Berth__V1__FileRef file = new_reference(call);
    file.path = path;
    Berth__V1__FileInfo *info;
    if (envd_ask(call, ENVD_FILES, "StatFile", &file.base, &info, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    const Berth__V1__FileInfo__Type folder = BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER;
    if (info->type == folder || (info->details && info->details->target_type == folder))
        return error_set(err, ERROR_EXISTS, "the folder %s exists", (const char *)path.data);
    return error_set(err, ERROR_INVALID, "%s exists, and is not a folder", (const char *)path.data);
}

static int make_dir(struct envd_call *call, struct message *request, struct buffer *reply,
                    struct error *err)
{
    Berth__V1__MakeFolderRequest make = BERTH__V1__MAKE_FOLDER_REQUEST__INIT;
    make.sandbox_id = call->access.sandbox_id;
    make.user = call->user;
    make.elevated = make.details = true;
    if (read_path(call, request, "path", &make.path, err) < 0 ||
        require_absent(call, make.path, err) < 0)
        return -1;
    return reply_with_entry(call, "MakeFolder", &make.base, reply, err);
}

static int move(struct envd_call *call, struct message *request, struct buffer *reply,
                struct error *err)
{
    Berth__V1__MoveFileRequest rename = BERTH__V1__MOVE_FILE_REQUEST__INIT;
    rename.sandbox_id = call->access.sandbox_id;
    rename.user = call->user;
    rename.elevated = rename.details = true;
    if (read_path(call, request, "source", &rename.path, err) < 0 ||
        read_path(call, request, "destination", &rename.destination, err) < 0)
        return -1;
    return reply_with_entry(call, "MoveFile", &rename.base, reply, err);
}

static int list_dir(struct envd_call *call, struct message *request, struct buffer *reply,
                    struct error *err)
{
    uint32_t depth = message_count(request, "depth");
    ProtobufCBinaryData path;
    if (read_path(call, request, "path", &path, err) < 0)
        return -1;
    return listing_append(call, path, depth ?: 1, reply, err);
}

static int remove_entry(struct envd_call *call, struct message *request, struct buffer *reply,
                        struct error *err)
{
    Berth__V1__RemoveFileRequest removal = BERTH__V1__REMOVE_FILE_REQUEST__INIT;
    removal.sandbox_id = call->access.sandbox_id;
    removal.user = call->user;
    removal.elevated = removal.recursive = true;
    if (read_path(call, request, "path", &removal.path, err) < 0)
        return -1;
    int result = envd_ask(call, ENVD_FILES, "RemoveFile", &removal.base, NULL, err);
    return result < 0 && err->kind == ERROR_NOT_FOUND ? 0 : result;
}

const struct connect_method filesystem_methods[] = {
    {"Stat", .answer = stat_entry},
    {"MakeDir", .answer = make_dir},
    {"Move", .answer = move},
    {"ListDir", .answer = list_dir},
    {"Remove", .answer = remove_entry},
    {"WatchDir", .open = watch_open, .translate = watch_translate,
     .keepalive = "{\"keepalive\":{}}", .state_size = sizeof(bool)},
    {"CreateWatcher", .answer = watch_create},
    {"GetWatcherEvents", .answer = watch_poll},
    {"RemoveWatcher", .answer = watch_remove},
    {0},
};
