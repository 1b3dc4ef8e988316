#include "lib/rpc/frame.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "lib/arena/arena.h"
#include "lib/rpc/client.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"

#define INPUT_MIN 16384

struct header {
    uint32_t kind;
    uint32_t size;
};

static int check_size(size_t size, struct error *err)
{
    return size <= RPC_MESSAGE_MAX
               ? 0
               : error_set(err, ERROR_EXHAUSTED, "a message is over %d bytes", RPC_MESSAGE_MAX);
}

static struct header *make_frame(struct arena *arena, uint32_t kind, size_t size, struct error *err)
{
    if (check_size(size, err) < 0)
        return NULL;
    struct header *frame = arena_alloc(arena, 1, sizeof(*frame) + size);
    if (frame)
        *frame = (struct header){kind, (uint32_t)size};
    else
        error_no_memory(err);
    return frame;
}

static int send_frame(struct frames *frames, const struct header *frame, int64_t deadline_ms,
                      struct error *err)
{
    const char *at = (const char *)frame, *end = at + sizeof(*frame) + frame->size;
    while (at < end) {
        ssize_t count = TEMP_FAILURE_RETRY(send(frames->fd, at, (size_t)(end - at), MSG_NOSIGNAL));
        if (count >= 0)
            at += count;
        else if (errno != EAGAIN)
            return error_set(err, ERROR_UNAVAILABLE, "the connection closed");
        else if (io_wait(frames->fd, POLLOUT, deadline_ms, err) < 0)
            return -1;
    }
    return 0;
}

int frame_send_message(struct frames *frames, const ProtobufCMessage *message, int64_t deadline_ms,
                       struct error *err)
{
    AUTO(arena_wipe) struct arena arena = {0};
    struct header *frame =
        make_frame(&arena, FRAME_MESSAGE, protobuf_c_message_get_packed_size(message), err);
    if (!frame)
        return -1;
    protobuf_c_message_pack(message, (uint8_t *)(frame + 1));
    return send_frame(frames, frame, deadline_ms, err);
}

int frame_send_text(struct frames *frames, uint32_t kind, const char *text, int64_t deadline_ms,
                    struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct header *frame = make_frame(&arena, kind, strlen(text), err);
    if (!frame)
        return -1;
    memcpy(frame + 1, text, frame->size);
    return send_frame(frames, frame, deadline_ms, err);
}

static void drop_input(struct frames *frames)
{
    if (frames->input)
        explicit_bzero(frames->input, frames->filled);
    free(TAKE(frames->input));
}

/* Not realloc(), which would leave a copy behind. */
static int make_room(struct frames *frames, size_t size, struct error *err)
{
    if (size <= frames->capacity)
        return 0;
    size = MAX(size, INPUT_MIN);
    char *larger = malloc(size);
    if (!larger)
        return error_no_memory(err);
    if (frames->input)
        memcpy(larger, frames->input, frames->filled);
    drop_input(frames);
    frames->input = larger;
    frames->capacity = size;
    return 0;
}

/* Reads until there are `size` bytes. Returns 1, or 0 at the end if there are none. */
static int fill(struct frames *frames, size_t size, int64_t deadline_ms, struct error *err)
{
    if (make_room(frames, size, err) < 0)
        return -1;
    while (frames->filled < size) {
        struct pollfd polled[] = {{frames->fd, POLLIN, 0}, {frames->stop_fd, POLLIN, 0}};
        int ready = (int)TEMP_FAILURE_RETRY(
            poll(polled, COUNT_OF(polled), clock_poll_timeout(deadline_ms)));
        if (ready < 0)
            return error_errno(err, errno, "poll");
        if (ready == 0)
            return error_set(err, ERROR_DEADLINE, "timed out");
        if (polled[1].revents)
            return error_set(err, ERROR_UNAVAILABLE, "the server is stopping");
        ssize_t count = TEMP_FAILURE_RETRY(
            read(frames->fd, frames->input + frames->filled, frames->capacity - frames->filled));
        if (count == 0 && frames->filled == 0)
            return 0;
        if (count <= 0)
            return error_set(err, ERROR_CANCELLED, "the connection was cut");
        frames->filled += (size_t)count;
    }
    return 1;
}

int frame_receive(struct frames *frames, int64_t deadline_ms, struct frame *out, struct error *err)
{
    if (frames->taken > 0) {
        frames->filled -= frames->taken;
        memmove(frames->input, frames->input + frames->taken, frames->filled);
        explicit_bzero(frames->input + frames->filled, frames->taken);
        frames->taken = 0;
    }
    struct header header;
    int result = fill(frames, sizeof(header), deadline_ms, err);
    if (result <= 0)
        return result;
    memcpy(&header, frames->input, sizeof(header));
    if (check_size(header.size, err) < 0 ||
        fill(frames, sizeof(header) + header.size, deadline_ms, err) < 0)
        return -1;
    frames->taken = sizeof(header) + header.size;
    *out = (struct frame){header.kind, header.size, frames->input + sizeof(header)};
    return 1;
}

void frames_close(struct frames *frames)
{
    drop_input(frames);
    drop_fd(&frames->fd);
}
