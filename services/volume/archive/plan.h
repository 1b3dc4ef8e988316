#pragma once

#include "services/volume/archive/manifest.h"
#include "services/volume/pool/ranges.h"

/* What storing a snapshot takes: for each file, what must be read and sent, and the pieces that
 * need no sending because they are holes or are in an earlier snapshot's chunks. Making a plan
 * reads no file's data. Zero is an empty plan. */
struct plan {
    struct arena arena;
    struct buffer chunks; /* of struct chunk */
    struct plan_file {
        int fd;
        const char *name;
        uint64_t size;
        uint32_t mode;
        bool has_foundation;
        struct ranges unsent;
        struct buffer pieces; /* of struct piece, in no order */
    } files[MANIFEST_MAX_FILES];
    size_t file_count;
};

/* Sealed subvolumes, of which all but the first may be -1. */
struct plan_sources {
    int snapshot_fd;
    int foundation_fd;
    int previous_fd;
    const struct manifest *previous; /* set with its descriptor, and outlives the plan */
};

int plan_make(const struct plan_sources *sources, struct plan *plan, struct error *err);

/* Adds a piece, or lengthens the last one if this carries it on. Zeros are left out of a file that
 * starts as nothing else. */
void plan_add_piece(struct plan_file *file, struct piece piece);

/* Adds the parts of `earlier`'s pieces that lie in `wanted`. */
void plan_carry_pieces(struct plan_file *file, const struct manifest_file *earlier,
                       const struct ranges *wanted);

/* Once all is sent, fills in the manifest's chunks and files, which point into the plan. */
int plan_finish(struct plan *plan, struct manifest *manifest, struct error *err);

/* Suits AUTO. */
void plan_free(struct plan *plan);
