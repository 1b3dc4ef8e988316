#pragma once

#include "services/network/gateway/gateway.h"
#include "services/network/gateway/http/message.h"
#include "services/network/gateway/route.h"

enum side {
    SIDE_GUEST,
    SIDE_SERVER,
};

/* What the connection on one side keeps about an exchange. */
struct exchange_end {
    struct task *task; /* NULL unless that side has joined and not left */
    struct list link;
    bool started; /* it has written its outgoing message's head */
    /* For HTTP/2. */
    int32_t stream_id;
    bool deferred;
    uint64_t credited;
};

/* One request and its response, between a guest's connection and a server's, whichever version of
 * HTTP each speaks. It is freed when the last side leaves. */
struct exchange {
    struct gateway *gateway;
    struct arena arena;
    struct message request, response;
    struct route route;
    struct exchange_end ends[2];

    bool allowed;
    bool needs_secret; /* and has not yet been given it */
    struct call *secret_call;
    unsigned attempts;

    bool abandoned;     /* the guest left before the end */
    bool guest_hung_up; /* it has closed its sending half, but may still be reading */
    bool broken;        /* the server left in the middle of its response */
    bool cut;           /* a new policy does not allow it */
    bool unprocessed;   /* it failed, and the server says that it never acted on it */
};

/* Joins the guest's side to a new exchange. Returns NULL for want of memory. */
struct exchange *exchange_new(struct gateway *gateway, struct task *task, struct list *list);

void exchange_join(struct exchange *exchange, enum side side, struct task *task, struct list *list);

/* The server's side lets go as if it had never joined, so that another connection can. */
void exchange_unjoin(struct exchange *exchange);

/* Tells the other side if that is early. The caller must not touch the exchange again. */
void exchange_leave(struct exchange *exchange, enum side side);

static inline struct exchange *exchange_of(struct list *link, enum side side)
{
    return CONTAINER_OF(CONTAINER_OF(link, struct exchange_end, link) - side, struct exchange,
                        ends);
}

/* Publishes the settled head that the server sent, unless it could hide a secret from the mask. */
int exchange_publish_response(struct exchange *exchange, struct error *err);

/* Answers in the server's place with a line of text, unless a response has begun. `extra` is one
 * more header, or NULL. */
void exchange_answer(struct exchange *exchange, int status, const char *text,
                     const struct field *extra);

/* The server's side leaves because of `cause`, with an answer that says so if there is time. */
void exchange_fail(struct exchange *exchange, const struct error *cause);
