#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "services/network/gateway/http/http1_parser.h"

#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"

static void describe(const struct message *message, struct buffer *out)
{
    const struct head *head = &message->head;
    if (head->method)
        buffer_printf(out, "%s %s %s", head->method, head->authority, head->target);
    else
        buffer_printf(out, "%d", head->status);
    for (size_t i = 0; i < head->fields.count; i++)
        buffer_printf(out, " [%s=%s]", head->fields.items[i].name, head->fields.items[i].value);
    size_t size;
    const char *body = message_peek(message, &size);
    buffer_printf(out, " <%.*s>", (int)size, body);
    for (size_t i = 0; i < message->trailers.count; i++)
        buffer_printf(out, " [%s]", message->trailers.items[i].name);
}

/* Describes the first message in `text`, which arrives in pieces, or says "refused". */
static void parse(const char *text, size_t piece, struct buffer *out)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(http1_parser_free) struct http1_parser parser = {0};
    AUTO(queue_clear) struct queue in = {0};
    AUTO(message_discard) struct message message = {.arena = &arena};
    if (strncmp(text, "HTTP", 4) == 0)
        http1_parser_expect_response(&parser, false);
    else
        http1_parser_expect_request(&parser);

    struct error err;
    enum http1_event event;
    while ((event = http1_parse(&parser, &in, !*text, &message, &err)) != HTTP1_END) {
        if (event == HTTP1_FAILED) {
            buffer_append_text(out, "refused");
            return;
        }
        if (event == HTTP1_HEAD)
            assert_ok(message_publish(&message, &err), err);
        size_t size = strnlen(text, piece);
        assert_true(queue_append(&in, text, size));
        text += size;
    }
    message_end(&message);
    describe(&message, out);
}

static void expect(const char *text, const char *expected)
{
    for (size_t piece = 1; piece < 2 * strlen(text); piece += piece / 4 + 1) {
        AUTO(buffer_free) struct buffer found = {0};
        parse(text, piece, &found);
        if (strcmp(found.data, expected) != 0)
            fail_msg("in pieces of %zu, \"%.200s\" gives \"%.200s\"", piece, text, found.data);
    }
}

static void framing_is_taken_out_of_a_request(void **state)
{
    expect(POST "Content-Length: 2\r\nX:  a b \t\r\nEmpty:\r\n\r\nhiGET",
           "POST a.test / [X=a b] [Empty=] <hi>");
    expect(POST "Transfer-Encoding: Chunked\r\n\r\n1;x=y\r\nh\r\n1\r\ni\r\n0\r\nT: 1\r\n\r\n",
           "POST a.test / <hi> [T]");
    expect(POST
           "Connection: x, Host\r\nX: 1\r\nY: 2\r\nKeep-Alive: 1\r\nTE: gzip, trailers\r\n\r\n",
           "POST a.test / [Y=2] [te=trailers] <>");
    expect("GET http://a.test?q HTTP/1.1\r\nHost: A.test\r\n\r\n", "GET a.test /?q <>");
    expect("OPTIONS * HTTP/1.1\r\nHost: a.test\r\n\r\n", "OPTIONS a.test * <>");
}

static void ambiguous_requests_are_refused(void **state)
{
    static const char *const requests[] = {
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx",
        POST "Content-Length: 1, 1\r\n\r\nx",
        POST "Content-Length: +1\r\n\r\nx",
        POST "Content-Length:\r\n\r\n",
        POST "Content-Length: 9223372036854775808\r\n\r\n",
        POST "Content-Length: 5\r\n\r\nx",
        POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: identity\r\n\r\n",
        POST "Transfer-Encoding:\r\n\r\n",
        POST "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\n\r\n1\nx\r\n0\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\n\r\n1\r\nxy\r\n0\r\n\r\n",
        POST ": x\r\n\r\n",
        POST "X: a\r\n\tb\r\n\r\n",
        POST "X:\n\r\n",
        POST "X: a\rb\r\n\r\n",
        POST "X: \x01\r\n\r\n",
        POST "Host: a.test\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "GET / HTTP/1.1\nHost: a.test\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/2.0\r\nHost: a.test\r\n\r\n",
        "GET /\r\n\r\n",
        "GET * HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET ftp://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        expect(requests[i], "refused");
}

static void headers_and_chunk_extensions_are_bounded(void **state)
{
    static const char *const forms[] = {
        POST "X: %0*d\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\n\r\n1;%0*d",
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO(buffer_free) struct buffer request = {0}, found = {0};
        buffer_printf(&request, forms[i], (int)(2 * MESSAGE_FIELDS_MAX), 0);
        buffer_append_text(&request, "\r\nx\r\n0\r\n\r\n");
        parse(request.data, 4096, &found);
        assert_string_equal(found.data, "refused");
    }
}

static void a_response_ends_where_its_framing_says(void **state)
{
    expect("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nAlt-Svc: h3\r\n\r\nhi!", "200 <hi>");
    expect("HTTP/1.0 200\r\n\r\nall", "200 <all>");
    expect("HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\nhi", "304 <>");
    expect("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi", "refused");
    expect("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n", "refused");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(framing_is_taken_out_of_a_request),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(headers_and_chunk_extensions_are_bounded),
        cmocka_unit_test(a_response_ends_where_its_framing_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
