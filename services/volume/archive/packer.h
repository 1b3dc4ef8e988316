#pragma once

#include "services/volume/archive/plan.h"
#include "services/volume/cancel.h"

/* Reads what a plan has left to send into one chunk after another, and adds those chunks and their
 * pieces to the plan. Blocks of zeros take no room. Use from one thread at a time. */
struct packer {
    struct plan *plan;
    const char *prefix; /* of the new chunks' keys */

    /* The rest starts as zero. */
    struct packer_cursor {
        size_t file;
        size_t range;
        uint64_t offset; /* within the range */
        uint64_t passed_bytes;
    } reading, prefetching;
};

/* Replaces what `out` holds with the next chunk. Returns 1 and its key, which lives as long as the
 * plan; or 0 when nothing is left; or -1. */
int packer_next(struct packer *packer, struct buffer *out, const char **out_key,
                const struct cancel *cancel, struct error *err);
