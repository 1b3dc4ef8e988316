#include "services/api/e2b/envd/path.h"

#include <string.h>

void path_clean(char *path)
{
    bool absolute = *path == '/';
    char *const start = path + absolute;
    char *floor = start; /* what comes before it is "..", which a later one cannot undo */
    char *end = start;
    for (const char *part = start; *part;) {
        size_t length = strcspn(part, "/");
        const char *next = part + length + (part[length] == '/');
        bool is_up = length == 2 && part[0] == '.' && part[1] == '.';
        if (is_up && end > floor) {
            end = memrchr(floor, '/', (size_t)(end - floor)) ?: floor;
        } else if (length > (*part == '.') && !(is_up && absolute)) {
            if (end > start)
                *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
            floor = is_up ? end : floor;
        }
        part = next;
    }
    *end = '\0';
}

int path_to_native(const char *path, struct arena *arena, ProtobufCBinaryData *out,
                   struct error *err)
{
    if (path[0] == '~' && path[1] && path[1] != '/')
        return error_set(err, ERROR_INVALID, "%.200s: only \"~/\" names a home", path);
    char *native = *path == '~' ? arena_printf(arena, ".%s", path + 1) : arena_strdup(arena, path);
    if (!native)
        return error_no_memory(err);
    /* An absolute one is left for the guest, where ".." after a link goes another way. */
    if (*native != '/')
        path_clean(native);
    if (!*native)
        native = ".";
    *out = (ProtobufCBinaryData){strlen(native), (uint8_t *)native};
    return 0;
}
