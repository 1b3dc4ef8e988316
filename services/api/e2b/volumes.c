/* Volumes and their contents. A volume's id is its name. */

#include <string.h>

#include "berth/v1/named_volume.pb-c.h"
#include "lib/db/page.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/route.h"
#include "services/api/http/door.h"
#include "services/api/tenancy/token.h"

#define VOLUMES (&berth__v1__named_volume_service__descriptor)
#define MODE_MAX 07777
#define MODE_SIZE 8
#define OWNER_SIZE 24
#define OWNER_ID_MAX (UINT32_MAX - 1)
#define LIST_PAGES_MAX 100 /* each takes a microVM for a moment */

static int reply_with_token(struct e2b_call *call, const Berth__V1__Volume *volume,
                            struct error *err)
{
    char token[TOKEN_SIZE];
    int64_t round;
    if (token_find_round(call->api, TOKEN_VOLUME, volume->id, &round, err) < 0 ||
        token_make(call->api, TOKEN_VOLUME, call->caller.project_id, volume->id, round, token,
                   err) < 0)
        return -1;
    return e2b_reply(call,
                     json_pack("{ss ss ss ss*}", "volumeID", volume->name, "name", volume->name,
                               "token", token, "domain", door_domain()),
                     err);
}

/* Its root is open to all, since the commands of the sandbox that mounts it are not root's. */
static int create(struct e2b_call *call, struct error *err)
{
    Berth__V1__Volume *volume;
    if (e2b_ask(call, VOLUMES, "CreateVolume", json_incref(call->body), &volume, err) < 0)
        return -1;
    if (e2b_ask(call, VOLUMES, "ChangeVolumeFile",
                json_pack("{ss ss ss}", "name", volume->name, "path", "/", "mode", "0777"), NULL,
                err) == 0 &&
        reply_with_token(call, volume, err) == 0)
        return 0;
    struct error undo;
    if (e2b_ask(call, VOLUMES, "DeleteVolume", json_pack("{ss}", "name", volume->name), NULL,
                &undo) < 0)
        log_warn("delete volume %s, which could not be set up: %s", volume->id, undo.message);
    return -1;
}

static int get(struct e2b_call *call, struct error *err)
{
    Berth__V1__Volume *volume;
    if (e2b_ask(call, VOLUMES, "GetVolume", json_pack("{ss}", "name", call->parts[0]), &volume,
                err) < 0)
        return -1;
    return reply_with_token(call, volume, err);
}

static int destroy(struct e2b_call *call, struct error *err)
{
    return e2b_ask(call, VOLUMES, "DeleteVolume", json_pack("{ss}", "name", call->parts[0]), NULL,
                   err);
}

/* E2B's list has no pages. */
static int list(struct e2b_call *call, struct error *err)
{
    if (e2b_reply(call, json_array(), err) < 0)
        return -1;
    const char *token = "";
    do {
        Berth__V1__ListVolumesResponse *page;
        if (e2b_ask(call, VOLUMES, "ListVolumes",
                    json_pack("{si ss}", "page_size", DB_PAGE_MAX, "page_token", token), &page,
                    err) < 0)
            return -1;
        for (size_t i = 0; i < page->n_volumes; i++) {
            const char *name = page->volumes[i]->name;
            if (e2b_reply_item(call, json_pack("{ss ss}", "volumeID", name, "name", name), err) < 0)
                return -1;
        }
        token = page->next_page_token;
    } while (*token);
    return 0;
}

/* Takes over `more`, and adds the volume and a path to it. */
static json_t *about(const struct e2b_call *call, const char *path, json_t *more)
{
    json_auto_t *request = json_pack("{ss ss+}", "name", call->parts[0], "path",
                                     *path == '/' || !*path ? "" : "/", path);
    return json_object_update_new(request, more) < 0 ? NULL : TAKE(request);
}

static const char *path_of(const struct e2b_call *call)
{
    return e2b_query(call, "path");
}

/* Names come from the guest, and may be any bytes. */
static const char *as_text(struct e2b_call *call, ProtobufCBinaryData bytes)
{
    char *text = arena_copy(call->arena, bytes.len ? bytes.data : (const uint8_t *)"", bytes.len);
    if (text)
        text_make_utf8(text);
    return text;
}

static json_t *describe(struct e2b_call *call, const Berth__V1__FileInfo *info)
{
    const char *type = "unknown";
    if (info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FILE)
        type = "file";
    else if (info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER)
        type = "directory";
    else if (info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_LINK)
        type = "symlink";
    return json_pack("{ss ss ss sI si sI sI ss ss ss ss*}", "name", as_text(call, info->name),
                     "path", as_text(call, info->path), "type", type, "size",
                     (json_int_t)info->size, "mode", (int)strtol(info->mode, NULL, 8), "uid",
                     (json_int_t)info->uid, "gid", (json_int_t)info->gid, "atime",
                     info->modified_at, "mtime", info->modified_at, "ctime", info->modified_at,
                     "target", info->link_target.len ? as_text(call, info->link_target) : NULL);
}

/* Makes a call about the query's path, and replies with what is there afterwards. */
static int relay(struct e2b_call *call, const char *method, json_t *more, struct error *err)
{
    Berth__V1__FileInfo *info;
    if (e2b_ask(call, VOLUMES, method, about(call, path_of(call), more), &info, err) < 0)
        return -1;
    return e2b_reply(call, describe(call, info), err);
}

static int stat_path(struct e2b_call *call, struct error *err)
{
    return relay(call, "StatVolumeFile", json_object(), err);
}

static int remove_path(struct e2b_call *call, struct error *err)
{
    return e2b_ask(call, VOLUMES, "RemoveVolumeFile",
                   about(call, path_of(call), json_pack("{sb}", "recursive", true)), NULL, err);
}

static int change_path(struct e2b_call *call, struct error *err)
{
    char mode[MODE_SIZE] = "";
    json_int_t bits = e2b_count(call->body, "mode", -1);
    if (bits > MODE_MAX)
        return error_set(err, ERROR_INVALID, "mode is at most %d", MODE_MAX);
    if (bits >= 0)
        text_format(mode, sizeof(mode), "%04o", (unsigned)bits);
    return relay(call, "ChangeVolumeFile",
                 json_pack("{ss sO* sO*}", "mode", mode, "uid", json_object_get(call->body, "uid"),
                           "gid", json_object_get(call->body, "gid")),
                 err);
}

/* Without `force`, the path must be free and its folder there. */
static int check_place(struct e2b_call *call, struct error *err)
{
    const char *path = path_of(call);
    if (text_equal(e2b_query(call, "force"), "true"))
        return 0;
    if (e2b_ask(call, VOLUMES, "StatVolumeFile", about(call, path, json_object()), NULL, err) == 0)
        return error_set(err, ERROR_EXISTS, "%s exists already", path);
    if (err->kind != ERROR_NOT_FOUND)
        return -1;

    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    const char *slash = memrchr(path, '/', length);
    if (!slash || slash == path)
        return 0;
    const char *folder = arena_copy(call->arena, path, (size_t)(slash - path));
    if (!folder)
        return error_no_memory(err);
    return e2b_ask(call, VOLUMES, "StatVolumeFile", about(call, folder, json_object()), NULL, err);
}

/* The owner and mode of what is to be made, as fields of the native request. */
static json_t *prepare_making(struct e2b_call *call, struct error *err)
{
    uint64_t uid = 0, gid = 0, bits = 0;
    if (e2b_query_count(call, "uid", OWNER_ID_MAX, &uid, err) < 0 ||
        e2b_query_count(call, "gid", OWNER_ID_MAX, &gid, err) < 0 ||
        e2b_query_count(call, "mode", MODE_MAX, &bits, err) < 0 || check_place(call, err) < 0)
        return NULL;
    char owner[OWNER_SIZE], mode[MODE_SIZE] = "";
    text_format(owner, sizeof(owner), "%u:%u", (unsigned)uid, (unsigned)gid);
    if (*e2b_query(call, "mode"))
        text_format(mode, sizeof(mode), "%04o", (unsigned)bits);
    bool has_owner = *e2b_query(call, "uid") || *e2b_query(call, "gid");
    json_t *fields = json_pack("{ss ss sb}", "user", owner, "mode", mode, "elevated", has_owner);
    if (!fields)
        error_no_memory(err);
    return fields;
}

static int make_folder(struct e2b_call *call, struct error *err)
{
    json_t *fields = prepare_making(call, err);
    return fields ? relay(call, "MakeVolumeFolder", fields, err) : -1;
}

// NOLINTNEXTLINE(misc-no-recursion): each level takes one of LIST_PAGES_MAX
static int walk_folder(struct e2b_call *call, const char *path, uint64_t depth, int *pages_left,
                       struct error *err)
{
    const char *token = "";
    do {
        Berth__V1__ListFilesResponse *page;
        if (--*pages_left < 0)
            return error_set(
                err, ERROR_INVALID,
                "the list has more than %d folders or thousands of entries: lower its depth",
                LIST_PAGES_MAX);
        if (e2b_ask(call, VOLUMES, "ListVolumeFiles",
                    about(call, path,
                          json_pack("{si ss}", "page_size", DB_PAGE_MAX, "page_token", token)),
                    &page, err) < 0)
            return -1;
        for (size_t i = 0; i < page->n_files; i++) {
            const Berth__V1__FileInfo *info = page->files[i];
            if (e2b_reply_item(call, describe(call, info), err) < 0)
                return -1;
            if (depth > 1 && info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER &&
                text_is_plain(info->path.data, info->path.len) &&
                walk_folder(call, as_text(call, info->path) ?: "", depth - 1, pages_left, err) < 0)
                return -1;
        }
        token = page->next_page_token;
    } while (*token);
    return 0;
}

static int list_folder(struct e2b_call *call, struct error *err)
{
    uint64_t depth = 1;
    int pages_left = LIST_PAGES_MAX;
    if (e2b_query_count(call, "depth", UINT32_MAX, &depth, err) < 0 ||
        e2b_reply(call, json_array(), err) < 0)
        return -1;
    return walk_folder(call, path_of(call), depth, &pages_left, err);
}

static int produce(void *state, struct buffer *out)
{
    struct e2b_call *call = state;
    struct error err;
    Berth__V1__FileChunk *chunk = TAKE(call->state);
    int received = chunk ? 1 : rpc_stream_receive(call->stream, &chunk, &err);
    if (received < 0 && err.kind != ERROR_CANCELLED)
        log_info("a download broke off: %s", err.message);
    if (received > 0)
        buffer_append(out, chunk->data.data, chunk->data.len);
    return received;
}

/* The first chunk is awaited, so that an early failure can be an HTTP error. */
static int download(struct e2b_call *call, struct error *err)
{
    if (e2b_open(call, VOLUMES, "ReadVolumeFile", about(call, path_of(call), json_object()), err) <
        0)
        return -1;
    rpc_stream_close_send(call->stream);
    if (rpc_stream_receive(call->stream, &call->state, err) < 0)
        return -1;
    http_add_header(call->http, "X-Content-Type-Options", "nosniff");
    http_respond_stream(call->http, "application/octet-stream", produce);
    call->streams = true;
    return 0;
}

static int begin_upload(struct e2b_call *call, struct error *err)
{
    json_t *fields = prepare_making(call, err);
    return fields
               ? e2b_open(call, VOLUMES, "WriteVolumeFile", about(call, path_of(call), fields), err)
               : -1;
}

/* Only this ends the call's requests, so an upload that breaks off leaves nothing. */
static int end_upload(struct e2b_call *call, struct error *err)
{
    rpc_stream_close_send(call->stream);
    Berth__V1__FileInfo *info;
    int count = rpc_stream_receive(call->stream, &info, err);
    if (count <= 0)
        return count < 0 ? -1 : error_set(err, ERROR_INTERNAL, "the volume did not take the file");
    return e2b_reply(call, describe(call, info), err);
}

static int pass_upload(struct e2b_call *call, const void *data, size_t size, struct error *err)
{
    Berth__V1__WriteVolumeFileRequest piece = BERTH__V1__WRITE_VOLUME_FILE_REQUEST__INIT;
    piece.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    if (rpc_stream_send(call->stream, &piece.base, err) == 0)
        return 0;
    /* The call is over, and its own outcome says why. */
    return end_upload(call, err) < 0 ? -1
                                     : error_set(err, ERROR_INTERNAL, "the upload ended early");
}

#define CONTENT "/volumecontent/*"

const struct e2b_route e2b_volume_routes[] = {
    {"POST", "/volumes", 201, create, .fields = E2B_FIELDS({"name", E2B_TEXT, .required = true})},
    {"GET", "/volumes", 200, .serve = list},
    {"GET", "/volumes/*", 200, .serve = get},
    {"DELETE", "/volumes/*", 204, .serve = destroy},
    {"GET", CONTENT "/path", 200, stat_path, .entry = E2B_BY_TOKEN},
    {"PATCH", CONTENT "/path", 200, change_path, .entry = E2B_BY_TOKEN,
     .fields = E2B_FIELDS({"uid", .kind = E2B_COUNT}, {"gid", .kind = E2B_COUNT},
                          {"mode", .kind = E2B_COUNT})},
    {"DELETE", CONTENT "/path", 204, remove_path, .entry = E2B_BY_TOKEN},
    {"GET", CONTENT "/dir", 200, list_folder, .entry = E2B_BY_TOKEN},
    {"POST", CONTENT "/dir", 201, make_folder, .entry = E2B_BY_TOKEN},
    {"GET", CONTENT "/file", 200, download, .entry = E2B_BY_TOKEN},
    {"PUT", CONTENT "/file", 201, end_upload, .entry = E2B_BY_TOKEN, .begin = begin_upload,
     .receive = pass_upload},
    {0},
};
