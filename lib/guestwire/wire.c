#include "lib/guestwire/wire.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

#define HEADER_SIZE 4
#define LENGTH_BYTES_MAX 4 /* of a protobuf length that fits a frame */
#define READ_AHEAD (4 * KIB)
/* A field this large is sent from where it lies, and this much gathered output is sent at once. */
#define GATHER_MAX (16 * KIB)

struct wire wire_on(int fd)
{
    return (struct wire){.fd = fd, .cancel_fds = {-1, -1}, .deadline_ms = CLOCK_NEVER};
}

void wire_close(struct wire *wire)
{
    drop_fd(&wire->fd);
    buffer_free(&wire->input);
    buffer_free(&wire->output);
}

int wire_wait(struct wire *wire, short events, struct error *err)
{
    struct pollfd watches[1 + WIRE_CANCEL_FDS] = {{.fd = wire->fd, .events = events}};
    for (size_t i = 0; i < WIRE_CANCEL_FDS; i++)
        watches[1 + i] = (struct pollfd){.fd = wire->cancel_fds[i], .events = POLLIN};

    int ready = (int)TEMP_FAILURE_RETRY(
        poll(watches, COUNT_OF(watches), clock_poll_timeout(wire->deadline_ms)));
    if (ready < 0)
        return error_errno(err, errno, "poll");
    if (ready == 0)
        return error_set(err, ERROR_DEADLINE, "timed out");
    if (ready > 1 || !watches[0].revents)
        return error_set(err, ERROR_CANCELLED, "cancelled");
    return 0;
}

static int lost(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "the connection was lost");
}

static int send_all(struct wire *wire, const void *data, size_t size, int flags, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(wire->fd, (const char *)data + done, size - done,
                             flags | MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EAGAIN)
            return lost(err);
        else if (wire_wait(wire, POLLOUT, err) < 0)
            return -1;
    }
    return 0;
}

static int send_gathered(struct wire *wire, int flags, struct error *err)
{
    size_t size = wire->output.size;
    wire->output.size = 0;
    if (buffer_check(&wire->output, err) < 0)
        return -1;
    return send_all(wire, wire->output.data, size, flags, err);
}

int wire_flush(struct wire *wire, struct error *err)
{
    return send_gathered(wire, 0, err);
}

struct sink {
    ProtobufCBuffer base;
    struct wire *wire;
    struct error *err;
    bool failed;
};

static void sink_append(ProtobufCBuffer *base, size_t size, const uint8_t *data)
{
    struct sink *sink = (struct sink *)base;
    if (sink->failed)
        return;
    if (size < GATHER_MAX)
        buffer_append(&sink->wire->output, data, size);
    else
        sink->failed = send_gathered(sink->wire, MSG_MORE, sink->err) < 0 ||
                       send_all(sink->wire, data, size, 0, sink->err) < 0;
}

int wire_send(struct wire *wire, enum wire_type type, const ProtobufCMessage *message,
              struct error *err)
{
    size_t size = message ? protobuf_c_message_get_packed_size(message) : 0;
    if (size > WIRE_REQUEST_MAX)
        return error_set(err, ERROR_INVALID, "a message of %zu bytes is too large", size);

    uint8_t header[HEADER_SIZE] = {type, (uint8_t)(size >> 16), (uint8_t)(size >> 8),
                                   (uint8_t)size};
    buffer_append(&wire->output, header, sizeof(header));
    struct sink sink = {.base.append = sink_append, .wire = wire, .err = err};
    if (message)
        protobuf_c_message_pack_to_buffer(message, &sink.base);
    if (sink.failed)
        return -1;
    return wire->output.size < GATHER_MAX ? 0 : wire_flush(wire, err);
}

/* Makes `input` able to hold `size` bytes from `input_start` on. */
static int make_room(struct wire *wire, size_t size, struct error *err)
{
    struct buffer *input = &wire->input;
    if (wire->input_start > 0) {
        wire->input_end -= wire->input_start;
        memmove(input->data, input->data + wire->input_start, wire->input_end);
        wire->input_start = 0;
    }
    if (input->size < size && !buffer_extend(input, size - input->size))
        return error_no_memory(err);
    return 0;
}

/* Reads until `size` bytes are waiting to be taken. */
static int fill(struct wire *wire, size_t size, struct error *err)
{
    if (wire->input_end - wire->input_start >= size)
        return 0;
    size_t room = size + READ_AHEAD;
    if (make_room(wire, room, err) < 0)
        return -1;
    while (wire->input_end < size) {
        /* Waiting first lets a cancellation through even if the peer never stops sending. */
        if (wire_wait(wire, POLLIN, err) < 0)
            return -1;
        ssize_t count = recv(wire->fd, wire->input.data + wire->input_end, room - wire->input_end,
                             MSG_DONTWAIT);
        if (count > 0)
            wire->input_end += (size_t)count;
        else if (count == 0 || errno != EAGAIN)
            return lost(err);
    }
    return 0;
}

int wire_receive(struct wire *wire, size_t limit, struct wire_frame *out, struct error *err)
{
    if (wire->deadline_ms != CLOCK_NEVER && clock_now_ms() >= wire->deadline_ms)
        return error_set(err, ERROR_DEADLINE, "timed out");
    if (wire_flush(wire, err) < 0 || fill(wire, HEADER_SIZE, err) < 0)
        return -1;

    const uint8_t *header = (const uint8_t *)wire->input.data + wire->input_start;
    uint8_t type = header[0];
    size_t size = (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3];
    if (type < WIRE_OPENING || type > WIRE_STATUS)
        return error_set(err, ERROR_INTERNAL, "a frame has the unknown type %u", type);
    if (size > limit)
        return error_set(err, ERROR_INTERNAL, "a frame of %zu bytes is over the limit of %zu", size,
                         limit);
    if (fill(wire, HEADER_SIZE + size, err) < 0)
        return -1;

    const uint8_t *data = (const uint8_t *)wire->input.data + wire->input_start + HEADER_SIZE;
    *out = (struct wire_frame){.type = type, .data = data, .size = size};
    wire->input_start += HEADER_SIZE + size;
    return 0;
}

bool wire_has_input(const struct wire *wire)
{
    struct pollfd watch = {.fd = wire->fd, .events = POLLIN};
    return wire->input_end > wire->input_start || poll(&watch, 1, 0) > 0;
}

bool wire_borrow_bytes(const struct wire_frame *frame, unsigned field, ProtobufCBinaryData *out)
{
    if (frame->size == 0 || frame->data[0] != (field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
        return false;
    size_t size = 0;
    for (size_t at = 1; at < frame->size && at <= LENGTH_BYTES_MAX; at++) {
        size |= (size_t)(frame->data[at] & 0x7f) << 7 * (at - 1);
        if (frame->data[at] >= 0x80)
            continue;
        if (size != frame->size - at - 1)
            return false;
        *out = (ProtobufCBinaryData){.len = size, .data = (uint8_t *)frame->data + at + 1};
        return true;
    }
    return false;
}

struct allowance {
    struct arena *arena;
    size_t left;
};

static void *allocate(void *context, size_t size)
{
    struct allowance *allowance = context;
    size_t cost = size + sizeof(max_align_t); /* with the arena's padding */
    if (cost > allowance->left)
        return NULL;
    allowance->left -= cost;
    return arena_alloc(allowance->arena, 1, size);
}

static void leave_to_arena(void *context, void *memory)
{
}

void *wire_decode(const struct wire_frame *frame, const ProtobufCMessageDescriptor *type,
                  size_t memory_limit, struct arena *arena, struct error *err)
{
    struct allowance allowance = {.arena = arena, .left = memory_limit};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &allowance};
    void *message = protobuf_c_message_unpack(type, &allocator, frame->size, frame->data);
    if (!message)
        error_record(err, ERROR_INTERNAL, "a frame is not a valid %s", type->short_name);
    return message;
}
