#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "services/network/gateway/http/http1_parser.h"
#include "services/network/gateway/http/http1_writer.h"
#include "services/network/gateway/session.h"

#define HEAD_TIMEOUT_MS 30000
/* How long a guest that has closed its sending half may go without a byte of its response. */
#define HUNG_UP_TIMEOUT_MS 120000
/* Closing with input unread would reset the connection, and lose the last response. */
#define LINGER_MS 10000

/* One exchange at a time. A pipelined request waits in the stream for its turn. */
struct http1_guest {
    struct session *session;
    struct http1_parser parser;
    struct exchange *exchange;
    bool request_read, response_written, chunked, keep_alive;
    bool closing;
};

static void *open_guest(struct session *session)
{
    struct http1_guest *guest = calloc(1, sizeof(*guest));
    if (guest)
        guest->session = session;
    return guest;
}

static void close_guest(void *state)
{
    struct http1_guest *guest = state;
    http1_parser_free(&guest->parser);
    free(guest);
}

static bool begin_exchange(struct http1_guest *guest)
{
    struct session *session = guest->session;
    guest->exchange = exchange_new(session->gateway, session->task, &session->exchanges);
    guest->request_read = guest->response_written = false;
    http1_parser_expect_request(&guest->parser);
    task_set_timeout(session->task, HEAD_TIMEOUT_MS);
    return guest->exchange;
}

/* Abandons the exchange, so that no server takes it for whole, and answers in a new one. */
static bool reject(struct http1_guest *guest, const struct error *cause)
{
    if (guest->exchange->ends[SIDE_GUEST].started)
        return false;
    exchange_leave(guest->exchange, SIDE_GUEST);
    if (!begin_exchange(guest))
        return false;
    guest->request_read = true;
    session_reject(guest->exchange, cause);
    return true;
}

/* Returns false if the connection cannot go on. */
static bool read_request(struct http1_guest *guest)
{
    struct stream *stream = guest->session->stream;
    struct error err;
    while (!guest->request_read) {
        struct message *request = &guest->exchange->request;
        switch (http1_parse(&guest->parser, &stream->in, stream->ended, request, &err)) {
        case HTTP1_FAILED:
            return reject(guest, &err);
        case HTTP1_WAITING:
            return true;
        case HTTP1_HEAD:
            task_clear_timeout(guest->session->task);
            session_submit(guest->session, guest->exchange);
            break;
        case HTTP1_END:
            message_end(request);
            guest->request_read = true;
            break;
        }
    }
    return true;
}

static void write_head(struct stream *stream, const struct head *head, bool chunked,
                       const char *connection)
{
    char status[QUANTITY_TEXT_SIZE];
    stream_write_text(stream, "HTTP/1.1 ");
    stream_write_text(stream, quantity_format_count((uint64_t)head->status, status));
    stream_write_text(stream, " ");
    stream_write_text(stream, head->reason ? head->reason : "");
    stream_write_text(stream, "\r\n");
    http1_write_fields(stream, head, chunked, connection);
}

static void start_response(struct http1_guest *guest)
{
    struct exchange *exchange = guest->exchange;
    const struct head *head = &exchange->response.head;
    bool open_ended = !head->bodyless && head->length == HEAD_NO_LENGTH;
    /* Nobody wants the rest of the request, and a client that awaits a 100 will not send it. */
    bool cut_short = !guest->request_read && !exchange->ends[SIDE_SERVER].task;
    bool ambiguous = head->status == 400 && !exchange->allowed;
    guest->chunked = open_ended && !guest->parser.is_1_0;
    guest->keep_alive =
        guest->parser.keep_alive && open_ended == guest->chunked && !cut_short && !ambiguous;

    const char *connection = guest->parser.is_1_0 ? "keep-alive" : NULL;
    write_head(guest->session->stream, head, guest->chunked,
               guest->keep_alive ? connection : "close");
    exchange->ends[SIDE_GUEST].started = true;
}

static void write_response(struct http1_guest *guest)
{
    struct stream *stream = guest->session->stream;
    struct message *response = &guest->exchange->response;
    for (; response->interim; response->interim = response->interim->next) {
        if (!guest->parser.is_1_0)
            write_head(stream, response->interim, false, NULL);
    }
    if (!response->has_head || guest->response_written)
        return;
    if (!guest->exchange->ends[SIDE_GUEST].started)
        start_response(guest);
    if (!response->head.websocket)
        guest->response_written = http1_write_body(stream, response, guest->chunked);
}

static void start_closing(struct http1_guest *guest)
{
    guest->closing = true;
    task_clear_timeout(guest->session->task);
    stream_finish(guest->session->stream);
}

static void end_exchange(struct http1_guest *guest, bool keep_alive)
{
    exchange_leave(TAKE(guest->exchange), SIDE_GUEST);
    if (!keep_alive)
        start_closing(guest);
}

static bool relay(struct http1_guest *guest)
{
    struct stream *stream = guest->session->stream;
    struct exchange *exchange = guest->exchange;
    struct error ignored;
    if (exchange->broken ||
        http1_relay(stream, &exchange->request, &exchange->response, &ignored) < 0)
        return false;
    /* Leaving would close the server's connection, so that waits until it has left. */
    if (message_is_drained(&exchange->response) && !exchange->ends[SIDE_SERVER].task)
        end_exchange(guest, false);
    return true;
}

static void note_hang_up(struct http1_guest *guest)
{
    struct stream *stream = guest->session->stream;
    if (!stream->ended || queue_size(&stream->in) > 0 || !guest->request_read)
        return;
    task_set_timeout(guest->session->task, HUNG_UP_TIMEOUT_MS);
    if (!guest->exchange->guest_hung_up)
        task_wake(guest->exchange->ends[SIDE_SERVER].task);
    guest->exchange->guest_hung_up = true;
}

/* Returns false if the connection must be reset. */
static bool advance(struct http1_guest *guest)
{
    if (guest->exchange->cut || !read_request(guest))
        return false;
    write_response(guest);
    struct exchange *exchange = guest->exchange;
    if (exchange->response.has_head && exchange->response.head.websocket)
        return relay(guest);

    size_t unsent;
    message_peek(&exchange->response, &unsent);
    if (exchange->broken && unsent == 0) {
        /* A length or a missing last chunk shows the guest that the body was cut; a close cannot.
         */
        if (!guest->chunked && exchange->response.head.length == HEAD_NO_LENGTH)
            return false;
        end_exchange(guest, false);
    } else if (guest->response_written &&
               (guest->request_read || !exchange->ends[SIDE_SERVER].task)) {
        end_exchange(guest, guest->keep_alive && guest->request_read);
    } else {
        note_hang_up(guest);
    }
    return true;
}

static bool serve(struct http1_guest *guest)
{
    struct stream *stream = guest->session->stream;
    while (!guest->closing) {
        if (!guest->exchange) {
            bool has_input = queue_size(&stream->in) > 0;
            if (!has_input && stream->ended) {
                start_closing(guest);
                break;
            }
            if (!has_input || !stream_has_room(stream)) {
                task_set_timeout(guest->session->task, SESSION_IDLE_TIMEOUT_MS);
                break;
            }
            if (!begin_exchange(guest))
                return false;
        }
        if (!advance(guest))
            return false;
        if (guest->exchange)
            break;
    }
    return true;
}

static enum pump_result pump_guest(void *state)
{
    struct http1_guest *guest = state;
    struct stream *stream = guest->session->stream;
    struct task *task = guest->session->task;
    if (task->expired)
        return guest->exchange ? PUMP_RESET : PUMP_DONE;
    stream_fill(stream);
    if (stream->broken || stream->write_failed || !serve(guest))
        return PUMP_RESET;

    bool was_finished = stream->finished;
    if (guest->closing)
        queue_clear(&stream->in);
    stream_flush(stream);
    if (guest->closing && stream->finished && stream->ended)
        return PUMP_DONE;
    if (guest->closing && stream->finished && !was_finished)
        task_set_timeout(task, LINGER_MS);
    return PUMP_GOING;
}

const struct guest_codec http1_guest_codec = {
    .open = open_guest,
    .pump = pump_guest,
    .close = close_guest,
};
