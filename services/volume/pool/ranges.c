#include "services/volume/pool/ranges.h"

#include <stdlib.h>
#include <sys/param.h>

void ranges_add(struct ranges *set, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    if (set->count > 0 && start <= set->items[set->count - 1].end) {
        struct range *last = &set->items[set->count - 1];
        last->end = MAX(last->end, end);
        return;
    }
    if (set->count == set->capacity) {
        size_t capacity = MAX(16, 2 * set->capacity);
        struct range *items = reallocarray(set->items, capacity, sizeof(*items));
        if (!items) {
            set->failed = true;
            return;
        }
        set->items = items;
        set->capacity = capacity;
    }
    set->items[set->count++] = (struct range){start, end};
}

/* Whether `position` is in the set. Lowers `*until` to where that answer changes. `*index` carries
 * the place reached from one call to the next, so positions must not go back. */
static bool covers(const struct ranges *set, size_t *index, uint64_t position, uint64_t *until)
{
    while (*index < set->count && set->items[*index].end <= position)
        (*index)++;
    if (*index == set->count)
        return false;

    const struct range *range = &set->items[*index];
    bool inside = range->start <= position;
    *until = MIN(*until, inside ? range->end : range->start);
    return inside;
}

enum part {
    ONLY_A = 1 << 1,
    ONLY_B = 1 << 2,
    BOTH = 1 << 3,
};

static void combine(const struct ranges *a, const struct ranges *b, unsigned parts,
                    struct ranges *out)
{
    size_t index_a = 0;
    size_t index_b = 0;
    out->failed = a->failed || b->failed;
    for (uint64_t position = 0; position < UINT64_MAX;) {
        uint64_t until = UINT64_MAX;
        unsigned in_a = covers(a, &index_a, position, &until);
        unsigned in_b = covers(b, &index_b, position, &until);
        if (parts & (1U << (in_a + 2 * in_b)))
            ranges_add(out, position, until);
        position = until;
    }
}

void ranges_intersect(const struct ranges *a, const struct ranges *b, struct ranges *out)
{
    combine(a, b, BOTH, out);
}

void ranges_subtract(const struct ranges *a, const struct ranges *b, struct ranges *out)
{
    combine(a, b, ONLY_A, out);
}

void ranges_unite(const struct ranges *a, const struct ranges *b, struct ranges *out)
{
    combine(a, b, ONLY_A | ONLY_B | BOTH, out);
}

int ranges_check(const struct ranges *set, struct error *err)
{
    return set->failed ? error_no_memory(err) : 0;
}

void ranges_free(struct ranges *set)
{
    free(set->items);
    *set = (struct ranges){0};
}
