#pragma once

#include <stdint.h>

#include "lib/text/buffer.h"

/* The start and the end of any amount of output, as text that suits a model. */
struct excerpt {
    size_t limit; /* for both together; set this, and zero the rest */
    uint64_t total;
    struct buffer start, end;
};

void excerpt_add(struct excerpt *excerpt, const void *data, size_t size);

/* Appends both, with a line between them that says how much is left out. */
void excerpt_write(const struct excerpt *excerpt, struct buffer *out);

/* Suits AUTO. */
void excerpt_free(struct excerpt *excerpt);
