#pragma once

#include "services/network/gateway/codec.h"
#include "services/network/gateway/upstream.h"

/* How long a guest's connection may wait for its next request. */
#define SESSION_IDLE_TIMEOUT_MS (10 * 60 * 1000L)

/* A guest's connection that speaks HTTP, on which each request is judged by itself. It runs within
 * its flow's task. */
struct session {
    /* For its codec. */
    struct gateway *gateway;
    struct task *task;
    struct stream *stream;
    struct list exchanges;

    /* The rest is private. */
    struct route route;
    struct upstream_pool pool;
    const struct guest_codec *codec;
    void *state;
};

/* Borrows the task and the stream. Returns NULL for want of memory. */
struct session *session_new(struct gateway *gateway, struct task *task, struct stream *stream,
                            const struct route *route, bool http2);

/* Accepts NULL. */
void session_free(struct session *session);

enum pump_result session_pump(struct session *session);

/* Cuts the exchanges that a new policy does not allow. */
void session_recheck(struct session *session);

/* For its codec: judges a request whose head is settled, and sends it on or answers it. */
void session_submit(struct session *session, struct exchange *exchange);

/* For its codec: answers a request that could not be read. */
void session_reject(struct exchange *exchange, const struct error *cause);
