#include <stdatomic.h>
#include <string.h>

#include "lib/fault/fault.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/volume/archive/archive.h"

/* An object of a dead snapshot. */
struct candidate {
    struct store_object object;
    size_t owner; /* among the dead */
    bool in_use;
};

struct sweep {
    struct archive *archive;
    struct candidate *candidates; /* sorted by key */
    size_t count;
    bool manifests; /* which of the two kinds of object this pass deletes */
    atomic_size_t next;
    _Atomic uint64_t freed_bytes;
};

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct candidate *)a)->object.key,
                  ((const struct candidate *)b)->object.key);
}

static int add_candidates(struct archive *archive, const char *prefix, size_t owner,
                          struct arena *arena, struct buffer *out, const struct cancel *cancel,
                          struct error *err)
{
    /* A call that was given up may still be finishing a write. */
    AUTO(turn_end) struct turn turn = {0};
    AUTO(buffer_free) struct buffer listing = {0};
    if (turn_take(&archive->departures, prefix, cancel, &turn, err) < 0 ||
        store_list(archive->store, prefix, arena, &listing, cancel, err) < 0)
        return -1;

    const struct store_object *objects = (const struct store_object *)listing.data;
    for (size_t i = 0; i < listing.size / sizeof(*objects); i++) {
        struct candidate candidate = {.object = objects[i], .owner = owner};
        if (text_after(objects[i].name, CHUNK_NAME) || text_after(objects[i].name, MANIFEST_NAME))
            buffer_append(out, &candidate, sizeof(candidate));
    }
    return buffer_check(out, err);
}

static int mark_used(struct sweep *sweep, const struct stored *living, const struct cancel *cancel,
                     struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct manifest manifest;
    if (archive_load_manifest(sweep->archive, living, cancel, &arena, &manifest, err) < 0)
        return error_wrap(err, "nothing was collected, as snapshot %s may use it",
                          living->snapshot_id);

    for (size_t i = 0; i < manifest.chunk_count; i++) {
        struct candidate wanted = {.object.key = manifest.chunks[i].key};
        struct candidate *found =
            bsearch(&wanted, sweep->candidates, sweep->count, sizeof(wanted), by_key);
        if (found)
            found->in_use = true;
    }
    return 0;
}

static int delete_next(void *context, struct codec *codec, const struct cancel *cancel,
                       struct error *err)
{
    struct sweep *sweep = context;
    for (size_t index; (index = sweep->next++) < sweep->count;) {
        const struct candidate *candidate = &sweep->candidates[index];
        bool is_manifest = text_after(candidate->object.name, MANIFEST_NAME) != NULL;
        if (candidate->in_use || is_manifest != sweep->manifests)
            continue;
        if (store_delete(sweep->archive->store, candidate->object.key, cancel, err) < 0 ||
            fault_point("volume.collect.object", err) < 0)
            return -1;
        sweep->freed_bytes += candidate->object.size;
        return 1;
    }
    return 0;
}

static int delete_unused(struct sweep *sweep, bool manifests, const struct cancel *cancel,
                         struct error *err)
{
    sweep->manifests = manifests;
    sweep->next = 0;
    return crew_run(sweep->archive->crew, delete_next, sweep, cancel, err);
}

/* A prefix that is given twice would have an object marked once and deleted all the same. */
static int check_prefixes(const struct archive_collection *collection, struct error *err)
{
    for (size_t d = 0; d < collection->dead_count; d++) {
        const char *prefix = collection->dead[d].prefix;
        bool repeated = false;
        for (size_t i = 0; i < d; i++)
            repeated |= text_equal(collection->dead[i].prefix, prefix);
        for (size_t i = 0; i < collection->living_count; i++)
            repeated |= text_equal(collection->living[i].prefix, prefix);
        if (repeated)
            return error_set(err, ERROR_INVALID, "the prefix %s is given twice", prefix);
    }
    return 0;
}

int archive_collect(struct archive *archive, struct archive_collection *collection,
                    const struct cancel *cancel, struct error *err)
{
    if (check_prefixes(collection, err) < 0)
        return -1;
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer found = {0};
    for (size_t i = 0; i < collection->dead_count; i++) {
        collection->gone[i] = true;
        if (add_candidates(archive, collection->dead[i].prefix, i, &arena, &found, cancel, err) < 0)
            return -1;
    }
    struct sweep sweep = {
        .archive = archive,
        .candidates = (struct candidate *)found.data,
        .count = found.size / sizeof(struct candidate),
    };
    if (sweep.count == 0)
        return 0;
    qsort(sweep.candidates, sweep.count, sizeof(struct candidate), by_key);

    /* One with no digest is still being written, and uses only what its living `previous` does. */
    for (size_t i = 0; i < collection->living_count; i++)
        if (*collection->living[i].digest &&
            mark_used(&sweep, &collection->living[i], cancel, err) < 0)
            return -1;

    /* Manifests go first, so that none is ever left without its chunks. */
    if (delete_unused(&sweep, true, cancel, err) < 0 ||
        delete_unused(&sweep, false, cancel, err) < 0)
        return -1;
    for (size_t i = 0; i < sweep.count; i++)
        if (sweep.candidates[i].in_use)
            collection->gone[sweep.candidates[i].owner] = false;
    collection->freed_bytes = sweep.freed_bytes;
    return 0;
}
