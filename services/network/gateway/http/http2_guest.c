#include "lib/text/quantity.h"
#include "services/network/gateway/http/http2.h"
#include "services/network/gateway/session.h"

struct http2_guest {
    struct http2 http2;
    struct session *session;
};

static struct session *session_of(struct http2 *http2)
{
    return CONTAINER_OF(http2, struct http2_guest, http2)->session;
}

static struct exchange *on_open(struct http2 *http2)
{
    struct session *session = session_of(http2);
    return exchange_new(session->gateway, session->task, &session->exchanges);
}

static int on_head(struct http2 *http2, struct exchange *exchange, struct error *err)
{
    if (!exchange->request.head.method)
        return error_set(err, ERROR_INVALID, "it has no method");
    if (head_settle(&exchange->request.head, &exchange->arena, err) < 0) {
        exchange->request.has_head = true;
        session_reject(exchange, err);
    } else {
        session_submit(session_of(http2), exchange);
    }
    return 0;
}

static void on_close(struct http2 *http2, struct exchange *exchange, uint32_t code,
                     const struct error *cause)
{
    exchange_leave(exchange, SIDE_GUEST);
}

static const struct http2_role role = {
    .side = SIDE_GUEST,
    .stream_window = 512 * KIB,
    .on_open = on_open,
    .on_head = on_head,
    .on_close = on_close,
};

static void *open_guest(struct session *session)
{
    struct http2_guest *guest = malloc(sizeof(*guest));
    if (!guest || http2_open(&guest->http2, &role, session->stream) < 0) {
        free(guest);
        return NULL;
    }
    guest->session = session;
    return guest;
}

static void close_guest(void *state)
{
    http2_close(&((struct http2_guest *)state)->http2);
    free(state);
}

static int respond(struct http2 *http2, struct exchange *exchange)
{
    struct message *response = &exchange->response;
    for (; response->interim; response->interim = response->interim->next) {
        if (http2_send_interim(http2, exchange, response->interim) < 0)
            return -1;
    }
    if (response->has_head && !exchange->ends[SIDE_GUEST].started &&
        http2_start(http2, exchange) < 0)
        return -1;
    http2_catch_up(http2, exchange);
    return 0;
}

/* What a server sent before it failed is delivered first. */
static bool has_failed(const struct exchange *exchange)
{
    size_t unsent;
    message_peek(&exchange->response, &unsent);
    return exchange->broken && unsent == 0;
}

static void advance(struct http2 *http2, struct exchange *exchange)
{
    if (exchange->cut)
        http2_reset(http2, exchange, NGHTTP2_CANCEL);
    else if (exchange->unprocessed) /* the client still has the body, and may send it again */
        http2_reset(http2, exchange, NGHTTP2_REFUSED_STREAM);
    else if (has_failed(exchange) || respond(http2, exchange) < 0)
        http2_reset(http2, exchange, NGHTTP2_INTERNAL_ERROR);
}

static enum pump_result pump_guest(void *state)
{
    struct http2_guest *guest = state;
    struct session *session = guest->session;
    struct error ignored;
    if (session->task->expired)
        return PUMP_DONE;
    if (http2_receive(&guest->http2, &ignored) < 0 || session->stream->write_failed)
        return PUMP_RESET;
    LIST_EACH (link, &session->exchanges)
        advance(&guest->http2, exchange_of(link, SIDE_GUEST));
    if (http2_send(&guest->http2, &ignored) < 0)
        return PUMP_DONE;

    LIST_EACH (link, &session->exchanges) {
        if (has_failed(exchange_of(link, SIDE_GUEST)))
            task_wake(session->task);
    }
    if (list_is_empty(&session->exchanges))
        task_set_timeout(session->task, SESSION_IDLE_TIMEOUT_MS);
    else
        task_clear_timeout(session->task);
    return PUMP_GOING;
}

const struct guest_codec http2_guest_codec = {
    .open = open_guest,
    .pump = pump_guest,
    .close = close_guest,
};
