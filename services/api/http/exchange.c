#include "services/api/http/exchange.h"

#include <string.h>

#include "lib/http/uri.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/trace/trace.h"
#include "services/api/http/door.h"

int exchange_prepare(struct exchange *exchange, struct rpc_channel *channel, const char *call,
                     struct error *err)
{
    static const char *const forwarded[FORWARDED_HEADERS_MAX] = {"authorization", "berth-project",
                                                                 "idempotency-key", "prefer"};
    struct rpc_metadata *next = exchange->metadata;
    for (size_t i = 0; i < COUNT_OF(forwarded); i++) {
        const char *value = http_header(exchange->http, forwarded[i]);
        if (value)
            *next++ = (struct rpc_metadata){forwarded[i], value};
    }

    char trace[TRACE_ID_SIZE];
    if (trace_id(trace))
        http_add_header(exchange->http, "Berth-Trace-Id", trace);

    struct arena *arena = http_arena(exchange->http);
    exchange->stub = (struct rpc_stub){channel, exchange->match.route->service};
    exchange->call = route_describe(exchange->match.route, call);
    exchange->request = arena_message(arena, exchange->call->input);
    return arena->failed ? error_no_memory(err) : 0;
}

void exchange_release(struct exchange *exchange)
{
    rpc_stream_drop(&exchange->stream);
    /* It may hold a secret's value. */
    if (exchange->body.data)
        explicit_bzero(exchange->body.data, exchange->body.size);
    buffer_free(&exchange->body);
}

static int check_size(struct exchange *exchange, uint64_t size, struct error *err)
{
    exchange->body_too_large = size > PROTOJSON_SIZE_MAX;
    if (exchange->body_too_large)
        return error_set(err, ERROR_INVALID, "the body is too large: the limit is 1 MiB");
    return 0;
}

int exchange_expect_small_body(struct exchange *exchange, struct error *err)
{
    return check_size(exchange, http_declared_size(exchange->http), err);
}

int exchange_gather(struct exchange *exchange, const void *data, size_t size, struct error *err)
{
    if (check_size(exchange, exchange->body.size + size, err) < 0)
        return -1;
    buffer_append(&exchange->body, data, size);
    return buffer_check(&exchange->body, err);
}

int exchange_read_url(struct exchange *exchange, struct error *err)
{
    struct arena *arena = http_arena(exchange->http);
    const char *query = http_query(exchange->http);
    struct uri_parameter parameter;
    int found;
    while ((found = uri_next_parameter(&query, arena, &parameter, err)) > 0) {
        if (protojson_set_field(exchange->request, parameter.name, parameter.value.data,
                                parameter.value.size, arena, err) < 0)
            return error_wrap(err, "in the query");
    }
    if (found < 0)
        return -1;

    for (size_t i = 0; i < exchange->match.parameter_count; i++) {
        const struct route_parameter *part = &exchange->match.parameters[i];
        struct uri_text value;
        if (uri_decode(part->value, part->length, arena, &value, err) < 0)
            return -1;
        if (protojson_set_field(exchange->request, part->name, value.data, value.size, arena, err) <
            0)
            return error_wrap(err, "in the path");
    }
    return 0;
}

int exchange_read_json(struct exchange *exchange, struct error *err)
{
    if (exchange->body.size > 0 &&
        protojson_read(exchange->body.data, exchange->body.size, exchange->request,
                       http_arena(exchange->http), err) < 0)
        return -1;
    return exchange_read_url(exchange, err);
}

int exchange_open(struct exchange *exchange, struct error *err)
{
    http_on_hangup(exchange->http, NULL, NULL);
    rpc_stream_drop(&exchange->stream);
    const struct rpc_options options = {.metadata = exchange->metadata};
    if (rpc_stream_open(exchange->stub, exchange->call->name, &options, &exchange->stream, err) < 0)
        return -1;
    door_cancel_on_hangup(exchange->http, exchange->stream);
    /* If the call has been refused already, the next receive says why. */
    (void)rpc_stream_send(exchange->stream, exchange->request, err);
    return 0;
}

int exchange_await_reply(struct exchange *exchange, ProtobufCMessage **out, struct error *err)
{
    rpc_stream_close_send(exchange->stream);
    ProtobufCMessage *extra;
    int first = rpc_stream_receive(exchange->stream, out, err);
    int second = first > 0 ? rpc_stream_receive(exchange->stream, &extra, err) : first;
    if (second < 0)
        return -1;
    if (first == 0 || second > 0)
        return error_set(err, ERROR_INTERNAL, "%s did not give one reply", exchange->call->name);
    return 0;
}

int exchange_open_replies(struct exchange *exchange, int64_t deadline_ms, struct error *err)
{
    if (exchange_open(exchange, err) < 0)
        return -1;
    rpc_stream_close_send(exchange->stream);
    if (rpc_stream_wait(exchange->stream, deadline_ms) &&
        rpc_stream_receive(exchange->stream, &exchange->held_reply, err) < 0)
        return -1;
    return 0;
}

bool exchange_reply_ready(struct exchange *exchange, int64_t deadline_ms)
{
    return exchange->held_reply || rpc_stream_wait(exchange->stream, deadline_ms);
}

int exchange_next_reply(struct exchange *exchange, ProtobufCMessage **out, struct error *err)
{
    if (!exchange->held_reply)
        return rpc_stream_receive(exchange->stream, out, err);
    *out = TAKE(exchange->held_reply);
    return 1;
}
