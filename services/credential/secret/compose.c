#include "services/credential/secret/compose.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "services/credential/secret/spec.h"

#define MARK "${secret:"
#define REFERENCES_MAX 4

/* The value is texts[0], the secret names[0], texts[1], and so on up to texts[count]. */
struct pieces {
    size_t count;
    char *texts[REFERENCES_MAX + 1];
    char *names[REFERENCES_MAX];
};

static int split(ProtobufCBinaryData value, struct arena *arena, struct pieces *out,
                 struct error *err)
{
    char *rest = arena_copy(arena, value.data, value.len);
    if (!rest)
        return error_no_memory(err);
    *out = (struct pieces){.texts = {rest}};
    for (char *mark; (mark = strstr(rest, MARK));) {
        *mark = '\0';
        rest = mark + strlen(MARK);
        char *name = strsep(&rest, "}");
        if (!rest || !spec_name_is_valid(name) || out->count == REFERENCES_MAX)
            return error_set(err, ERROR_INVALID,
                             "a composed value refers to at most %d secrets, each by its name and "
                             "with a closing brace",
                             REFERENCES_MAX);
        out->names[out->count++] = name;
        out->texts[out->count] = rest;
    }
    return 0;
}

int compose_check(ProtobufCBinaryData value, struct error *err)
{
    AUTO(arena_wipe) struct arena arena = {0};
    struct pieces pieces;
    return split(value, &arena, &pieces, err);
}

static int open_part(struct credential *credential, const Berth__V1__Owner *sandbox, char *name,
                     struct arena *arena, ProtobufCBinaryData *out, struct error *err)
{
    struct stored_list found;
    if (stored_find_nearest(credential->db, sandbox, &name, 1, arena, &found, err) < 0)
        return -1;
    if (found.count == 0 || !found.items[0].description->unbound)
        return error_set(err, ERROR_NOT_FOUND, "there is no unbound secret %s", name);
    return stored_open(credential->keyring, &found.items[0], arena, out, err);
}

int compose_render(struct credential *credential, const struct stored_secret *secret,
                   ProtobufCBinaryData value, struct arena *arena, Berth__V1__Injection *out,
                   struct error *err)
{
    struct pieces pieces;
    ProtobufCBinaryData *parts = arena_alloc(arena, REFERENCES_MAX, sizeof(*parts));
    if (!parts)
        return error_no_memory(err);
    if (split(value, arena, &pieces, err) < 0)
        return -1;
    const char *whole = pieces.texts[0];
    for (size_t i = 0; i < pieces.count; i++) {
        if (open_part(credential, &secret->owner, pieces.names[i], arena, &parts[i], err) < 0)
            return -1;
        whole = arena_printf(arena, "%s%s%s", whole, (char *)parts[i].data, pieces.texts[i + 1]);
        if (!whole)
            return error_no_memory(err);
    }
    if (spec_render(secret->description, (ProtobufCBinaryData){strlen(whole), (uint8_t *)whole},
                    arena, out, err) < 0)
        return -1;
    out->masks = parts;
    out->n_masks = pieces.count;
    return 0;
}
