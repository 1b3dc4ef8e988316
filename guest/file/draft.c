#include "guest/file/draft.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/text/id.h"
#include "lib/text/text.h"

#define NEW_PREFIX ".berth-new-"
#define REPLACEMENT_PREFIX ".berth-next-"

char *draft_path(struct arena *arena, const char *path)
{
    char id[ID_SIZE];
    id_generate(id);
    struct stat status;
    const char *slash = strrchr(path, '/');
    return arena_printf(arena, "%.*s%s%s", slash ? (int)(slash + 1 - path) : 0, path,
                        lstat(path, &status) == 0 ? REPLACEMENT_PREFIX : NEW_PREFIX, id);
}

static bool is_id_after(const char *name, const char *prefix)
{
    const char *id = text_after(name, prefix);
    return id && id_is_valid(id);
}

enum draft_kind draft_kind_of(const char *name)
{
    if (is_id_after(name, NEW_PREFIX))
        return DRAFT_OF_NEW_FILE;
    return is_id_after(name, REPLACEMENT_PREFIX) ? DRAFT_OF_REPLACEMENT : DRAFT_NONE;
}
