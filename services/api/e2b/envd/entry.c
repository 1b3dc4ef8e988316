#include "services/api/e2b/envd/entry.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/message.h"
#include "services/api/e2b/envd/path.h"

#define TYPE(name) BERTH__V1__FILE_INFO__TYPE__TYPE_##name
#define PERMISSIONS_SIZE 16

json_t *entry_locate(const Berth__V1__FileInfo *info)
{
    json_auto_t *given = message_string_of(info->path);
    AUTO(drop_memory) char *path = given ? strdup(json_string_value(given)) : NULL;
    if (!path)
        return NULL;
    path_clean(path);
    const char *slash = strrchr(path, '/');
    return json_pack("{ss ss}", "name", slash && slash[1] ? slash + 1 : path, "path", path);
}

static const char *type_name(Berth__V1__FileInfo__Type type)
{
    if (type == TYPE(FILE))
        return "FILE_TYPE_FILE";
    return type == TYPE(FOLDER) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_UNSPECIFIED";
}

/* As Go prints a mode: letters for the type and the special bits, or a dash, and then the rest. */
static void format_permissions(Berth__V1__FileInfo__Type type, unsigned long mode,
                               char out[PERMISSIONS_SIZE])
{
    const struct {
        bool holds;
        char letter;
    } marks[] = {{type == TYPE(FOLDER), 'd'},  {type == TYPE(LINK), 'L'},
                 {type == TYPE(OTHER), '?'},   {(mode & S_ISUID) != 0, 'u'},
                 {(mode & S_ISGID) != 0, 'g'}, {(mode & S_ISVTX) != 0, 't'}};
    char *at = out;
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (marks[i].holds)
            *at++ = marks[i].letter;
    }
    if (at == out)
        *at++ = '-';
    for (unsigned bit = 0; bit < 9; bit++)
        *at++ = (char)(mode & (S_IRUSR >> bit) ? "rwx"[bit % 3] : '-');
    *at = '\0';
}

/* NULL if there is none. What is not text is left out. */
static json_t *describe_metadata(const Berth__V1__FileDetails *details)
{
    const size_t skipped = strlen(ENTRY_METADATA_PREFIX);
    json_auto_t *metadata = json_object();
    for (size_t i = 0; i < details->n_attributes; i++) {
        ProtobufCBinaryData name = details->attributes[i]->name;
        ProtobufCBinaryData value = details->attributes[i]->value;
        if (name.len > skipped && memcmp(name.data, ENTRY_METADATA_PREFIX, skipped) == 0 &&
            text_is_plain(name.data, name.len) &&
            (value.len == 0 || text_is_plain(value.data, value.len)))
            json_object_setn_new(metadata, (const char *)name.data + skipped, name.len - skipped,
                                 message_string_of(value));
    }
    return json_object_size(metadata) ? TAKE(metadata) : NULL;
}

/* A link has the type and mode of what it leads to. */
json_t *entry_describe(const Berth__V1__FileInfo *info)
{
    static const Berth__V1__FileDetails no_details = BERTH__V1__FILE_DETAILS__INIT;
    const Berth__V1__FileDetails *details = info->details ?: &no_details;
    bool is_link = info->type == TYPE(LINK);
    char permissions[PERMISSIONS_SIZE];
    format_permissions(info->type, strtoul(info->mode, NULL, 8), permissions);
    unsigned long mode = strtoul(is_link ? details->target_mode : info->mode, NULL, 8);
    char size[32];
    text_format(size, sizeof(size), "%lld", (long long)info->size);
    json_t *target =
        is_link ? message_string_of(details->target_path.len ? details->target_path : info->path)
                : NULL;

    json_auto_t *entry =
        json_pack("{ss ss si ss ss ss ss so* sb so*}", "type",
                  type_name(is_link ? details->target_type : info->type), "size", size, "mode",
                  (int)(mode & ACCESSPERMS), "permissions", permissions, "owner", details->owner,
                  "group", details->group, "modifiedTime", info->modified_at, "symlinkTarget",
                  target, "isSymlink", is_link, "metadata", describe_metadata(details));
    return json_object_update_new(entry, entry_locate(info)) == 0 ? TAKE(entry) : NULL;
}
