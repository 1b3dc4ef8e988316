#pragma once

#include <jansson.h>

/* A member that is a string, or else "". Accepts NULL. */
static inline const char *json_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}
