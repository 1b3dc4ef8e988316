#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "lib/http/server.h"
#include "lib/http/uri.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "tests/unit/http/peer.h"

#define HEAD(line) line " HTTP/1.1\r\nHost: a\r\n"

static const struct http_limits roomy = {64, 1024, PATIENCE_MS, 60};
static atomic_bool waiting, hung_up;
static atomic_int releases;

static void refuse(struct http_request *request, unsigned status, const char *reason)
{
    http_respond(request, status, "text/plain", reason, strlen(reason));
}

static void *begin(struct http_request *request, void *context)
{
    if (text_equal(http_path(request), "/long"))
        http_allow_long_body(request);
    return request;
}

static void receive(void *request, const void *data, size_t size)
{
    if (memchr(data, '!', size))
        refuse(request, 403, "no shouting");
}

static int produce_and_break(void *request, struct buffer *out)
{
    buffer_append_text(out, "part");
    return -1;
}

static int produce_for_ever(void *request, struct buffer *out)
{
    buffer_printf(out, "%65536s", "");
    return 1;
}

static void note_hangup(void *unused)
{
    hung_up = true;
}

static void finish(void *request)
{
    const char *path = http_path(request);
    if (text_equal(path, "/wait")) {
        http_on_hangup(request, note_hangup, NULL);
        for (waiting = true; !hung_up;)
            clock_sleep_ms(1);
    }
    if (text_equal(path, "/slow"))
        clock_sleep_ms(1500);

    const char *text = arena_printf(http_arena(request), "<%s %s %d>", path, http_query(request),
                                    http_header_has(request, "Prefer", "speed"));
    if (text_equal(path, "/broken"))
        http_respond_stream(request, "text/plain", produce_and_break);
    else if (text_equal(path, "/endless"))
        http_respond_stream(request, "text/plain", produce_for_ever);
    else
        http_respond(request, 200, "text/plain", text, strlen(text));
}

static void release(void *request)
{
    releases++;
}

static const struct http_application application = {NULL, refuse, begin, receive, finish, release};

static uint16_t start(void **state, struct http_limits limits)
{
    struct error err;
    waiting = hung_up = false;
    releases = 0;
    assert_ok(
        http_server_start("127.0.0.1:0", &limits, &application, (struct http_server **)state, &err),
        err);
    return http_server_port(*state);
}

static int stop(void **state)
{
    http_server_stop(TAKE(*state));
    return 0;
}

static void requests_share_a_connection_and_keep_their_escapes(void **state)
{
    const char *seen =
        peer_ask(start(state, roomy),
                 HEAD("GET /a%2Fb%00?x=+%00") "Prefer: a\r\nprefer: b, SPEED;q=1\r\n\r\n"        //
                 HEAD("POST http://a/c") "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n" //
                 HEAD("GET /d") "Prefer: speedy\r\nConnection: close\r\n\r\n");
    assert_has(seen, "</a%2Fb%00 x=+%00 1>");
    assert_has(seen, "</c  0>");
    assert_has(seen, "</d  0>");
}

static void ambiguous_requests_are_refused_and_end_the_connection(void **state)
{
    static const struct {
        const char *head;
        const char *status;
    } cases[] = {
        {HEAD("POST /") "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n", " 400 "},
        {HEAD("POST /") "Content-Length: 0\r\nContent-Length: 40\r\n", " 400 "},
        {HEAD("POST /") "Content-Length : 40\r\n", " 400 "},
        {HEAD("POST /") "Content-Length: -1\r\n", " 400 "},
        {HEAD("POST /") "Transfer-Encoding: gzip\r\n", " 501 "},
        {HEAD("POST /") "Transfer-Encoding: chunked \r\n", " 501 "},
        {HEAD("POST /") "Transfer-Encoding: chunked\r\nTransfer-Encoding: gzip\r\n", " 501 "},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n", " 400 "},
        {HEAD("GET /") "Host: b\r\n", " 400 "},
        {"GET / HTTP/1.1\r\n", " 400 "},
        {HEAD("GET /") "X: a\x01\r\n", " 400 "},
        {HEAD("GET /a b"), " 400 "},
        {HEAD("GET a"), " 400 "},
    };
    uint16_t port = start(state, roomy);
    char request[2048];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text_format(request, sizeof(request), "%s\r\n" HEAD("GET /hidden") "\r\n", cases[i].head);
        const char *seen = peer_ask(port, request);
        assert_has(seen, cases[i].status);
        assert_null(strstr(seen, "hidden"));
    }
    text_format(request, sizeof(request), HEAD("GET /") "X: %01024d\r\n\r\n", 0);
    assert_has(peer_ask(port, request), " 431 ");
}

static void a_refusal_does_not_wait_for_the_body(void **state)
{
    const char *seen =
        peer_ask(start(state, roomy), HEAD("PUT /long") "Content-Length: 999999999999\r\n\r\nhey!");
    assert_has(seen, "HTTP/1.1 403 ");
    assert_has(seen, "\r\n\r\nno shouting");
}

static void a_broken_stream_has_no_clean_end(void **state)
{
    uint16_t port = start(state, roomy);
    const char *seen = peer_ask(port, HEAD("GET /broken") "\r\n");
    assert_has(seen, "4\r\npart\r\n");
    assert_null(strstr(seen, "\r\n0\r\n"));

    AUTO(drop_fd) int fd = peer_connect(port);
    peer_send(fd, "GET /broken HTTP/1.0\r\n\r\n");
    char ignored[1024];
    ssize_t size;
    while ((size = read(fd, ignored, sizeof(ignored))) > 0)
        continue;
    assert_true(size < 0 && errno == ECONNRESET);
}

static void a_trickled_request_is_cut_off_but_a_long_body_is_not(void **state)
{
    uint16_t port = start(state, (struct http_limits){64, 1024, 2000, 60});
    AUTO(drop_fd) int upload = peer_connect(port);
    peer_send(upload, HEAD("PUT /long") "Content-Length: 1\r\n\r\n");

    AUTO(drop_fd) int fd = peer_connect(port);
    peer_send(fd, HEAD("GET /") "X: ");
    struct pollfd closed = {.fd = fd, .events = POLLIN};
    int trickled = 0;
    while (trickled++ < 300 && poll(&closed, 1, 100) == 0)
        (void)send(fd, "x", 1, MSG_NOSIGNAL);
    assert_true(closed.revents & POLLIN);

    AUTO(buffer_free) struct buffer seen = {0};
    peer_send(upload, "x");
    peer_read(upload, "</long", &seen);
}

static void a_stalled_reader_is_dropped_but_a_slow_handler_is_not(void **state)
{
    uint16_t port = start(state, (struct http_limits){64, 1024, PATIENCE_MS, 1});
    AUTO(drop_fd) int fd = peer_connect(port);
    peer_send(fd, HEAD("GET /endless") "\r\n");
    assert_has(peer_ask(port, HEAD("GET /slow") "Connection: close\r\n\r\n"), "</slow");
    assert_eventually(releases == 2);
}

static void connections_are_limited(void **state)
{
    uint16_t port = start(state, (struct http_limits){1, 1024, PATIENCE_MS, 60});
    AUTO(buffer_free) struct buffer first_seen = {0};
    AUTO(drop_fd) int first = peer_connect(port);
    peer_send(first, HEAD("GET /first") "\r\n");
    peer_read(first, "</first", &first_seen);
    assert_string_equal(peer_ask(port, ""), "");
}

static void a_blocked_handler_learns_of_a_hangup_or_a_stop(void **state)
{
    uint16_t port = start(state, roomy);
    int leaver = peer_connect(port);
    peer_send(leaver, HEAD("GET /wait") "\r\n");
    assert_eventually(waiting);
    assert_false(hung_up);
    drop_fd(&leaver);
    assert_eventually(releases == 1);

    waiting = hung_up = false;
    AUTO(drop_fd) int stayer = peer_connect(port);
    peer_send(stayer, HEAD("GET /wait") "\r\n");
    assert_eventually(waiting);
    stop(state);
    assert_int_equal(releases, 2);
}

static void a_bad_address_is_named(void **state)
{
    struct error err;
    struct http_server *other;
    char taken[32];
    text_format(taken, sizeof(taken), "127.0.0.1:%u", start(state, roomy));
    assert_fails(http_server_start(taken, &roomy, &application, &other, &err), err, ERROR_INTERNAL,
                 "already in use");
    const char *malformed[] = {"7070", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:http"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(http_server_start(malformed[i], &roomy, &application, &other, &err), err,
                     ERROR_INVALID, "HOST:PORT");
}

static void a_query_is_decoded_byte_for_byte(void **state)
{
    static const struct uri_parameter expected[] = {
        {"a", {"x y+&", 5}}, {"b c", {"", 0}}, {"path", {"/c++", 4}}, {"nul", {"\0=", 2}}};
    const char *query = "a=x+y%2B%26&&b+c&path=/c++&nul=%00=&";
    AUTO(arena_free) struct arena arena = {0};
    struct error err;
    struct uri_parameter found;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(uri_next_parameter(&query, &arena, &found, &err), 1);
        assert_string_equal(found.name, expected[i].name);
        assert_int_equal(found.value.size, expected[i].value.size);
        assert_memory_equal(found.value.data, expected[i].value.data, found.value.size + 1);
    }
    assert_int_equal(uri_next_parameter(&query, &arena, &found, &err), 0);

    query = "a=%2&b";
    assert_fails(uri_next_parameter(&query, &arena, &found, &err), err, ERROR_INVALID, "hex");
    query = "a%00b=1";
    assert_fails(uri_next_parameter(&query, &arena, &found, &err), err, ERROR_INVALID, "not text");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(requests_share_a_connection_and_keep_their_escapes, stop),
        cmocka_unit_test_teardown(ambiguous_requests_are_refused_and_end_the_connection, stop),
        cmocka_unit_test_teardown(a_refusal_does_not_wait_for_the_body, stop),
        cmocka_unit_test_teardown(a_broken_stream_has_no_clean_end, stop),
        cmocka_unit_test_teardown(a_trickled_request_is_cut_off_but_a_long_body_is_not, stop),
        cmocka_unit_test_teardown(a_stalled_reader_is_dropped_but_a_slow_handler_is_not, stop),
        cmocka_unit_test_teardown(connections_are_limited, stop),
        cmocka_unit_test_teardown(a_blocked_handler_learns_of_a_hangup_or_a_stop, stop),
        cmocka_unit_test_teardown(a_bad_address_is_named, stop),
        cmocka_unit_test(a_query_is_decoded_byte_for_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
