#pragma once

#include <stddef.h>

/* Spreads ids over a table of `count` slots. */
static inline size_t slot_of(const char *id, size_t count)
{
    size_t hash = 0;
    for (; *id; id++)
        hash = hash * 31 + (unsigned char)*id;
    return hash % count;
}
