#pragma once

#include <jansson.h>
#include <stdint.h>

#include "lib/text/buffer.h"

/* One line of input, gathered in bounded memory. Zero is an empty one. */
struct line {
    struct buffer text; /* of one that is too long, only enough for the parser to refuse it */

    /* Its outermost level alone, with the arrays and objects in that emptied. */
    struct buffer outline;
    int64_t depth;
    bool quoted;
    bool escaped;
};

int line_append(struct line *line, const char *data, size_t size, struct error *err);

/* For a line that cannot be parsed, as a client waits for ever on a refusal that lacks its id.
 * Returns the outline as a new reference, or NULL if that cannot be parsed either. */
json_t *line_parse_outline(const struct line *line);

/* Leaves an empty line. Suits AUTO. */
void line_free(struct line *line);
