#include <string.h>

#include "lib/json/protojson.h"
#include "lib/sys/clock.h"
#include "services/api/http/exchange.h"
#include "services/api/http/reply.h"

/* Proxies close a response that is silent for long, commonly after 30 or 60 seconds. */
#define HEARTBEAT_MS 10000
/* A resumed stream may have nothing new to say, and its client should not wait long to learn that
 * it is connected. */
#define RESUMED_FIRST_EVENT_MS 2000

/* The member of its oneof that is set. A message without one reports a state. */
static const char *event_name(const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    for (const ProtobufCFieldDescriptor *at = type->fields; at < type->fields + type->n_fields;
         at++) {
        if ((at->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
            *(const uint32_t *)((const char *)message + at->quantifier_offset) == at->id)
            return at->name;
    }
    return "state";
}

/* A message's string field, or "" if it has none of that name. */
static const char *text_field(const ProtobufCMessage *message, const char *name)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    if (!field || field->type != PROTOBUF_C_TYPE_STRING)
        return "";
    return *(const char *const *)((const char *)message + field->offset);
}

static int write_event(const char *id, const char *name, const json_t *data, struct buffer *out)
{
    /* A guest chooses its events' ids, and with a line break in one could forge more fields. */
    if (*id && !strpbrk(id, "\r\n"))
        buffer_printf(out, "id: %s\n", id);
    buffer_printf(out, "event: %s\ndata: ", name);
    struct error err;
    if (protojson_write_value(data, out, &err) < 0)
        return -1;
    buffer_append_text(out, "\n\n");
    return 0;
}

static int produce_event(void *state, struct buffer *out)
{
    struct exchange *exchange = state;
    /* The response's head goes out with the first bytes of its body, so those do not wait. */
    int64_t deadline = exchange->greeted ? clock_now_ms() + HEARTBEAT_MS : 0;
    exchange->greeted = true;
    if (!exchange_reply_ready(exchange, deadline)) {
        buffer_append_text(out, ": heartbeat\n\n");
        return 1;
    }

    struct error failure;
    ProtobufCMessage *message;
    int received = exchange_next_reply(exchange, &message, &failure);
    if (received == 0)
        return 0;
    json_auto_t *data = received > 0 ? protojson_encode(message) : reply_error_json(&failure);
    if (received < 0)
        return write_event("", "error", data, out);
    return write_event(text_field(message, "id"), event_name(message), data, out) < 0 ? -1 : 1;
}

/* The header wins over the query: a browser reconnects to its first URL, with a newer id. */
static int read_last_event_id(struct exchange *exchange, struct error *err)
{
    const char *id = http_header(exchange->http, "Last-Event-ID");
    if (!id ||
        !protobuf_c_message_descriptor_get_field_by_name(exchange->call->input, "last_event_id"))
        return 0;
    return protojson_set_field(exchange->request, "last_event_id", id, strlen(id),
                               http_arena(exchange->http), err);
}

static int start_events(struct exchange *exchange, struct error *err)
{
    if (exchange_read_json(exchange, err) < 0 || read_last_event_id(exchange, err) < 0)
        return -1;
    bool resumed = *text_field(exchange->request, "last_event_id");
    int64_t deadline = resumed ? clock_now_ms() + RESUMED_FIRST_EVENT_MS : CLOCK_NEVER;
    if (exchange_open_replies(exchange, deadline, err) < 0)
        return -1;

    http_add_header(exchange->http, "Cache-Control", "no-store");
    http_add_header(exchange->http, "X-Accel-Buffering", "no");
    http_respond_stream(exchange->http, "text/event-stream", produce_event);
    return 0;
}

const struct transfer events_transfer = {exchange_expect_small_body, exchange_gather, start_events};
