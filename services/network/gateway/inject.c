#include "services/network/gateway/inject.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/http/query.h"
#include "services/network/gateway/link.h"
#include "services/network/gateway/refusal.h"
#include "services/network/wire.h"

/* Escaped, the method and path must fit in one call. */
#define METHOD_AND_PATH_MAX (WIRE_CALL_MAX / 4)

static struct call *ask(struct exchange *exchange)
{
    Berth__V1__Attempt attempt;
    refusal_describe(&exchange->route, &exchange->request.head, &exchange->arena, &attempt);
    if (exchange->arena.failed)
        return NULL;
    Berth__V1__GatewayCall request = BERTH__V1__GATEWAY_CALL__INIT;
    request.kind_case = BERTH__V1__GATEWAY_CALL__KIND_INJECTION;
    request.injection = &attempt;
    return call_start(exchange->gateway->link, &request, exchange->ends[SIDE_SERVER].task);
}

static int set_parameter(struct exchange *exchange, const Berth__V1__Injection *injection,
                         struct error *err)
{
    struct head *head = &exchange->request.head;
    char *target = query_set(head->target, injection->name, injection->value.data,
                             injection->value.len, &exchange->arena);
    if (!target)
        return error_no_memory(err);
    head->target = target;
    return 0;
}

/* A header loses the spaces at its ends, and so would an echo of it. */
static ProtobufCBinaryData trimmed(ProtobufCBinaryData form)
{
    for (; form.len > 0 && *form.data == ' '; form.len--)
        form.data++;
    while (form.len > 0 && form.data[form.len - 1] == ' ')
        form.len--;
    return form;
}

static int apply(struct exchange *exchange, const Berth__V1__Injection *injection,
                 struct error *err)
{
    for (size_t i = 0; i < injection->n_masks; i++) {
        ProtobufCBinaryData form = trimmed(injection->masks[i]);
        if (!mask_add(&exchange->response.mask, &exchange->arena, form.data, form.len))
            return error_no_memory(err);
    }
    if (injection->place == BERTH__V1__INJECTION__PLACE__PLACE_QUERY)
        return set_parameter(exchange, injection, err);
    if (injection->place != BERTH__V1__INJECTION__PLACE__PLACE_HEADER)
        return error_set(err, ERROR_UNSUPPORTED, "the secret goes in an unknown place");

    struct fields *fields = &exchange->request.head.fields;
    fields_remove(fields, injection->name);
    return fields_add(fields, &exchange->arena, injection->name, strlen(injection->name),
                      (const char *)injection->value.data, injection->value.len, err);
}

static int apply_all(struct exchange *exchange, const Berth__V1__Verdict *verdict,
                     struct error *err)
{
    if (verdict->n_injections == 0)
        return 0;
    for (size_t i = 0; i < verdict->n_injections; i++) {
        if (apply(exchange, verdict->injections[i], err) < 0)
            return -1;
    }
    /* The mask cannot see into what is compressed. */
    struct fields *fields = &exchange->request.head.fields;
    fields_remove(fields, "accept-encoding");
    fields_remove(fields, "connect-accept-encoding");
    fields_remove(fields, "grpc-accept-encoding");
    fields_remove(fields, "sec-websocket-extensions");
    return fields_add_text(fields, &exchange->arena, "Accept-Encoding", "identity", err);
}

static void refuse(struct exchange *exchange, int status, const char *reason, uint32_t wait_seconds)
{
    char text[REFUSAL_TEXT_SIZE], seconds[16];
    text_format(text, sizeof(text), "Berth refused this request to %s: %s.", exchange->route.name,
                reason);
    text_format(seconds, sizeof(seconds), "%u", wait_seconds);
    const struct field retry = {.name = "Retry-After", .value = seconds};
    exchange_answer(exchange, status, text, wait_seconds > 0 ? &retry : NULL);
}

enum clearance inject_secrets(struct exchange *exchange)
{
    if (!exchange->needs_secret)
        return CLEARANCE_GO;
    const struct head *head = &exchange->request.head;
    if (strlen(head->method) + strcspn(head->target, "?") > METHOD_AND_PATH_MAX) {
        refuse(exchange, 431, "it needs a secret, and its path is longer than 16 KiB", 0);
        return CLEARANCE_REFUSED;
    }
    if (!exchange->secret_call)
        exchange->secret_call = ask(exchange);
    if (exchange->secret_call && !call_answer(exchange->secret_call))
        return CLEARANCE_WAIT;

    AUTO(call_drop) struct call *call = TAKE(exchange->secret_call);
    const Berth__V1__Verdict *verdict = call ? call_answer(call)->verdict : NULL;
    struct error err;
    if (!verdict) {
        refuse(exchange, 503, "it needs a secret, and the vault cannot be reached", 1);
    } else if (verdict->status != 0) {
        refuse(exchange, (int)verdict->status, verdict->reason, verdict->retry_after_seconds);
    } else if (apply_all(exchange, verdict, &err) < 0) {
        refuse(exchange, 503, err.message, 0);
    } else {
        exchange->needs_secret = false;
        return CLEARANCE_GO;
    }
    return CLEARANCE_REFUSED;
}
