#include <string.h>

#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/volume/archive/archive.h"
#include "services/volume/archive/packer.h"
#include "services/volume/pool/disk.h"
#include "services/volume/pool/snapshot.h"

struct upload {
    struct archive *archive;
    const struct stored *snapshot;
    const struct cancel *cancel;
    struct manifest manifest;

    pthread_mutex_t packer_mutex;
    struct packer packer;
    uint64_t stored_bytes;
};

static int next_chunk(struct upload *upload, struct buffer *out, const char **out_key,
                      size_t *out_index, const struct cancel *cancel, struct error *err)
{
    LOCKED(&upload->packer_mutex);
    *out_index = upload->packer.plan->chunks.size / sizeof(struct chunk);
    return packer_next(&upload->packer, out, out_key, cancel, err);
}

static void note_stored(struct upload *upload, size_t index, size_t size)
{
    LOCKED(&upload->packer_mutex);
    struct chunk *chunks = (struct chunk *)upload->packer.plan->chunks.data;
    chunks[index].stored_size = (uint32_t)size;
    upload->stored_bytes += size;
}

static int send_chunk(void *context, struct codec *codec, const struct cancel *cancel,
                      struct error *err)
{
    struct upload *upload = context;
    const char *key;
    size_t index;
    int found = next_chunk(upload, &codec->data, &key, &index, cancel, err);
    if (found <= 0)
        return found;
    if (codec_seal(codec, upload->snapshot->data_key, key, err) < 0 ||
        store_put(upload->archive->store, key, codec->data.data, codec->data.size, cancel, err) <
            0 ||
        fault_point("volume.store.chunk", err) < 0)
        return -1;
    note_stored(upload, index, codec->data.size);
    return 1;
}

static int send_manifest(struct upload *upload, struct archive_receipt *out, struct error *err)
{
    AUTO(buffer_free) struct buffer object = {0};
    if (fault_point("volume.store.manifest", err) < 0 ||
        manifest_encode(&upload->manifest, upload->snapshot, &object, out->digest, err) < 0)
        return -1;
    char key[STORE_KEY_SIZE];
    (void)text_format(key, sizeof(key), "%s/" MANIFEST_NAME "%s", upload->snapshot->prefix,
                      out->digest);
    out->stored_bytes = upload->stored_bytes + object.size;
    out->whole_bytes = manifest_chunk_bytes(&upload->manifest) + object.size;
    return store_put(upload->archive->store, key, object.data, object.size, upload->cancel, err);
}

/* Returns 1 and the digest if an earlier call stored this very subvolume, 0 if not, or -1. */
static int find_finished(const struct upload *upload, struct archive_receipt *out,
                         struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer listing = {0};
    if (store_list(upload->archive->store, upload->snapshot->prefix, &arena, &listing,
                   upload->cancel, err) < 0)
        return -1;

    const struct store_object *objects = (const struct store_object *)listing.data;
    for (size_t i = 0; i < listing.size / sizeof(*objects); i++) {
        struct stored candidate = *upload->snapshot;
        candidate.digest = text_after(objects[i].name, MANIFEST_NAME);
        if (!candidate.digest)
            continue;
        struct manifest found;
        if (archive_load_manifest(upload->archive, &candidate, upload->cancel, &arena, &found,
                                  err) < 0) {
            if (err->kind != ERROR_DATA_LOSS)
                return -1;
        } else if (memcmp(found.origin, upload->manifest.origin, sizeof(found.origin)) == 0 &&
                   text_equal(found.foundation_id, upload->manifest.foundation_id)) {
            *out = (struct archive_receipt){.whole_bytes =
                                                manifest_chunk_bytes(&found) + objects[i].size};
            (void)TEXT_COPY(out->digest, candidate.digest);
            return 1;
        }
    }
    return 0;
}

/* Returns the previous snapshot's subvolume and its manifest, if the two can be built on. */
static int open_previous(const struct upload *upload, const struct stored *previous,
                         struct arena *arena, struct manifest *out, struct error *err)
{
    if (memcmp(previous->data_key, upload->snapshot->data_key, CRYPTO_KEY_SIZE) != 0)
        return error_set(err, ERROR_PRECONDITION, "it has another key");
    AUTO(drop_fd) int fd = snapshot_open_sealed(upload->archive->pool, previous->snapshot_id, err);
    if (fd < 0 ||
        archive_load_manifest(upload->archive, previous, upload->cancel, arena, out, err) < 0)
        return -1;
    if (!text_equal(out->foundation_id, upload->manifest.foundation_id))
        return error_set(err, ERROR_PRECONDITION, "it has another foundation");
    return take_fd(&fd);
}

/* A subvolume that was evicted reads as empty. A plan keeps its files open from here on. */
static int make_plan(const struct plan_sources *sources, struct plan *out, struct error *err)
{
    uint64_t unused;
    if (fault_point("volume.store.plan", err) < 0 || plan_make(sources, out, err) < 0)
        return -1;
    if (disk_size(sources->snapshot_fd, &unused, err) < 0 ||
        (sources->foundation_fd >= 0 && disk_size(sources->foundation_fd, &unused, err) < 0))
        return error_set(err, ERROR_NOT_FOUND, "it or its foundation was evicted meanwhile");
    return 0;
}

static int send_all(struct upload *upload, struct plan_sources sources,
                    const struct stored *previous, struct archive_receipt *out, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct manifest earlier;
    AUTO(drop_fd) int previous_fd = -1;
    if (previous && (previous_fd = open_previous(upload, previous, &arena, &earlier, err)) < 0) {
        if (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_CANCELLED)
            return -1;
        log_info("snapshot %s cannot build on %s, so all that differs from its foundation is "
                 "stored: %s",
                 upload->snapshot->snapshot_id, previous->snapshot_id, err->message);
    }
    sources.previous_fd = previous_fd;
    sources.previous = previous_fd < 0 ? NULL : &earlier;

    AUTO(plan_free) struct plan plan = {0};
    upload->packer = (struct packer){.plan = &plan, .prefix = upload->snapshot->prefix};
    int result = make_plan(&sources, &plan, err) < 0 || crew_run(upload->archive->crew, send_chunk,
                                                                 upload, upload->cancel, err) < 0
                     ? -1
                     : plan_finish(&plan, &upload->manifest, err);
    upload->packer.plan = NULL;
    return result < 0 ? -1 : send_manifest(upload, out, err);
}

/* A snapshot is of no use without what it rests on, which a store that was swapped lacks. */
static int check_foundation(const struct upload *upload, const struct stored *foundation,
                            struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct manifest found;
    if (archive_load_manifest(upload->archive, foundation, upload->cancel, &arena, &found, err) ==
        0)
        return 0;
    return err->kind == ERROR_DATA_LOSS
               ? error_wrap(err,
                            "the store lacks what it rests on; if BERTH_STORE_URL was changed, "
                            "copy the old store's objects to the new one")
               : -1;
}

int archive_store(struct archive *archive, const struct stored *snapshot,
                  const struct stored *foundation, const struct stored *previous,
                  const struct cancel *cancel, struct archive_receipt *out, struct error *err)
{
    AUTO(drop_fd) int snapshot_fd = snapshot_open_sealed(archive->pool, snapshot->snapshot_id, err);
    if (snapshot_fd < 0)
        return -1;
    AUTO(drop_fd)
    int foundation_fd =
        foundation ? snapshot_open_sealed(archive->pool, foundation->snapshot_id, err) : -1;
    if (foundation && foundation_fd < 0)
        return -1;

    struct upload upload = {
        .archive = archive,
        .snapshot = snapshot,
        .cancel = cancel,
        .manifest.foundation_id = foundation ? foundation->snapshot_id : "",
        .packer_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    AUTO(turn_end) struct turn turn = {0};
    if (subvolume_uuid(snapshot_fd, upload.manifest.origin, err) < 0 ||
        turn_take(&archive->departures, snapshot->prefix, cancel, &turn, err) < 0)
        return -1;

    struct plan_sources sources = {.snapshot_fd = snapshot_fd, .foundation_fd = foundation_fd};
    int finished = foundation && check_foundation(&upload, foundation, err) < 0
                       ? -1
                       : find_finished(&upload, out, err);
    if (finished < 0 || (!finished && send_all(&upload, sources, previous, out, err) < 0))
        return error_wrap(err, "store snapshot %s", snapshot->snapshot_id);
    return 0;
}
