#include "services/api/e2b/envd/metadata.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "lib/text/text.h"
#include "services/api/e2b/envd/call.h"
#include "services/api/e2b/envd/entry.h"

#define HEADER_PREFIX "X-Metadata-"
/* ext4 has one block for all of a file's attributes. */
#define METADATA_BYTES_MAX 4096

struct gathering {
    json_t *pairs;
    size_t bytes;
    bool malformed;
};

static void gather(void *context, const char *name, const char *value)
{
    struct gathering *gathering = context;
    if (strncasecmp(name, HEADER_PREFIX, strlen(HEADER_PREFIX)) != 0)
        return;
    char key[XATTR_NAME_MAX + 2 - sizeof(ENTRY_METADATA_PREFIX)];
    gathering->malformed |= !TEXT_COPY(key, name + strlen(HEADER_PREFIX));
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    for (const char *at = value; *at; at++)
        gathering->malformed |= *at < ' ' || *at > '~';
    if (!*key || json_object_get(gathering->pairs, key))
        return;
    gathering->bytes += strlen(ENTRY_METADATA_PREFIX) + strlen(key) + strlen(value);
    gathering->malformed |= json_object_set_new(gathering->pairs, key, json_string(value)) < 0;
}

int metadata_read(struct http_request *request, json_t *pairs, Berth__V1__WriteFileRequest *heading,
                  struct error *err)
{
    struct gathering gathering = {.pairs = pairs};
    http_each_header(request, gather, &gathering);
    if (gathering.malformed || gathering.bytes > METADATA_BYTES_MAX)
        return error_set(err, ERROR_INVALID,
                         "metadata must be printable ASCII, with keys of at most 246 bytes and %d "
                         "bytes in all",
                         METADATA_BYTES_MAX);
    if (json_object_size(pairs) == 0)
        return 0;

    struct arena *arena = http_arena(request);
    heading->attributes =
        arena_messages(arena, &berth__v1__file_attribute__descriptor, json_object_size(pairs));
    for (void *at = json_object_iter(pairs); at; at = json_object_iter_next(pairs, at)) {
        const char *name =
            arena_printf(arena, ENTRY_METADATA_PREFIX "%s", json_object_iter_key(at));
        const char *value = arena_strdup(arena, json_string_value(json_object_iter_value(at)));
        if (arena->failed)
            return error_no_memory(err);
        Berth__V1__FileAttribute *attribute = heading->attributes[heading->n_attributes++];
        attribute->name = envd_bytes(name);
        attribute->value = envd_bytes(value);
    }
    return 0;
}
