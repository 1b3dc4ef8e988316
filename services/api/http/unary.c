#include "berth/v1/api.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/http/exchange.h"
#include "services/api/http/reply.h"

static const char *find_value(const struct rpc_metadata *entry, const char *key)
{
    for (; entry->key; entry++) {
        if (text_equal(entry->key, key))
            return entry->value;
    }
    return NULL;
}

static int reply_with_operation(struct exchange *exchange, const char *id, struct error *err)
{
    struct arena *arena = http_arena(exchange->http);
    Berth__V1__OperationRef reference = BERTH__V1__OPERATION_REF__INIT;
    reference.operation_id = arena_strdup(arena, id);
    const char *location = arena_printf(arena, "/v1/operations/%s", id);
    if (arena->failed)
        return error_no_memory(err);

    const struct rpc_stub stub = {exchange->stub.channel, &berth__v1__sandbox_service__descriptor};
    const struct rpc_options options = {.metadata = exchange->metadata};
    ProtobufCMessage *operation;
    if (rpc_unary(stub, "GetOperation", &reference.base, &options, arena, &operation, err) < 0)
        return error_wrap(err, "read operation %s", id);
    http_add_header(exchange->http, "Location", location);
    http_add_header(exchange->http, "Preference-Applied", "respond-async");
    reply_message(exchange->http, 202, operation);
    return 0;
}

/* It has no deadline and outlives its client, as the operation behind it does. */
static int call_unary(struct exchange *exchange, struct error *err)
{
    if (exchange_read_json(exchange, err) < 0)
        return -1;
    const struct rpc_metadata *trailers;
    const struct rpc_options options = {.timeout_ms = CLOCK_NEVER,
                                        .metadata = exchange->metadata,
                                        .out_trailers = &trailers,
                                        .direct = true};
    ProtobufCMessage *reply;
    int result = rpc_unary(exchange->stub, exchange->call->name, exchange->request, &options,
                           http_arena(exchange->http), &reply, err);

    const char *operation_id = find_value(trailers, "berth-operation");
    if (operation_id)
        http_add_header(exchange->http, "Berth-Operation", operation_id);
    if (result < 0)
        return -1;
    if (operation_id && http_header_has(exchange->http, "Prefer", "respond-async"))
        return reply_with_operation(exchange, operation_id, err);
    reply_message(exchange->http, exchange->match.route->kind == ROUTE_CREATE ? 201 : 200, reply);
    return 0;
}

const struct transfer unary_transfer = {exchange_expect_small_body, exchange_gather, call_unary};

static int call_while_client_waits(struct exchange *exchange, struct error *err)
{
    ProtobufCMessage *reply;
    if (exchange_open(exchange, err) < 0 || exchange_await_reply(exchange, &reply, err) < 0)
        return -1;
    reply_message(exchange->http, 200, reply);
    return 0;
}

static int call_with_json(struct exchange *exchange, struct error *err)
{
    return exchange_read_json(exchange, err) < 0 ? -1 : call_while_client_waits(exchange, err);
}

const struct transfer waiting_transfer = {exchange_expect_small_body, exchange_gather,
                                          call_with_json};

/* A key stands for one call, so with one the whole body has to go in it. */
static bool is_one_call(struct exchange *exchange)
{
    return find_value(exchange->metadata, "idempotency-key") != NULL;
}

static int begin_input(struct exchange *exchange, struct error *err)
{
    if (exchange_read_url(exchange, err) < 0)
        return -1;
    if (((Berth__V1__WriteStdinRequest *)exchange->request)->data.len > 0)
        return error_set(err, ERROR_INVALID, "the data goes in the body, not in the query");
    if (is_one_call(exchange))
        return exchange_expect_small_body(exchange, err);
    http_allow_long_body(exchange->http);
    return 0;
}

static int pass_input(struct exchange *exchange, const void *data, size_t size, struct error *err)
{
    if (is_one_call(exchange))
        return exchange_gather(exchange, data, size, err);

    Berth__V1__WriteStdinRequest *request = (Berth__V1__WriteStdinRequest *)exchange->request;
    bool close_at_end = request->close;
    request->close = false;
    request->data = (ProtobufCBinaryData){size, (uint8_t *)data};
    int result = exchange_open(exchange, err);
    request->close = close_at_end;
    if (request->offset_choice_case == BERTH__V1__WRITE_STDIN_REQUEST__OFFSET_CHOICE_OFFSET)
        request->offset += size;

    ProtobufCMessage *reply;
    return result < 0 ? -1 : exchange_await_reply(exchange, &reply, err);
}

static int finish_input(struct exchange *exchange, struct error *err)
{
    Berth__V1__WriteStdinRequest *request = (Berth__V1__WriteStdinRequest *)exchange->request;
    /* All is written, and a command that has ended since is no reason to fail. */
    if (exchange->stream && !request->close) {
        const Berth__V1__Empty nothing = BERTH__V1__EMPTY__INIT;
        reply_message(exchange->http, 200, &nothing.base);
        return 0;
    }
    request->data = (ProtobufCBinaryData){exchange->body.size, (uint8_t *)exchange->body.data};
    return call_while_client_waits(exchange, err);
}

const struct transfer raw_input_transfer = {begin_input, pass_input, finish_input};
