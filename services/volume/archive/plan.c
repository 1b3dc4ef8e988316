#include "services/volume/archive/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "services/volume/pool/extents.h"

/* An earlier chunk is used only if at least one part in this many is still wanted. The rest of it
 * is sent again, which bounds what a long line of snapshots keeps in the store and must fetch. */
#define REUSE_DIVISOR 4

static struct piece *pieces_of(const struct plan_file *file, size_t *out_count)
{
    *out_count = file->pieces.size / sizeof(struct piece);
    return (struct piece *)file->pieces.data;
}

static bool carries_on(const struct piece *last, const struct piece *next)
{
    return last->chunk == next->chunk && last->offset + last->length == next->offset &&
           (next->chunk == PIECE_ZEROS || last->chunk_offset + last->length == next->chunk_offset);
}

void plan_add_piece(struct plan_file *file, struct piece piece)
{
    if (piece.chunk == PIECE_ZEROS && !file->has_foundation)
        return;
    size_t count;
    struct piece *pieces = pieces_of(file, &count);
    if (count > 0 && carries_on(&pieces[count - 1], &piece))
        pieces[count - 1].length += piece.length;
    else
        buffer_append(&file->pieces, &piece, sizeof(piece));
}

void plan_carry_pieces(struct plan_file *file, const struct manifest_file *earlier,
                       const struct ranges *wanted)
{
    for (size_t p = 0, r = 0; p < earlier->piece_count && r < wanted->count;) {
        const struct piece *piece = &earlier->pieces[p];
        const struct range *range = &wanted->items[r];
        uint64_t start = MAX(piece->offset, range->start);
        uint64_t end = MIN(piece->offset + piece->length, range->end);
        if (start < end) {
            uint64_t skipped = piece->chunk == PIECE_ZEROS ? 0 : start - piece->offset;
            plan_add_piece(file, (struct piece){start, end - start, piece->chunk,
                                                piece->chunk_offset + skipped});
        }
        if (end == range->end)
            r++;
        else
            p++;
    }
}

/* Sets `*out_fd` to the file of that name in another subvolume, or to -1 if there is none. */
static int open_counterpart(int subvolume_fd, const char *name, int *out_fd, struct error *err)
{
    if (subvolume_fd < 0)
        return 0;
    *out_fd = openat(subvolume_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return *out_fd < 0 && errno != ENOENT ? error_errno(err, errno, "open %s", name) : 0;
}

/* Where a file is as it was in the previous snapshot, it takes that one's pieces. Where that has
 * none, both are as the foundation is. */
static int reuse_previous(const struct plan_sources *sources, struct plan_file *file,
                          struct error *err)
{
    AUTO(drop_fd) int fd = -1;
    if (open_counterpart(sources->previous_fd, file->name, &fd, err) < 0)
        return -1;
    const struct manifest_file *earlier =
        fd < 0 ? NULL : manifest_find(sources->previous, file->name);
    if (!earlier)
        return 0;

    AUTO(ranges_free) struct ranges changed = {0};
    uint64_t common_size = MIN(earlier->size, file->size);
    if (extents_compare(file->fd, fd, common_size, &changed, err) < 0)
        return -1;
    ranges_add(&changed, common_size, file->size);

    AUTO(ranges_free) struct ranges differing = file->unsent;
    AUTO(ranges_free) struct ranges unchanged = {0};
    file->unsent = (struct ranges){0};
    ranges_intersect(&differing, &changed, &file->unsent);
    ranges_subtract(&differing, &changed, &unchanged);
    plan_carry_pieces(file, earlier, &unchanged);
    return ranges_check(&unchanged, err);
}

static int add_file(const struct plan_sources *sources, const char *name, struct plan *plan,
                    struct error *err)
{
    struct plan_file *file = &plan->files[plan->file_count++];
    struct stat info;
    file->name = name;
    file->fd = openat(sources->snapshot_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file->fd < 0 || fstat(file->fd, &info) < 0)
        return error_errno(err, errno, "open %s", name);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ERROR_PRECONDITION, "%s is not a plain file", name);
    file->size = (uint64_t)info.st_size;
    file->mode = info.st_mode & ACCESSPERMS;

    AUTO(drop_fd) int foundation = -1;
    if (open_counterpart(sources->foundation_fd, name, &foundation, err) < 0 ||
        extents_compare(file->fd, foundation, file->size, &file->unsent, err) < 0)
        return -1;
    file->has_foundation = foundation >= 0;
    return reuse_previous(sources, file, err);
}

/* Gives each carried piece its chunk's new number, or if that is 0, leaves it to be sent again. */
static void renumber(struct plan_file *file, const uint64_t *numbers)
{
    AUTO(ranges_free) struct ranges again = {0};
    size_t count;
    size_t kept = 0;
    struct piece *pieces = pieces_of(file, &count);
    for (size_t i = 0; i < count; i++) {
        struct piece piece = pieces[i];
        if (piece.chunk != PIECE_ZEROS && numbers[piece.chunk] == 0) {
            ranges_add(&again, piece.offset, piece.offset + piece.length);
            continue;
        }
        piece.chunk = piece.chunk == PIECE_ZEROS ? PIECE_ZEROS : numbers[piece.chunk];
        pieces[kept++] = piece;
    }
    file->pieces.size = kept * sizeof(*pieces);

    AUTO(ranges_free) struct ranges changed = file->unsent;
    file->unsent = (struct ranges){0};
    ranges_unite(&changed, &again, &file->unsent);
}

static int adopt_chunks(const struct manifest *previous, struct plan *plan, struct error *err)
{
    uint64_t *wanted_bytes = arena_alloc(&plan->arena, previous->chunk_count + 1, sizeof(uint64_t));
    uint64_t *numbers = arena_alloc(&plan->arena, previous->chunk_count + 1, sizeof(uint64_t));
    if (!wanted_bytes || !numbers)
        return error_no_memory(err);
    for (size_t f = 0; f < plan->file_count; f++) {
        size_t count;
        const struct piece *pieces = pieces_of(&plan->files[f], &count);
        for (size_t i = 0; i < count; i++)
            wanted_bytes[pieces[i].chunk] += pieces[i].length;
    }

    for (size_t old = 1; old <= previous->chunk_count; old++) {
        const struct chunk *chunk = &previous->chunks[old - 1];
        if (wanted_bytes[old] * REUSE_DIVISOR < chunk->size)
            continue;
        buffer_append(&plan->chunks, chunk, sizeof(*chunk));
        numbers[old] = plan->chunks.size / sizeof(*chunk);
    }
    for (size_t f = 0; f < plan->file_count; f++)
        renumber(&plan->files[f], numbers);
    return buffer_check(&plan->chunks, err);
}

static int skip_holes(struct plan_file *file, struct error *err)
{
    AUTO(ranges_free) struct ranges data = {0};
    if (extents_compare(file->fd, -1, file->size, &data, err) < 0)
        return -1;

    AUTO(ranges_free) struct ranges all = file->unsent;
    AUTO(ranges_free) struct ranges holes = {0};
    file->unsent = (struct ranges){0};
    ranges_intersect(&all, &data, &file->unsent);
    ranges_subtract(&all, &data, &holes);
    for (size_t i = 0; i < holes.count; i++) {
        const struct range *hole = &holes.items[i];
        plan_add_piece(file, (struct piece){hole->start, hole->end - hole->start, PIECE_ZEROS, 0});
    }
    return ranges_check(&holes, err) < 0 ? -1 : ranges_check(&file->unsent, err);
}

int plan_make(const struct plan_sources *sources, struct plan *plan, struct error *err)
{
    struct names names;
    if (subvolume_list(sources->snapshot_fd, &plan->arena, &names, err) < 0)
        return -1;
    if (names.count > MANIFEST_MAX_FILES)
        return error_set(err, ERROR_PRECONDITION, "it has more than %d files", MANIFEST_MAX_FILES);

    for (size_t i = 0; i < names.count; i++)
        if (add_file(sources, names.items[i], plan, err) < 0)
            return -1;
    if (sources->previous && adopt_chunks(sources->previous, plan, err) < 0)
        return -1;
    for (size_t i = 0; i < plan->file_count; i++)
        if (skip_holes(&plan->files[i], err) < 0)
            return -1;
    return 0;
}

static int by_offset(const void *a, const void *b)
{
    uint64_t left = ((const struct piece *)a)->offset;
    uint64_t right = ((const struct piece *)b)->offset;
    return (left > right) - (left < right);
}

int plan_finish(struct plan *plan, struct manifest *manifest, struct error *err)
{
    for (size_t i = 0; i < plan->file_count; i++) {
        const struct plan_file *file = &plan->files[i];
        if (buffer_check(&file->pieces, err) < 0)
            return -1;
        size_t count;
        struct piece *pieces = pieces_of(file, &count);
        if (count > 0)
            qsort(pieces, count, sizeof(*pieces), by_offset);
        manifest->files[i] =
            (struct manifest_file){file->name, file->size, file->mode, pieces, count};
    }
    manifest->file_count = plan->file_count;
    manifest->chunks = (const struct chunk *)plan->chunks.data;
    manifest->chunk_count = plan->chunks.size / sizeof(struct chunk);
    return buffer_check(&plan->chunks, err);
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->file_count; i++) {
        drop_fd(&plan->files[i].fd);
        ranges_free(&plan->files[i].unsent);
        buffer_free(&plan->files[i].pieces);
    }
    plan->file_count = 0;
    buffer_free(&plan->chunks);
    arena_free(&plan->arena);
}
