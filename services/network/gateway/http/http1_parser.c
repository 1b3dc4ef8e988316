#include "services/network/gateway/http/http1_parser.h"

#include <string.h>

/* From this size, input that is all body changes hands without a copy. */
#define HAND_OVER_MIN 4096

static int on_text(llhttp_t *llhttp, const char *at, size_t length)
{
    struct http1_parser *parser = llhttp->data;
    buffer_append(&parser->text, at, length);
    return buffer_check(&parser->text, parser->err);
}

static const char *text_of(const struct http1_parser *parser)
{
    return parser->text.data ? parser->text.data : "";
}

/* The target of a request, or the reason of a response. */
static int on_first_line(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    struct head *head = &parser->message->head;
    int result = message_copy_text(parser->message, text_of(parser), parser->text.size,
                                   llhttp->type == HTTP_REQUEST ? &head->target : &head->reason,
                                   parser->err);
    parser->text.size = 0;
    return result;
}

static int on_name(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    parser->name_length = parser->text.size;
    return 0;
}

static int on_value(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    const char *text = text_of(parser);
    int result =
        message_add_field(parser->message, text, parser->name_length, text + parser->name_length,
                          parser->text.size - parser->name_length, parser->err);
    parser->text.size = parser->name_length = 0;
    return result;
}

static int on_head(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    struct head *head = &parser->message->head;
    if (llhttp->type == HTTP_REQUEST) {
        head->method = (char *)llhttp_method_name(llhttp->method);
        head->bodyless = !(llhttp->flags & F_CHUNKED) && llhttp->content_length == 0;
    } else {
        head->status = llhttp->status_code;
        head->bodyless = parser->answers_head || head->status < 200 || head->status == 204 ||
                         head->status == 304;
        if (head->bodyless)
            llhttp->flags |= F_SKIPBODY;
    }
    parser->is_1_0 = llhttp->http_minor == 0;
    parser->keep_alive = llhttp_should_keep_alive(llhttp);
    parser->head_done = true;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t length)
{
    struct http1_parser *parser = llhttp->data;
    parser->framing_bytes = 0;
    if (length == parser->input_size && length >= HAND_OVER_MIN) {
        parser->input_is_body = true;
        return 0;
    }
    return message_append(parser->message, at, length, parser->err);
}

static int on_end(llhttp_t *llhttp)
{
    ((struct http1_parser *)llhttp->data)->message_done = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_text,
    .on_url_complete = on_first_line,
    .on_status = on_text,
    .on_status_complete = on_first_line,
    .on_header_field = on_text,
    .on_header_field_complete = on_name,
    .on_header_value = on_text,
    .on_header_value_complete = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

static void expect(struct http1_parser *parser, llhttp_type_t type, bool answers_head)
{
    *parser = (struct http1_parser){.text = parser->text, .answers_head = answers_head};
    parser->text.size = 0;
    llhttp_init(&parser->llhttp, type, &settings);
    parser->llhttp.data = parser;
}

void http1_parser_expect_request(struct http1_parser *parser)
{
    expect(parser, HTTP_REQUEST, false);
}

void http1_parser_expect_response(struct http1_parser *parser, bool answers_head)
{
    expect(parser, HTTP_RESPONSE, answers_head);
}

void http1_parser_free(struct http1_parser *parser)
{
    buffer_free(&parser->text);
}

/* llhttp lets a head have folded lines, and in places a bare CR or LF. */
static int check_lines(struct http1_parser *parser, const char *data, size_t size,
                       struct error *err)
{
    char last = parser->last_byte;
    for (size_t i = 0; i < size; last = data[i++]) {
        if ((data[i] == '\n') != (last == '\r'))
            return error_set(err, ERROR_INVALID, "a line does not end in CR LF");
        if (last == '\n' && (data[i] == ' ' || data[i] == '\t'))
            return error_set(err, ERROR_INVALID, "a header is folded");
    }
    parser->last_byte = last;
    return 0;
}

static int check_head(struct http1_parser *parser, struct error *err)
{
    const llhttp_t *llhttp = &parser->llhttp;
    struct head *head = &parser->message->head;
    if (llhttp->http_major != 1 || llhttp->http_minor > 1)
        return error_set(err, ERROR_INVALID, "its version is not HTTP/1.1 or 1.0");
    if (parser->is_1_0 && llhttp->flags & F_TRANSFER_ENCODING)
        return error_set(err, ERROR_INVALID, "HTTP/1.0 has no Transfer-Encoding");
    if (!head->method && head->status < 100)
        return error_set(err, ERROR_INVALID, "its status is malformed");

    /* The length that goes on must be the one by which llhttp will read the body. */
    bool chunked = fields_find(&head->fields, "transfer-encoding");
    if (head_settle(head, parser->message->arena, err) < 0)
        return -1;
    int64_t length =
        llhttp->flags & F_CONTENT_LENGTH ? (int64_t)llhttp->content_length : HEAD_NO_LENGTH;
    if (head->length != length || chunked != ((llhttp->flags & F_CHUNKED) != 0))
        return error_set(err, ERROR_INVALID, "the length of its body is ambiguous");
    if (head->method && !head->authority && !parser->is_1_0)
        return error_set(err, ERROR_INVALID, "it has no Host header");
    return 0;
}

/* Runs llhttp to its next pause. */
static int feed(struct http1_parser *parser, struct queue *in, struct error *err)
{
    const char *data = queue_data(in);
    size_t size = queue_size(in);
    bool in_request_head = !parser->head_done && parser->llhttp.type == HTTP_REQUEST;
    size_t framing_before = parser->framing_bytes++;

    parser->input_size = size;
    parser->input_is_body = false;
    err->kind = ERROR_NONE;
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, data, size);
    if (result == HPE_PAUSED) {
        size = (size_t)(llhttp_get_error_pos(&parser->llhttp) - data);
        llhttp_resume(&parser->llhttp);
    } else if (result != HPE_OK) {
        return err->kind != ERROR_NONE
                   ? -1
                   : error_set(err, ERROR_INVALID, "%s", llhttp_get_error_reason(&parser->llhttp));
    }
    if (in_request_head && check_lines(parser, data, size, err) < 0)
        return -1;
    if (parser->input_is_body)
        return message_append_queue(parser->message, in, err);
    queue_consume(in, size);

    /* on_body() has zeroed it if there was any of the body. */
    if (parser->framing_bytes > 0)
        parser->framing_bytes = framing_before + size;
    if (parser->framing_bytes > MESSAGE_FIELDS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "its headers are over %lu bytes",
                         MESSAGE_FIELDS_MAX);
    return 0;
}

enum http1_event http1_parse(struct http1_parser *parser, struct queue *in, bool ended,
                             struct message *message, struct error *err)
{
    if (!message_has_room(message))
        return HTTP1_WAITING;
    parser->message = message;
    parser->err = err;
    bool had_head = parser->head_done;
    if (feed(parser, in, err) < 0)
        return HTTP1_FAILED;
    if (parser->head_done && !had_head)
        return check_head(parser, err) < 0 ? HTTP1_FAILED : HTTP1_HEAD;

    /* This ends a body that has no length. */
    if (ended && !parser->message_done)
        (void)llhttp_finish(&parser->llhttp);
    if (parser->message_done)
        return HTTP1_END;
    if (!ended)
        return HTTP1_WAITING;
    error_record(err, ERROR_INVALID, "it ends early");
    return HTTP1_FAILED;
}
