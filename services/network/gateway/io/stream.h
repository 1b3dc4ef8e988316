#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>
#include <string.h>

#include "services/network/gateway/io/loop.h"
#include "services/network/gateway/io/meter.h"
#include "services/network/gateway/io/queue.h"

/* How much any one queue gathers before its source has to wait. */
#define STREAM_WINDOW (128 * 1024UL)

/* A socket, with or without TLS. Its task calls stream_fill(), takes what it can from `in`, writes
 * while stream_has_room(), and ends with stream_flush(), which wakes it again if more can be done.
 * Failures are left in the flags, so no write needs a check of its own. */
struct stream {
    struct queue in;
    bool ended;        /* nothing will follow what is in `in` */
    bool broken;       /* and that was no orderly end */
    bool write_failed; /* output is being dropped; there may still be a reply to read */
    bool finished;     /* after stream_finish(): all is sent, or never will be */
    struct meter *read_meter, *write_meter;

    /* The rest is private. */
    int fd;
    struct watch watch;
    struct waiter read_waiter, write_waiter;
    SSL *ssl;
    bool ssl_has_more, recording, finishing;
    struct queue recorded, unsealed, out;
};

/* Leaves a stream with no socket. */
void stream_init(struct stream *stream, struct task *task);

/* Owns `fd` from now on, even after a failure. */
int stream_open(struct stream *stream, int fd, struct error *err);

/* The same, for a Unix socket that is connected. */
int stream_open_unix(struct stream *stream, int fd, struct error *err);

/* Leaves it as stream_init() does. With `reset`, the peer is told at once and loses what is not
 * yet delivered. */
void stream_close(struct stream *stream, bool reset);

/* For a socket that is connecting: 1 once it has, 0 until then, or -1. */
int stream_connected(struct stream *stream, struct error *err);

/* Copies the first bytes that wait in the socket, and leaves them there. `*out_all` says that
 * no more will come. */
size_t stream_peek(struct stream *stream, void *out, size_t size, bool *out_all);

void stream_fill(struct stream *stream);

/* Lets `in` grow past the window, for a reader that needs a whole message and has its own limit. */
void stream_fill_beyond(struct stream *stream, size_t limit);

bool stream_has_room(const struct stream *stream);
void stream_write(struct stream *stream, const void *data, size_t size);

/* Writes all of `from`, and empties it. */
void stream_write_queue(struct stream *stream, struct queue *from);

static inline void stream_write_text(struct stream *stream, const char *text)
{
    stream_write(stream, text, strlen(text));
}

/* Closes the sending half once all that was written has gone. */
void stream_finish(struct stream *stream);

/* Sends what it can. Use it in place of stream_flush() in a run that did not fill. */
void stream_send(struct stream *stream);
void stream_flush(struct stream *stream);

/* True if nothing that was written is still waiting here. */
static inline bool stream_is_sent(const struct stream *stream)
{
    return queue_size(&stream->unsealed) + queue_size(&stream->out) == 0;
}

/* Owns `ssl` from now on, even after a failure. A server's input is recorded until the stream is
 * told to keep TLS or to drop it. */
int stream_start_tls(struct stream *stream, SSL *ssl, struct error *err);
void stream_keep_tls(struct stream *stream);

/* Goes back to plain bytes, with all that was recorded in `in`. Nothing must have been sent. */
void stream_drop_tls(struct stream *stream);

/* Returns 1 once the handshake is done, 0 until then, or -1. Its output awaits stream_send(). */
int stream_handshake(struct stream *stream, struct error *err);
