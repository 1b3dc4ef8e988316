#include "cli/copy/place.h"

#include <libgen.h>
#include <string.h>

#include "lib/json/protojson.h"
#include "lib/text/text.h"

#define LINKS_MAX 40

const struct remote_kind sandbox_files = {
    .form = "a sandbox, as ID:/path",
    .read_route = "GET /sandboxes/{sandbox_id}/files",
    .write_route = "PUT /sandboxes/{sandbox_id}/files",
    .stat_route = "GET /sandboxes/{sandbox_id}/files:stat",
};

const struct remote_kind volume_files = {
    .form = "a volume, as NAME:/path",
    .read_route = "GET /volumes/{sandbox_id}/files",
    .write_route = "PUT /volumes/{sandbox_id}/files",
    .stat_route = "GET /volumes/{sandbox_id}/files:stat",
};

char *place_split(char *argument)
{
    size_t length = strcspn(argument, ":/");
    if (length == 0 || argument[length] != ':')
        return NULL;
    argument[length] = '\0';
    return argument[length + 1] ? argument + length + 1 : ".";
}

bool place_last_name(const char *path, char out[PATH_MAX])
{
    char copy[PATH_MAX];
    TEXT_COPY(copy, path);
    text_format(out, PATH_MAX, "%s", basename(copy));
    return !text_equal(out, "/") && !text_equal(out, ".") && !text_equal(out, "..");
}

ProtobufCBinaryData place_bytes(const char *text)
{
    return (ProtobufCBinaryData){.len = strlen(text), .data = (uint8_t *)text};
}

static Berth__V1__FileInfo *describe_once(const struct remote *remote, const char *path,
                                          struct error *err)
{
    Berth__V1__FileInfo *info = arena_message(remote->arena, &berth__v1__file_info__descriptor);
    if (!info || !path) {
        error_no_memory(err);
        return NULL;
    }
    Berth__V1__FileRef ref = BERTH__V1__FILE_REF__INIT;
    ref.sandbox_id = remote->sandbox_id;
    ref.user = remote->user;
    ref.path = place_bytes(path);
    json_auto_t *reply = api_call(remote->api, remote->kind->stat_route, &ref.base, err);
    if (!reply ||
        protojson_decode(reply, PROTOJSON_SKIP_UNKNOWN, &info->base, remote->arena, err) < 0)
        return NULL;
    info->path = ref.path;
    return info;
}

Berth__V1__FileInfo *place_describe(const struct remote *remote, const char *path,
                                    struct error *err)
{
    const char *at = arena_strdup(remote->arena, path);
    for (int links = 0; links <= LINKS_MAX; links++) {
        Berth__V1__FileInfo *info = describe_once(remote, at, err);
        if (!info || info->type != BERTH__V1__FILE_INFO__TYPE__TYPE_LINK)
            return info;
        const char *target = info->link_target.len ? (const char *)info->link_target.data : "";
        char link[PATH_MAX];
        TEXT_COPY(link, at);
        at = *target == '/' ? target : arena_printf(remote->arena, "%s/%s", dirname(link), target);
    }
    error_set(err, ERROR_INVALID, "%s leads through more than %d links", path, LINKS_MAX);
    return NULL;
}
