/* A guest's HTTP answers, each fed whole and then a byte at a time. */

#include "lib/sys/cleanup.h"
#include "services/api/port/answer.h"
#include "tests/unit/unit.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"
#define SWITCH "HTTP/1.1 101 X\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"

static const size_t steps[] = {SIZE_MAX, 1};

static int read_all(struct answer *answer, const char *text, size_t step, struct error *err)
{
    for (size_t left = strlen(text), size; left > 0; text += size, left -= size) {
        size = left < step ? left : step;
        if (answer_feed(answer, text, size, err) < 0)
            return -1;
    }
    return answer_end(answer, err);
}

static void a_body_ends_where_its_framing_says(void **state)
{
    static const struct {
        const char *text;
        unsigned status;
        const char *body;
        bool to_head;
    } cases[] = {
        {OK "Content-Length: 2\r\n\r\nhi" OK "Content-Length: 1\r\n\r\n!", 200, "hi", false},
        {CHUNKED "1;x=y\r\nh\r\n1\r\ni\r\n0\r\nLate: 1\r\n\r\nmore", 200, "hi", false},
        {"HTTP/1.0 404 No\r\n\r\nto the end", 404, "to the end", false},
        {"HTTP/1.1 100 Continue\r\nA: 1\r\n\r\n" OK "\r\nhi", 200, "hi", false},
        {OK "Content-Length: 2\r\n\r\nhi", 200, "", true},
        {"HTTP/1.1 304 Same\r\nContent-Length: 2\r\n\r\nhi", 304, "", false},
        {SWITCH "frames", 101, "frames", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * COUNT_OF(steps); i++) {
        size_t n = i / COUNT_OF(steps);
        AUTO(answer_free) struct answer answer = {.to_head = cases[n].to_head, .to_upgrade = true};
        struct error err;
        assert_ok(read_all(&answer, cases[n].text, steps[i % COUNT_OF(steps)], &err), err);
        assert_int_equal(answer.status, cases[n].status);
        assert_string_equal(answer.body.size ? answer.body.data : "", cases[n].body);
    }
}

static void headers_are_whole_and_on_one_line(void **state)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        AUTO(answer_free) struct answer answer = {0};
        struct error err;
        assert_ok(read_all(&answer, OK "Empty:\r\nTabs: a\tb \r\n\r\n", steps[i], &err), err);
        assert_int_equal(answer.header_count, 2);
        assert_string_equal(answer.headers[0].value, "");
        assert_string_equal(answer.headers[1].name, "Tabs");
        assert_string_equal(answer.headers[1].value, "a b");
    }
}

static void assert_refused(const char *text, const char *complaint)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        AUTO(answer_free) struct answer answer = {0};
        struct error err;
        assert_fails(read_all(&answer, text, steps[i], &err), err, ERROR_INVALID, complaint);
    }
}

static void what_could_be_read_in_two_ways_is_refused(void **state)
{
    assert_refused(OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi", "not HTTP");
    assert_refused(OK "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "HTTP");
    assert_refused(OK "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "not HTTP");
    assert_refused(OK "A : 1\r\n\r\n", "not HTTP");
    assert_refused(OK ": 1\r\n\r\n", "not HTTP");
    assert_refused(OK "A: 1\rSet-Cookie: 2\r\n\r\n", "not HTTP");
    assert_refused(CHUNKED "1\r\nhi\r\n0\r\n\r\n", "not HTTP");
    assert_refused("HTTP/1.1 999 X\r\n\r\n", "status 999");
    assert_refused(SWITCH, "status 101");
    assert_refused(OK "Content-Length: 3\r\n\r\nhi", "in the middle");
    assert_refused("", "no answer");
}

static void heads_are_bounded(void **state)
{
    AUTO(buffer_free) struct buffer many = {0};
    AUTO(buffer_free) struct buffer interim = {0};
    buffer_append_text(&many, OK);
    for (size_t i = 0; i <= ANSWER_HEADERS_MAX; i++)
        buffer_append_text(&many, "A: 1\r\n");
    buffer_append_text(&many, "\r\n");
    while (interim.size <= ANSWER_HEAD_MAX)
        buffer_append_text(&interim, "HTTP/1.1 102 Wait\r\n\r\n");
    assert_refused(many.data, "not HTTP");
    assert_refused(interim.data, "over 32 KiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_body_ends_where_its_framing_says),
        cmocka_unit_test(headers_are_whole_and_on_one_line),
        cmocka_unit_test(what_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(heads_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
