#include "services/network/gateway/http/query.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"

/* Compares decoded names, so that "ke%79" cannot stand beside our "key". */
static bool is_parameter(const char *parameter, const char *name)
{
    AUTO(buffer_free) struct buffer given = {0}, wanted = {0};
    return percent_decode(parameter, strcspn(parameter, "=&"), &given) &&
           percent_decode(name, strlen(name), &wanted) && given.size == wanted.size &&
           given.size > 0 && memcmp(given.data, wanted.data, given.size) == 0;
}

char *query_set(const char *target, const char *name, const void *value, size_t value_size,
                struct arena *arena)
{
    char *copy = arena_alloc(arena, 1, strlen(target) + strlen(name) + value_size + sizeof("?&="));
    if (!copy)
        return NULL;

    const char *at = target + strcspn(target, "?");
    char *out = stpcpy(mempcpy(copy, target, (size_t)(at - target)), "?");
    while (*at++) {
        size_t length = strcspn(at, "&");
        if (length > 0 && !is_parameter(at, name))
            out = stpcpy(mempcpy(out, at, length), "&");
        at += length;
    }
    out = stpcpy(stpcpy(out, name), "=");
    if (value_size > 0)
        memcpy(out, value, value_size);
    return copy;
}
