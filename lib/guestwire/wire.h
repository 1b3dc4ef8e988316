#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

/* The frames between a host and an agent: a type byte, a 24-bit big-endian size, and that many
 * bytes of protobuf. A connection carries one call. Stored snapshots depend on these values. */

/* The newest. The second has the same frames, and more fields in requests. */
#define WIRE_VERSION 2

enum wire_type {
    WIRE_OPENING = 1, /* from the host, first: a CallOpening */
    WIRE_MESSAGE = 2, /* a request or a reply */
    WIRE_END = 3,     /* from the host, after the last request of a stream: empty */
    WIRE_STATUS = 4,  /* from the agent, last: a CallStatus */
};

/* The largest frames: a request, a single reply, and one of a stream. */
#define WIRE_REQUEST_MAX (16 * MIB - 1)
#define WIRE_REPLY_MAX (MIB + 64 * KIB)
#define WIRE_STREAM_REPLY_MAX (320 * KIB)

#define WIRE_CANCEL_FDS 2

/* One end of a connection. Use from one thread.
 *
 * A lost connection is ERROR_UNAVAILABLE, a passed deadline ERROR_DEADLINE, a readable cancel
 * descriptor ERROR_CANCELLED, and anything malformed ERROR_INTERNAL. */
struct wire {
    int fd;                          /* a stream socket, which wire_close() closes */
    int cancel_fds[WIRE_CANCEL_FDS]; /* borrowed, or -1 */
    int64_t deadline_ms;             /* for every wait; see clock.h */
    struct buffer input;
    size_t input_start; /* the bytes of `input` that have arrived and are not yet taken */
    size_t input_end;
    struct buffer output;
};

struct wire_frame {
    enum wire_type type;
    const uint8_t *data; /* valid until the next wire_receive() */
    size_t size;
};

/* An end with no deadline and nothing to cancel it. `fd` may be -1. */
struct wire wire_on(int fd);

/* Suits AUTO. */
void wire_close(struct wire *wire);

/* Waits until the socket has one of poll()'s `events`, an error or a hang-up. */
int wire_wait(struct wire *wire, short events, struct error *err);

/* `message` may be NULL for an empty frame. Small frames are gathered until wire_flush(), because
 * a packet costs an emulated guest more than its bytes do. */
int wire_send(struct wire *wire, enum wire_type type, const ProtobufCMessage *message,
              struct error *err);
int wire_flush(struct wire *wire, struct error *err);

/* Flushes, and waits for a frame of at most `limit` bytes. */
int wire_receive(struct wire *wire, size_t limit, struct wire_frame *out, struct error *err);

/* True if the peer has sent something that is not yet taken, or has gone. */
bool wire_has_input(const struct wire *wire);

/* If the frame's message is nothing but the bytes of this field, which is below 16, points `out` at
 * them. That spares an emulated guest the copy that decoding makes. */
bool wire_borrow_bytes(const struct wire_frame *frame, unsigned field, ProtobufCBinaryData *out);

/* The frame's message, in `arena`, or NULL. A few bytes of protobuf can stand for a large struct,
 * so a message that would take more than `memory_limit` counts as malformed. */
void *wire_decode(const struct wire_frame *frame, const ProtobufCMessageDescriptor *type,
                  size_t memory_limit, struct arena *arena, struct error *err);
