#include "berth/v1/api.pb-c.h"
#include "berth/v1/file.pb-c.h"
#include "cli/client/route.h"
#include "cli/client/settings.h"
#include "cli/client/sse.h"
#include "cli/copy/place.h"
#include "lib/sys/cleanup.h"
#include "tests/unit/unit.h"

static struct error err;

static void urls_are_split(void **state)
{
    static const struct {
        const char *url, *host, *port, *prefix;
        bool loopback;
    } cases[] = {
        {"http://127.0.0.1:7070\r\n", "127.0.0.1", "7070", "", true},
        {"localhost:81/", "localhost", "81", "", true},
        {"HTTPS://[::1]/a/b//", "::1", "443", "/a/b", true},
        {"http://127.example.test", "127.example.test", "80", "", false},
    };
    struct endpoint endpoint;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(endpoint_parse(cases[i].url, &endpoint, &err), err);
        assert_string_equal(endpoint.host, cases[i].host);
        assert_string_equal(endpoint.port, cases[i].port);
        assert_string_equal(endpoint.prefix, cases[i].prefix);
        assert_int_equal(endpoint_is_loopback(&endpoint), cases[i].loopback);
    }
    static const char *const bad[] = {"",        "http://", "ftp://a", "a:0",      "a:65536",
                                      "[::1:80", "u@a",     "a/?x",    "a\r\nX: y"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(endpoint_parse(bad[i], &endpoint, &err), err, ERROR_INVALID, "is not a URL");
}

static int write_target(const char *route, const ProtobufCMessage *request, struct buffer *out)
{
    json_auto_t *fields = route_fields(request);
    buffer_free(out);
    int result = route_write_path(route, "/p", fields, out, &err);
    route_write_query(fields, out);
    return result;
}

static void requests_become_escaped_urls(void **state)
{
    AUTO(buffer_free) struct buffer out = {0};
    Berth__V1__ReadFileRequest read = BERTH__V1__READ_FILE_REQUEST__INIT;
    assert_fails(write_target("GET /s/{sandbox_id}", &read.base, &out), err, ERROR_INVALID,
                 "sandbox_id cannot be empty");
    read.sandbox_id = "../a:b\r\n";
    read.path = place_bytes("/a b+&\xff");
    read.archive = true;
    assert_ok(write_target("GET /s/{sandbox_id}/f", &read.base, &out), err);
    assert_string_equal(out.data,
                        "GET /p/v1/s/..%2Fa%3Ab%0D%0A/f?path=%2Fa%20b%2B%26%FF&archive=true");

    Berth__V1__ListSandboxesRequest list = BERTH__V1__LIST_SANDBOXES_REQUEST__INIT;
    list.label = (char *[]){"a=1", "b=2"};
    list.n_label = 2;
    assert_ok(write_target("GET /s", &list.base, &out), err);
    assert_string_equal(out.data, "GET /p/v1/s?label=a%3D1&label=b%3D2");
}

static void events_survive_any_split(void **state)
{
    const char *stream = ": heartbeat\n\nid: 1\r\nevent: stdout\r\ndata: a\r\ndata:  b\r\n\r\n"
                         "event: empty\n\nretry: 5\ndata:c\n\ndata: unfinished\n";
    for (size_t step = 1; step <= strlen(stream); step++) {
        AUTO(sse_parser_free) struct sse_parser parser = {0};
        AUTO(buffer_free) struct buffer seen = {0};
        for (size_t at = 0; at < strlen(stream); at += step) {
            buffer_append(&parser.input, stream + at, strnlen(stream + at, step));
            while (sse_next(&parser, &err) > 0)
                buffer_printf(&seen, "[%s|%s|%s]", parser.id.data, parser.name.data,
                              parser.data.data);
        }
        assert_string_equal(seen.data, "[1|stdout|a\n b][||c]");
    }
}

static void an_endless_event_is_refused(void **state)
{
    AUTO(sse_parser_free) struct sse_parser parser = {0};
    size_t size = 17 << 20;
    memset(buffer_extend(&parser.input, size), 'a', size);
    assert_fails(sse_next(&parser, &err), err, ERROR_INTERNAL, "16 MiB");
}

static void places_are_told_apart(void **state)
{
    char remote[] = "abc:/a:b";
    assert_string_equal(place_split(remote), "/a:b");
    assert_string_equal(remote, "abc");
    assert_string_equal(place_split((char[]){"abc:"}), ".");
    assert_null(place_split((char[]){"./a:b"}));
    assert_null(place_split((char[]){":a"}));

    char name[PATH_MAX];
    assert_true(place_last_name("/a/b//", name));
    assert_string_equal(name, "b");
    assert_false(place_last_name("/", name));
    assert_false(place_last_name("a/.", name));
    assert_false(place_last_name("a/../", name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_split),           cmocka_unit_test(requests_become_escaped_urls),
        cmocka_unit_test(events_survive_any_split), cmocka_unit_test(an_endless_event_is_refused),
        cmocka_unit_test(places_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
