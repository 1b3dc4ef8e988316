#pragma once

#include <stddef.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Decoded text, which may hold any byte. It has a NUL after it. */
struct uri_text {
    const char *data;
    size_t size;
};

/* Decodes each %XX in a part of a path. A broken escape is ERROR_INVALID. */
int uri_decode(const char *text, size_t length, struct arena *arena, struct uri_text *out,
               struct error *err);

struct uri_parameter {
    const char *name;
    struct uri_text value; /* empty if there is no '=' */
};

/* Takes the next parameter off `*query`. Returns 1, or 0 at the end, or -1.
 *
 * A '+' is a space, as form encoders write it. They also escape every '/', so in a value with a
 * bare one, such as "/src/c++", a '+' stands for itself. */
int uri_next_parameter(const char **query, struct arena *arena, struct uri_parameter *out,
                       struct error *err);
