#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/fault/fault.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"
#include "services/volume/archive/archive.h"
#include "services/volume/pool/draft.h"
#include "services/volume/pool/snapshot.h"

/* A piece that waits for its chunk. */
struct placement {
    const struct piece *piece;
    size_t file;
    struct placement *next; /* in the same chunk */
};

struct fetch {
    struct archive *archive;
    const struct stored *snapshot;
    struct arena arena;
    struct manifest manifest;
    int fds[MANIFEST_MAX_FILES];
    size_t open_count;
    struct placement **placements; /* for each chunk */
    uint64_t data_bytes;
    atomic_size_t next_chunk;
};

static void fetch_end(struct fetch *fetch)
{
    for (size_t i = 0; i < fetch->open_count; i++)
        drop_fd(&fetch->fds[i]);
    arena_free(&fetch->arena);
}

int archive_load_manifest(struct archive *archive, const struct stored *snapshot,
                          const struct cancel *cancel, struct arena *arena, struct manifest *out,
                          struct error *err)
{
    if (!*snapshot->digest)
        return error_set(err, ERROR_NOT_FOUND, "it has no digest, so it was never stored");
    char key[STORE_KEY_SIZE];
    (void)text_format(key, sizeof(key), "%s/" MANIFEST_NAME "%s", snapshot->prefix,
                      snapshot->digest);

    AUTO(buffer_free) struct buffer object = {0};
    if (store_get(archive->store, key, 2 * MANIFEST_MAX_BYTES, &object, cancel, err) < 0)
        return -1;
    if (manifest_decode(&object, snapshot, arena, out, err) < 0)
        return error_wrap(err, "object %s", key);
    return 0;
}

/* Going backwards leaves each chunk's list in the order of the files. */
static int sort_by_chunk(struct fetch *fetch, struct error *err)
{
    const struct manifest *manifest = &fetch->manifest;
    fetch->placements = arena_alloc(&fetch->arena, manifest->chunk_count, sizeof(void *));
    if (!fetch->placements)
        return error_no_memory(err);

    for (size_t file = manifest->file_count; file-- > 0;) {
        for (size_t i = manifest->files[file].piece_count; i-- > 0;) {
            const struct piece *piece = &manifest->files[file].pieces[i];
            if (piece->chunk == PIECE_ZEROS)
                continue;
            struct placement *placement = arena_alloc(&fetch->arena, 1, sizeof(*placement));
            if (!placement)
                return error_no_memory(err);
            *placement = (struct placement){piece, file, fetch->placements[piece->chunk - 1]};
            fetch->placements[piece->chunk - 1] = placement;
            fetch->data_bytes += piece->length;
        }
    }
    return 0;
}

/* Does all that needs no chunk. */
static int shape_file(int fd, const struct manifest_file *file, struct error *err)
{
    if (ftruncate(fd, (off_t)file->size) < 0 || fchmod(fd, file->mode) < 0)
        return error_errno(err, errno, "size %s", file->name);
    for (size_t i = 0; i < file->piece_count; i++) {
        const struct piece *piece = &file->pieces[i];
        if (piece->chunk == PIECE_ZEROS &&
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)piece->offset,
                      (off_t)piece->length) < 0)
            return error_errno(err, errno, "clear a part of %s", file->name);
    }
    return 0;
}

static bool is_listed(const char *name, const void *manifest)
{
    return manifest_find(manifest, name) != NULL;
}

static int prepare_files(struct fetch *fetch, const struct draft *draft, struct error *err)
{
    if (draft_prune(draft, is_listed, &fetch->manifest, err) < 0)
        return -1;
    for (size_t i = 0; i < fetch->manifest.file_count; i++) {
        const struct manifest_file *file = &fetch->manifest.files[i];
        int fd = openat(draft->fd, file->name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return error_errno(err, errno, "open %s", file->name);
        fetch->fds[fetch->open_count++] = fd;
        if (shape_file(fd, file, err) < 0)
            return -1;
    }
    return 0;
}

static int place_pieces(const struct fetch *fetch, const struct placement *placement,
                        const char *chunk_data, struct error *err)
{
    for (const struct placement *first = placement; placement; placement = placement->next) {
        const struct piece *piece = placement->piece;
        int fd = fetch->fds[placement->file];
        if (io_pwrite_all(fd, chunk_data + piece->chunk_offset, piece->length, (off_t)piece->offset,
                          err) < 0)
            return error_wrap(err, "%s", fetch->manifest.files[placement->file].name);
        if (placement->next && placement->next->file == placement->file)
            continue;
        /* Writing out as we go leaves little for the seal to wait for. */
        uint64_t start = first->piece->offset;
        (void)sync_file_range(fd, (off_t)start, (off_t)(piece->offset + piece->length - start),
                              SYNC_FILE_RANGE_WRITE);
        first = placement->next;
    }
    return 0;
}

static int receive_chunk(void *context, struct codec *codec, const struct cancel *cancel,
                         struct error *err)
{
    struct fetch *fetch = context;
    size_t index = fetch->next_chunk++;
    if (index >= fetch->manifest.chunk_count)
        return 0;

    const struct chunk *chunk = &fetch->manifest.chunks[index];
    if (store_get(fetch->archive->store, chunk->key, codec_bound(chunk->size), &codec->data, cancel,
                  err) < 0 ||
        codec_open(codec, fetch->snapshot->data_key, chunk->key, chunk->size, err) < 0)
        return -1;
    if (codec->data.size != chunk->size)
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged: its size is wrong", chunk->key);
    if (place_pieces(fetch, fetch->placements[index], codec->data.data, err) < 0 ||
        fault_point("volume.fetch.chunk", err) < 0)
        return -1;
    return 1;
}

static int rebuild(struct archive *archive, const struct stored *snapshot,
                   const char *foundation_id, const struct cancel *cancel, struct error *err)
{
    AUTO(fetch_end) struct fetch fetch = {.archive = archive, .snapshot = snapshot};
    if (archive_load_manifest(archive, snapshot, cancel, &fetch.arena, &fetch.manifest, err) < 0)
        return -1;
    const char *wanted_id = fetch.manifest.foundation_id;
    if (!text_equal(wanted_id, foundation_id))
        return error_set(err, ERROR_INVALID, "the chain is wrong: it rests on %s",
                         *wanted_id ? wanted_id : "nothing");
    AUTO(drop_fd)
    int foundation = *wanted_id ? snapshot_open_sealed(archive->pool, wanted_id, err) : -1;
    if (*wanted_id && foundation < 0)
        return -1;

    AUTO(draft_drop) struct draft draft = {0};
    if (sort_by_chunk(&fetch, err) < 0 ||
        pool_check_room(archive->pool, fetch.data_bytes, err) < 0 ||
        draft_begin(archive->pool, foundation, &draft, err) < 0 ||
        prepare_files(&fetch, &draft, err) < 0 ||
        crew_run(archive->crew, receive_chunk, &fetch, cancel, err) < 0)
        return -1;
    return draft_publish(&draft, snapshot->snapshot_id, true, err);
}

int archive_fetch(struct archive *archive, const struct stored *snapshot, const char *foundation_id,
                  const struct cancel *cancel, struct error *err)
{
    const char *id = snapshot->snapshot_id;
    AUTO(turn_end) struct turn turn = {0};
    if (turn_take(&archive->arrivals, id, cancel, &turn, err) < 0)
        return -1;
    if (!snapshot_exists(archive->pool, id) &&
        rebuild(archive, snapshot, foundation_id, cancel, err) < 0)
        return error_wrap(err, "fetch snapshot %s", id);

    AUTO(drop_fd) int fd = snapshot_open_sealed(archive->pool, id, err);
    return fd < 0 ? -1 : 0;
}
