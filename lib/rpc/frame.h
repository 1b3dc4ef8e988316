#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Private to lib/rpc: what goes over a shortcut, which is a connection for each call.
 *
 * A frame is its kind and its size, as 32 bits each in the host's order, and then that many bytes.
 * The client sends an opening and then messages, and closes. The server sends messages, and last a
 * status: a frame whose kind is an enum error_kind, and whose bytes are the error's message. */

/* After the path of the server's gRPC socket. The number is this format's version. */
#define FRAME_SOCKET_SUFFIX ".shortcut1"

#define FRAME_OPENING 100 /* "/package.Service/Method" */
#define FRAME_MESSAGE 101

struct frame {
    uint32_t kind;
    uint32_t size;
    const char *data;
};

/* One end of a connection. Set the descriptors, and zero the rest. */
struct frames {
    int fd;      /* non-blocking, and owned */
    int stop_fd; /* receiving fails once this is readable; may be -1 */

    char *input;
    size_t capacity, filled, taken;
};

/* ERROR_UNAVAILABLE if the other end has gone. */
int frame_send_message(struct frames *frames, const ProtobufCMessage *message, int64_t deadline_ms,
                       struct error *err);
int frame_send_text(struct frames *frames, uint32_t kind, const char *text, int64_t deadline_ms,
                    struct error *err);

/* Returns 1 and a frame of at most RPC_MESSAGE_MAX bytes, which the next call wipes; or 0 if the
 * other end closed between two frames. */
int frame_receive(struct frames *frames, int64_t deadline_ms, struct frame *out, struct error *err);

void frames_close(struct frames *frames);
