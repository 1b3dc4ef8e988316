#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error/error.h"

/* The bytes from `start` up to, but not including, `end`. */
struct range {
    uint64_t start;
    uint64_t end;
};

/* A set of bytes, as ranges in order that do not touch. Zero is the empty set. A failed allocation
 * is remembered, and passed on to sets made from this one, so one ranges_check() is enough. */
struct ranges {
    struct range *items;
    size_t count;
    size_t capacity;
    bool failed;
};

/* `start` must not be before that of the last range added. An empty range is ignored. */
void ranges_add(struct ranges *set, uint64_t start, uint64_t end);

/* Each fills `out`, which must be empty. */
void ranges_intersect(const struct ranges *a, const struct ranges *b, struct ranges *out);
void ranges_subtract(const struct ranges *a, const struct ranges *b, struct ranges *out);
void ranges_unite(const struct ranges *a, const struct ranges *b, struct ranges *out);

int ranges_check(const struct ranges *set, struct error *err);

/* Leaves the empty set. Suits AUTO. */
void ranges_free(struct ranges *set);
