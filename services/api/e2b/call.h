#pragma once

#include <jansson.h>

#include "berth/v1/api.pb-c.h"
#include "lib/http/server.h"
#include "lib/rpc/client.h"
#include "lib/text/buffer.h"
#include "services/api/tenancy/auth.h"

/* One request to E2B's control plane, and the native calls that carry it out. */

#define E2B_PATH_PARTS_MAX 2
#define E2B_ENVD_VERSION "0.6.4" /* tells the SDK which of envd's features it may use */

struct e2b_call {
    struct api *api;
    struct rpc_channel *self;
    struct e2b_feeders *feeders;
    struct http_request *http;
    struct arena *arena;
    const struct e2b_route *route;

    const char *authorization;
    struct principal caller; /* on a route that takes an API key */

    /* All the text in these is UTF-8 without NUL. */
    const char *parts[E2B_PATH_PARTS_MAX]; /* what the route's stars matched */
    json_t *query;                         /* repeats are joined by commas */
    json_t *body;                          /* an object, checked against the route's fields */
    struct buffer received;

    /* A handler sets `reply`, and `status` where it differs from the route's. */
    unsigned status;
    json_t *reply;
    bool streams; /* it has responded by itself */

    /* For a handler to pass on to its later steps. */
    struct rpc_stream *stream;
    void *state;
};

/* Makes a unary call on the api itself, as the caller. Takes over `request`, which is the native
 * request in JSON, straight from json_pack(). `out_reply` is as for rpc_unary(). */
int e2b_ask(struct e2b_call *call, const ProtobufCServiceDescriptor *service, const char *method,
            json_t *request, void *out_reply, struct error *err);

/* The same, for the one call of a request that its Idempotency-Key stands for. */
int e2b_ask_once(struct e2b_call *call, const ProtobufCServiceDescriptor *service,
                 const char *method, json_t *request, void *out_reply, struct error *err);

/* True if the request has an Idempotency-Key. Then an earlier one may have returned what it made,
 * and a later one can finish that, so a failure must not undo it. */
bool e2b_has_key(const struct e2b_call *call);

/* Opens `call->stream`, which is cancelled if the client leaves, and sends its first request. */
int e2b_open(struct e2b_call *call, const ProtobufCServiceDescriptor *service, const char *method,
             json_t *request, struct error *err);

/* Takes over `reply`, straight from json_pack(). */
int e2b_reply(struct e2b_call *call, json_t *reply, struct error *err);

/* Takes over `item`, and adds it to the reply, which is a list. */
int e2b_reply_item(struct e2b_call *call, json_t *item, struct error *err);

/* Tells of the next page of a list, unless `token` is empty. */
void e2b_next_page(struct e2b_call *call, const char *token);

/* A parameter of the query; "" if it is absent. */
const char *e2b_query(const struct e2b_call *call, const char *name);

/* Leaves `*out` alone if it is absent. */
int e2b_query_count(const struct e2b_call *call, const char *name, uint64_t most, uint64_t *out,
                    struct error *err);

/* "limit": 1 to 100, which is also the default. */
int e2b_page_size(const struct e2b_call *call, int *out, struct error *err);

/* Replies with one page of a list, which it fills from native pages. `take` asks for up to `size`
 * items after `*token`, adds those that are wanted, and moves `*token` on. If few are wanted, the
 * page may be short though more follow. */
int e2b_fill_page(struct e2b_call *call,
                  int (*take)(struct e2b_call *call, int size, const char **token,
                              struct error *err),
                  struct error *err);

/* True if a list with commas has `item`. */
bool e2b_list_has(const char *list, const char *item);

/* A lower-case copy in the call's arena, or NULL. */
char *e2b_lower(struct e2b_call *call, const char *text);
