#include "services/api/e2b/notes.h"

#include "lib/sys/cleanup.h"

#define VERSION 1

json_t *notes_parse(const char *annotation)
{
    json_auto_t *notes = json_loads(annotation, 0, NULL);
    if (json_integer_value(json_object_get(notes, "e2b")) == VERSION)
        return TAKE(notes);
    return json_pack("{si}", "e2b", VERSION);
}

char *notes_format(const json_t *notes, struct arena *arena)
{
    AUTO(drop_memory) char *text = json_dumps(notes, JSON_COMPACT);
    return text ? arena_strdup(arena, text) : NULL;
}
