#include "services/network/gateway/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/link.h"
#include "services/network/gateway/refusal.h"

static const struct {
    int status;
    const char *reason;
} reasons[] = {
    {400, "Bad Request"},        {403, "Forbidden"},
    {405, "Method Not Allowed"}, {421, "Misdirected Request"},
    {429, "Too Many Requests"},  {431, "Request Header Fields Too Large"},
    {502, "Bad Gateway"},        {503, "Service Unavailable"},
    {504, "Gateway Timeout"},
};

struct exchange *exchange_new(struct gateway *gateway, struct task *task, struct list *list)
{
    struct exchange *exchange = calloc(1, sizeof(*exchange));
    if (!exchange)
        return NULL;
    exchange->gateway = gateway;
    exchange->request.arena = exchange->response.arena = &exchange->arena;
    gateway->exchange_count++;
    exchange_join(exchange, SIDE_GUEST, task, list);
    return exchange;
}

static void set_task(struct exchange *exchange, enum side side, struct task *task)
{
    list_remove(&exchange->ends[side].link);
    exchange->ends[side] = (struct exchange_end){.task = task};
    if (side == SIDE_GUEST)
        exchange->request.producer = exchange->response.consumer = task;
    else
        exchange->request.consumer = exchange->response.producer = task;
}

void exchange_join(struct exchange *exchange, enum side side, struct task *task, struct list *list)
{
    set_task(exchange, side, task);
    list_append(list, &exchange->ends[side].link);
}

void exchange_unjoin(struct exchange *exchange)
{
    set_task(exchange, SIDE_SERVER, NULL);
    call_drop(&exchange->secret_call);
    exchange->response.head = (struct head){0};
}

static void destroy(struct exchange *exchange)
{
    message_discard(&exchange->request);
    message_discard(&exchange->response);
    exchange->gateway->exchange_count--;
    if (exchange->response.mask.forms)
        arena_wipe(&exchange->arena);
    arena_free(&exchange->arena);
    free(exchange);
}

void exchange_leave(struct exchange *exchange, enum side side)
{
    set_task(exchange, side, NULL);
    if (side == SIDE_GUEST) {
        exchange->abandoned = !exchange->request.ended || !message_is_drained(&exchange->response);
    } else {
        exchange->broken |= !exchange->response.ended;
        call_drop(&exchange->secret_call);
        message_discard(&exchange->request);
    }
    struct task *other = exchange->ends[side == SIDE_GUEST ? SIDE_SERVER : SIDE_GUEST].task;
    if (other)
        task_wake(other);
    else
        destroy(exchange);
}

static bool is_encoded(const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];
        bool names_coding = field_is(field, "content-encoding") ||
                            field_is(field, "grpc-encoding") ||
                            field_is(field, "connect-content-encoding");
        if (field_is(field, "sec-websocket-extensions") ||
            (names_coding && strcasecmp(field->value, "identity") != 0))
            return true;
    }
    return false;
}

int exchange_publish_response(struct exchange *exchange, struct error *err)
{
    struct message *response = &exchange->response;
    struct head *head = &response->head;
    if (head->status == 101 && !(head->websocket && exchange->request.head.websocket))
        return error_set(err, ERROR_INVALID, "it switched to a protocol that was not asked for");
    head->websocket = head->status == 101;
    if (response->mask.forms && (head->websocket || !head->bodyless) && is_encoded(&head->fields))
        return error_set(err, ERROR_INVALID,
                         "it compressed its response, where a secret could not be masked");
    return message_publish(response, err);
}

static int fill_answer(struct exchange *exchange, int status, const char *text,
                       const struct field *extra, struct error *err)
{
    struct message *response = &exchange->response;
    struct head *head = &response->head;
    const char *method = exchange->request.head.method;
    *head = (struct head){
        .status = status,
        .length = (int64_t)strlen(text) + 1,
        .bodyless = method && text_equal(method, "HEAD"),
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i].status == status)
            head->reason = arena_strdup(&exchange->arena, reasons[i].reason);
    }
    struct fields *fields = &head->fields;
    if (fields_add_text(fields, &exchange->arena, "Server", "berth-gateway", err) < 0 ||
        fields_add_text(fields, &exchange->arena, "Content-Type", "text/plain", err) < 0 ||
        (extra && fields_add_text(fields, &exchange->arena, extra->name, extra->value, err) < 0) ||
        message_publish(response, err) < 0)
        return -1;
    if (!head->bodyless && (message_append(response, text, strlen(text), err) < 0 ||
                            message_append(response, "\n", 1, err) < 0))
        return -1;
    message_end(response);
    return 0;
}

void exchange_answer(struct exchange *exchange, int status, const char *text,
                     const struct field *extra)
{
    struct error ignored;
    if (exchange->response.has_head)
        return;
    message_discard(&exchange->request);
    exchange->broken = fill_answer(exchange, status, text, extra, &ignored) < 0;
}

void exchange_fail(struct exchange *exchange, const struct error *cause)
{
    char text[REFUSAL_TEXT_SIZE], host[NAME_SIZE];
    if (cause->kind == ERROR_DENIED) {
        refusal_record(exchange->gateway, &exchange->route, &exchange->request.head, cause->message,
                       text);
        exchange_answer(exchange, 403, text, NULL);
    } else {
        text_format(text, sizeof(text), "Berth could not get a response from %s: %s.",
                    route_host(&exchange->route, host), cause->message);
        exchange_answer(exchange, cause->kind == ERROR_DEADLINE ? 504 : 502, text, NULL);
    }
    exchange_leave(exchange, SIDE_SERVER);
}
