#include "services/api/e2b/call.h"

#include <ctype.h>
#include <string.h>

#include "lib/json/member.h"
#include "lib/json/protojson.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "services/api/http/door.h"

#define PAGE_SIZE_MAX 100
#define ROUNDS_MAX 20

static int make_request(struct e2b_call *call, const ProtobufCServiceDescriptor *service,
                        const char *method, json_t *taken, ProtobufCMessage **out,
                        struct error *err)
{
    json_auto_t *fields = taken;
    *out = arena_message(call->arena,
                         protobuf_c_service_descriptor_get_method_by_name(service, method)->input);
    if (!fields || !*out)
        return error_no_memory(err);
    return protojson_decode(fields, PROTOJSON_REFUSE_UNKNOWN, *out, call->arena, err);
}

/* It has no deadline and outlives its client, as the operation behind it does. */
static int ask(struct e2b_call *call, const ProtobufCServiceDescriptor *service, const char *method,
               json_t *fields, const char *key, void *out_reply, struct error *err)
{
    const struct rpc_metadata metadata[] = {
        {"authorization", call->authorization}, {key ? "idempotency-key" : NULL, key}, {0}};
    const struct rpc_options options = {
        .timeout_ms = CLOCK_NEVER, .metadata = metadata, .direct = true};
    ProtobufCMessage *request;
    if (make_request(call, service, method, fields, &request, err) < 0)
        return -1;
    return rpc_unary((struct rpc_stub){call->self, service}, method, request, &options,
                     out_reply ? call->arena : NULL, out_reply, err);
}

int e2b_ask(struct e2b_call *call, const ProtobufCServiceDescriptor *service, const char *method,
            json_t *request, void *out_reply, struct error *err)
{
    return ask(call, service, method, request, NULL, out_reply, err);
}

int e2b_ask_once(struct e2b_call *call, const ProtobufCServiceDescriptor *service,
                 const char *method, json_t *request, void *out_reply, struct error *err)
{
    return ask(call, service, method, request, http_header(call->http, "Idempotency-Key"),
               out_reply, err);
}

bool e2b_has_key(const struct e2b_call *call)
{
    const char *key = http_header(call->http, "Idempotency-Key");
    return key && *key;
}

int e2b_open(struct e2b_call *call, const ProtobufCServiceDescriptor *service, const char *method,
             json_t *request, struct error *err)
{
    const struct rpc_metadata metadata[] = {{"authorization", call->authorization}, {0}};
    ProtobufCMessage *first;
    if (make_request(call, service, method, request, &first, err) < 0 ||
        rpc_stream_open((struct rpc_stub){call->self, service}, method,
                        &(struct rpc_options){.metadata = metadata}, &call->stream, err) < 0)
        return -1;
    door_cancel_on_hangup(call->http, call->stream);
    /* If the call has been refused already, the next receive says why. */
    (void)rpc_stream_send(call->stream, first, err);
    return 0;
}

int e2b_reply(struct e2b_call *call, json_t *reply, struct error *err)
{
    json_decref(call->reply);
    call->reply = reply;
    return reply ? 0 : error_no_memory(err);
}

int e2b_reply_item(struct e2b_call *call, json_t *item, struct error *err)
{
    return json_array_append_new(call->reply, item) < 0 ? error_no_memory(err) : 0;
}

void e2b_next_page(struct e2b_call *call, const char *token)
{
    if (*token)
        http_add_header(call->http, "X-Next-Token", token);
}

const char *e2b_query(const struct e2b_call *call, const char *name)
{
    return json_text(call->query, name);
}

int e2b_query_count(const struct e2b_call *call, const char *name, uint64_t most, uint64_t *out,
                    struct error *err)
{
    if (!*e2b_query(call, name))
        return 0;
    if (quantity_parse_count(e2b_query(call, name), out, err) < 0)
        return error_wrap(err, "%s", name);
    if (*out > most)
        return error_set(err, ERROR_INVALID, "%s is at most %ju", name, (uintmax_t)most);
    return 0;
}

int e2b_page_size(const struct e2b_call *call, int *out, struct error *err)
{
    uint64_t limit = PAGE_SIZE_MAX;
    if (e2b_query_count(call, "limit", PAGE_SIZE_MAX, &limit, err) < 0)
        return -1;
    if (limit == 0)
        return error_set(err, ERROR_INVALID, "limit is at least 1");
    *out = (int)limit;
    return 0;
}

int e2b_fill_page(struct e2b_call *call,
                  int (*take)(struct e2b_call *call, int size, const char **token,
                              struct error *err),
                  struct error *err)
{
    int wanted;
    if (e2b_page_size(call, &wanted, err) < 0 || e2b_reply(call, json_array(), err) < 0)
        return -1;
    const char *token = e2b_query(call, "nextToken");
    for (int round = 0; round < ROUNDS_MAX; round++) {
        if (take(call, wanted - (int)json_array_size(call->reply), &token, err) < 0)
            return -1;
        if (!*token || (int)json_array_size(call->reply) == wanted)
            break;
    }
    e2b_next_page(call, token);
    return 0;
}

bool e2b_list_has(const char *list, const char *item)
{
    for (;; list++) {
        size_t length = strcspn(list, ",");
        if (strncmp(list, item, length) == 0 && !item[length])
            return true;
        list += length;
        if (!*list)
            return false;
    }
}

char *e2b_lower(struct e2b_call *call, const char *text)
{
    char *copy = arena_strdup(call->arena, text);
    for (char *at = copy; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}
