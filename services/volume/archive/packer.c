#include "services/volume/archive/packer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "lib/sys/io.h"
#include "lib/sys/random.h"
#include "lib/text/encoding.h"

#define BLOCK_BYTES 4096
#define READ_BYTES (256 * KIB)
#define PREFETCH_BYTES (8 * MIB)
#define CHUNK_ID_BYTES 16

/* A stretch of one file. */
struct span {
    struct plan_file *file;
    uint64_t offset;
    size_t length;
};

/* Moves the cursor over at most `most` bytes. Returns false at the end of the plan. */
static bool advance(struct plan *plan, struct packer_cursor *cursor, size_t most, struct span *out)
{
    while (cursor->file < plan->file_count &&
           cursor->range == plan->files[cursor->file].unsent.count) {
        cursor->file++;
        cursor->range = 0;
    }
    if (cursor->file == plan->file_count)
        return false;

    out->file = &plan->files[cursor->file];
    const struct range *range = &out->file->unsent.items[cursor->range];
    out->offset = range->start + cursor->offset;
    out->length = MIN(most, range->end - out->offset);
    cursor->offset += out->length;
    cursor->passed_bytes += out->length;
    if (out->offset + out->length == range->end) {
        cursor->range++;
        cursor->offset = 0;
    }
    return true;
}

/* Changed blocks lie scattered. Asking for them ahead keeps the disk busy, and keeps the kernel's
 * own read-ahead, which would fetch their unchanged neighbours, from starting. */
static void prefetch(struct packer *packer)
{
    struct span span;
    while (packer->prefetching.passed_bytes < packer->reading.passed_bytes + PREFETCH_BYTES &&
           advance(packer->plan, &packer->prefetching, READ_BYTES, &span))
        (void)posix_fadvise(span.file->fd, (off_t)span.offset, (off_t)span.length,
                            POSIX_FADV_WILLNEED);
}

static bool is_zero(const char *data, size_t size)
{
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

static int append_span(const struct span *span, uint64_t chunk, struct buffer *out,
                       struct error *err)
{
    size_t used = out->size;
    const char *data = buffer_extend(out, span->length);
    if (!data)
        return error_no_memory(err);
    if (io_pread_all(span->file->fd, out->data + used, span->length, (off_t)span->offset, err) < 0)
        return error_wrap(err, "%s", span->file->name);

    for (size_t done = 0; done < span->length; done += BLOCK_BYTES) {
        size_t length = MIN(BLOCK_BYTES, span->length - done);
        if (is_zero(data + done, length)) {
            plan_add_piece(span->file, (struct piece){span->offset + done, length, PIECE_ZEROS, 0});
            continue;
        }
        plan_add_piece(span->file, (struct piece){span->offset + done, length, chunk, used});
        if (out->data + used != data + done)
            memmove(out->data + used, data + done, length);
        used += length;
    }
    out->size = used;
    return 0;
}

/* The name is random, so that an attempt which was given up never overwrites a later one's. */
static int add_chunk(struct packer *packer, size_t size, const char **out_key, struct error *err)
{
    uint8_t id[CHUNK_ID_BYTES];
    char id_text[2 * CHUNK_ID_BYTES + 1];
    random_fill(id, sizeof(id));
    hex_encode(id, sizeof(id), id_text);

    struct chunk chunk = {
        .key = arena_printf(&packer->plan->arena, "%s/" CHUNK_NAME "%s", packer->prefix, id_text),
        .size = (uint32_t)size,
    };
    if (!chunk.key)
        return error_no_memory(err);
    buffer_append(&packer->plan->chunks, &chunk, sizeof(chunk));
    *out_key = chunk.key;
    return buffer_check(&packer->plan->chunks, err);
}

int packer_next(struct packer *packer, struct buffer *out, const char **out_key,
                const struct cancel *cancel, struct error *err)
{
    uint64_t chunk = packer->plan->chunks.size / sizeof(struct chunk) + 1;
    out->size = 0;
    for (;;) {
        size_t room = (CHUNK_MAX_BYTES - out->size) / BLOCK_BYTES * BLOCK_BYTES;
        struct span span;
        prefetch(packer);
        if (room == 0 || !advance(packer->plan, &packer->reading, MIN(room, READ_BYTES), &span))
            break;
        if (cancel_check(cancel, err) < 0 || append_span(&span, chunk, out, err) < 0)
            return -1;
    }
    if (out->size == 0)
        return 0;
    return add_chunk(packer, out->size, out_key, err) < 0 ? -1 : 1;
}
