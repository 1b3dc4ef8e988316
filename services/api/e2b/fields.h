#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/error/error.h"

/* The fields that an object in one of E2B's requests may have. Any other is refused by name, since
 * it may be an option of a later SDK that would otherwise be ignored. */
struct e2b_field {
    const char *name;
    enum {
        E2B_TEXT,
        E2B_FLAG,
        E2B_COUNT,
        E2B_TEXTS,    /* a list */
        E2B_TEXT_MAP, /* an object of any names */
        E2B_OBJECT,
        E2B_OBJECTS, /* a list */
        E2B_REFUSED, /* unless it is false, or an empty list or object */
    } kind;
    const struct e2b_field *fields; /* of the objects; NULL lets any be */
    const char *why;                /* it is refused */
    bool required;
};

/* `fields` ends with {0}. Drops members that are null. `place` is the object's own name with a dot,
 * or "". */
int e2b_check_fields(json_t *object, const struct e2b_field *fields, const char *place,
                     struct error *err);

/* These read an object that has passed, or NULL. */
bool e2b_flag(const json_t *object, const char *name, bool fallback);
json_int_t e2b_count(const json_t *object, const char *name, json_int_t fallback);
