#include "guest/process/output.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define CHUNK_MIN 64

/* A run of bytes from one stream. */
struct output_chunk {
    struct output_chunk *next;
    uint64_t serial; /* orders the chunks of all logs by age */
    uint64_t offset;
    uint32_t size;
    uint32_t capacity;
    enum output_stream stream;
    char data[];
};

static void drop_oldest(struct output_log *log)
{
    struct output_chunk *chunk = log->oldest;
    log->start = chunk->offset + chunk->size;
    log->oldest = chunk->next;
    log->store->used -= sizeof(*chunk) + chunk->capacity;
    free(chunk);
    if (!log->oldest) {
        log->newest = NULL;
        LIST_REMOVE(log, link);
    }
}

void output_clear(struct output_log *log)
{
    while (log->oldest)
        drop_oldest(log);
}

static bool oldest_is_awaited(const struct output_log *log)
{
    for (struct output_reader *reader = LIST_FIRST(&log->readers); reader;
         reader = LIST_NEXT(reader, link)) {
        if (!reader->dropped && reader->offset < log->oldest->offset + log->oldest->size)
            return true;
    }
    return false;
}

/* Leaves the store over its budget if all that it keeps is awaited. */
static void trim(struct output_store *store)
{
    while (store->used > store->budget) {
        struct output_log *victim = NULL;
        for (struct output_log *log = LIST_FIRST(&store->logs); log; log = LIST_NEXT(log, link)) {
            if ((!victim || log->oldest->serial < victim->oldest->serial) &&
                !oldest_is_awaited(log))
                victim = log;
        }
        if (!victim)
            return;
        drop_oldest(victim);
    }
}

/* Chunks double while a stream goes on, so neither a short output nor a long one wastes much. */
static struct output_chunk *add_chunk(struct output_log *log, enum output_stream stream,
                                      size_t size)
{
    struct output_chunk *last = log->newest;
    size_t capacity = last && last->stream == stream ? 2 * (size_t)last->capacity : CHUNK_MIN;
    capacity = MIN(MAX(capacity, size), OUTPUT_PIECE_MAX);
    struct output_chunk *chunk = malloc(sizeof(*chunk) + capacity);
    if (!chunk)
        return NULL;
    *chunk = (struct output_chunk){
        .serial = log->store->chunks_made++,
        .offset = log->end,
        .capacity = (uint32_t)capacity,
        .stream = stream,
    };
    log->store->used += sizeof(*chunk) + capacity;
    if (last) {
        last->next = chunk;
    } else {
        log->oldest = chunk;
        LIST_INSERT_HEAD(&log->store->logs, log, link);
    }
    log->newest = chunk;
    return chunk;
}

void output_append(struct output_log *log, enum output_stream stream, const void *data, size_t size,
                   int64_t now_ms)
{
    for (struct output_reader *reader = LIST_FIRST(&log->readers); reader;
         reader = LIST_NEXT(reader, link)) {
        if (reader->offset == log->end)
            reader->behind_since_ms = now_ms;
    }
    for (size_t done = 0; done < size;) {
        struct output_chunk *chunk = log->newest;
        if (!chunk || chunk->stream != stream || chunk->size == chunk->capacity)
            chunk = add_chunk(log, stream, size - done);
        if (!chunk) {
            /* With no memory the bytes are lost, which readers see as a gap. */
            output_clear(log);
            log->start = log->end += size - done;
            return;
        }
        size_t count = MIN(size - done, chunk->capacity - chunk->size);
        memcpy(chunk->data + chunk->size, (const char *)data + done, count);
        chunk->size += (uint32_t)count;
        log->end += count;
        done += count;
    }
    trim(log->store);
}

/* Returns the reader that has held the writer back for longest, and sets when it will have stalled;
 * or NULL if the writer may go on. */
static struct output_reader *find_holder(struct output_log *log, int64_t *out_until_ms)
{
    struct output_reader *holder = NULL;
    uint64_t least_lag = UINT64_MAX;
    for (struct output_reader *reader = LIST_FIRST(&log->readers); reader;
         reader = LIST_NEXT(reader, link)) {
        if (reader->dropped)
            continue;
        least_lag = MIN(least_lag, log->end - reader->offset);
        if (reader->offset < log->end &&
            (!holder || reader->behind_since_ms < holder->behind_since_ms))
            holder = reader;
    }
    if (!holder || (least_lag < OUTPUT_WINDOW && log->store->used <= log->store->budget))
        return NULL;
    *out_until_ms =
        holder->behind_since_ms + (least_lag == 0 ? OUTPUT_SHARED_STALL_MS : OUTPUT_STALL_MS);
    return holder;
}

int64_t output_hold(struct output_log *log, int64_t now_ms)
{
    for (;;) {
        trim(log->store);
        int64_t until_ms;
        struct output_reader *holder = find_holder(log, &until_ms);
        if (!holder)
            return 0;
        if (until_ms > now_ms)
            return until_ms;
        holder->dropped = true;
    }
}

void output_attach(struct output_reader *reader, struct output_log *log, uint64_t offset,
                   int64_t now_ms)
{
    *reader = (struct output_reader){.log = log, .offset = offset, .behind_since_ms = now_ms};
    LIST_INSERT_HEAD(&log->readers, reader, link);
}

void output_detach(struct output_reader *reader)
{
    LIST_REMOVE(reader, link);
}

static struct output_chunk *find_chunk(struct output_reader *reader)
{
    struct output_log *log = reader->log;
    struct output_chunk *chunk =
        reader->chunk && reader->chunk_offset >= log->start ? reader->chunk : log->oldest;
    while (chunk->offset + chunk->size <= reader->offset)
        chunk = chunk->next;
    reader->chunk = chunk;
    reader->chunk_offset = chunk->offset;
    return chunk;
}

bool output_read(struct output_reader *reader, uint64_t limit, char data[OUTPUT_PIECE_MAX],
                 struct output_piece *out, int64_t now_ms)
{
    struct output_log *log = reader->log;
    limit = MIN(limit, log->end);
    if (reader->offset >= limit)
        return false;
    reader->dropped = false;
    reader->behind_since_ms = now_ms;
    if (reader->offset < log->start) {
        *out = (struct output_piece){.lost = MIN(log->start, limit) - reader->offset};
        reader->offset += out->lost;
        return true;
    }

    struct output_chunk *chunk = find_chunk(reader);
    *out = (struct output_piece){.stream = chunk->stream};
    limit = MIN(limit, reader->offset + OUTPUT_PIECE_MAX);
    for (; reader->offset < limit && chunk->stream == out->stream; chunk = chunk->next) {
        size_t count = MIN(chunk->offset + chunk->size, limit) - reader->offset;
        memcpy(data + out->size, chunk->data + (reader->offset - chunk->offset), count);
        out->size += count;
        reader->offset += count;
    }
    return true;
}
