#pragma once

#include "services/network/gateway/dial.h"
#include "services/network/gateway/exchange.h"

/* The connections to servers that one connection of the guest's has needed. They are shared with no
 * other, so a server sees the same connections come and go as it would without a gateway. */
struct upstream_pool {
    struct gateway *gateway;
    struct list upstreams;
    bool offers_http2; /* the guest speaks it, and no server has declined */
};

struct upstream {
    /* For its codec. */
    struct task task;
    struct stream stream;
    struct list exchanges;
    struct upstream_pool *pool;
    struct route route;
    struct dial_result dialled;
    bool reused; /* it has carried a whole exchange, so the server may close it at any time */

    /* The rest is private. */
    struct list in_pool;
    uint64_t generation;
    struct dial *dial;
    const struct server_codec *codec;
    void *state;
};

void upstream_pool_init(struct upstream_pool *pool, struct gateway *gateway, bool offers_http2);

/* Closes its connections. The guest's side must have left every exchange. */
void upstream_pool_close(struct upstream_pool *pool);

/* Joins an allowed exchange to a connection for its route, or answers it with the reason why not.
 */
void upstream_pool_send(struct upstream_pool *pool, struct exchange *exchange);

/* Takes an exchange off a connection that has failed it. It goes to another if that is safe, as it
 * is when the server says that it never acted on it: `unprocessed`. */
void upstream_give_up(struct upstream *upstream, struct exchange *exchange, bool unprocessed,
                      const struct error *cause);
