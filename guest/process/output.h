#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "lib/text/quantity.h"

/* Commands' output, kept in memory under one budget. Each command has a log, in which the bytes of
 * both streams are numbered together by offset. When the budget is spent the oldest output of any
 * command is overwritten, but never what an attached reader has yet to read: its writer is held
 * back instead.
 *
 * Nothing here locks, waits or reads a clock. */

/* The most that one read gives. */
#define OUTPUT_PIECE_MAX (64 * KIB)
/* How far a writer may get ahead of its fastest reader. */
#define OUTPUT_WINDOW MIB
/* How long a reader may hold its writer back without reading, and how long if another reader is
 * kept waiting by it. */
#define OUTPUT_STALL_MS 60000
#define OUTPUT_SHARED_STALL_MS 5000

enum output_stream {
    OUTPUT_STDOUT,
    OUTPUT_STDERR
};

/* Set `budget`, and leave the rest zero. */
struct output_store {
    size_t budget;
    size_t used;
    uint64_t chunks_made;
    LIST_HEAD(, output_log) logs; /* those that keep something */
};

/* Set `store`, and leave the rest zero. */
struct output_log {
    struct output_store *store;
    uint64_t start; /* the offset of the oldest byte kept */
    uint64_t end;
    struct output_chunk *oldest;
    struct output_chunk *newest;
    LIST_HEAD(, output_reader) readers;
    LIST_ENTRY(output_log) link;
};

struct output_reader {
    struct output_log *log;
    uint64_t offset;
    bool dropped;               /* it stalled, and holds nothing back until it reads again */
    int64_t behind_since_ms;    /* when it last read, or last had nothing to read */
    struct output_chunk *chunk; /* where it last read, unless `chunk_offset` is overwritten */
    uint64_t chunk_offset;
    LIST_ENTRY(output_reader) link;
};

void output_append(struct output_log *log, enum output_stream stream, const void *data, size_t size,
                   int64_t now_ms);

/* Drops the readers that have stalled. Returns 0 if the writer may go on, or else the time at which
 * to ask again; ask again after each read and detach too. */
int64_t output_hold(struct output_log *log, int64_t now_ms);

/* Frees what the log keeps. It must have no readers. */
void output_clear(struct output_log *log);

/* `offset` is at most the log's end. */
void output_attach(struct output_reader *reader, struct output_log *log, uint64_t offset,
                   int64_t now_ms);
void output_detach(struct output_reader *reader);

/* Bytes of one stream, or else a gap. */
struct output_piece {
    enum output_stream stream;
    size_t size;
    uint64_t lost;
};

/* Moves the reader on, but reads nothing at or past `limit`. False if there is nothing to read. */
bool output_read(struct output_reader *reader, uint64_t limit, char data[OUTPUT_PIECE_MAX],
                 struct output_piece *out, int64_t now_ms);
