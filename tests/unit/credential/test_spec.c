#include "tests/unit/unit.h"

#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "services/credential/rate.h"
#include "services/credential/secret/spec.h"
#include "services/credential/timestamp.h"

/* Checks a good request with the members of `changes`, in which ' stands for ". */
static int describe(const char *changes, struct arena *arena, Berth__V1__Secret *out,
                    struct error *err)
{
    char *text = arena_printf(arena, "{%s}", changes);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_auto_t *fields = protojson_parse(text, strlen(text), err);
    json_auto_t *usual = json_pack("{ss ss s[s] ss}", "name", "token", "value", "hunter2", "hosts",
                                   "a.test", "header", "X-Key: {}");
    assert_int_equal(json_object_update_missing(fields, usual), 0);

    Berth__V1__SetSecretRequest request = BERTH__V1__SET_SECRET_REQUEST__INIT;
    assert_ok(protojson_decode(fields, PROTOJSON_REFUSE_UNKNOWN, &request.base, arena, err), *err);
    berth__v1__secret__init(out);
    return spec_check_value(&request, err) < 0 ? -1 : spec_describe(&request, arena, out, err);
}

static void names_the_fault_and_never_the_value(void **state)
{
    static const char *const cases[][2] = {
        {"'name': ''", "name"},
        {"'name': 'a,b'", "name"},
        {"'name': '-a'", "name"},
        {"'value': ''", "empty"},
        {"'value': 'hunter2\\r\\nX-Other: 1'", "control character"},
        {"'value': {'base64': 'YQBi'}", "control character"},
        {"'hosts': []", "at least one host"},
        {"'hosts': ['*']", "bound to a name"},
        {"'hosts': ['192.0.2.1']", "bound to a name"},
        {"'hosts': ['https://a.test']", "bare name"},
        {"'hosts': ['GET a.test']", "bare name"},
        {"'hosts': ['a.test:0']", "port"},
        {"'hosts': ['a.*.test']", "wildcard"},
        {"'methods': ['get']", "method"},
        {"'methods': ['GET,TRACE']", "method"},
        {"'methods': ['TRACE']", "TRACE"},
        {"'paths': ['v1']", "start with /"},
        {"'paths': ['/a/../b']", "dot segment"},
        {"'paths': ['/a?b']", "query"},
        {"'header': ''", "exactly one of"},
        {"'query': 'key'", "exactly one of"},
        {"'header': 'X-Key hunter2 {}'", "colon"},
        {"'header': 'X-Key: hunter2'", "exactly one {}"},
        {"'header': 'X-Key: {} {}'", "exactly one {}"},
        {"'header': 'X-Key: {}\\r\\nHost: b.test'", "control character"},
        {"'header': 'HOST: {}'", "gateway's own"},
        {"'header': '', 'basic': 'git:hunter2'", "exactly one {}"},
        {"'header': '', 'basic': '{}'", "pair"},
        {"'header': '', 'query': 'a&b'", "query"},
        {"'env': 'A=B'", "env"},
        {"'env': '1A'", "env"},
        {"'rate': 'fast'", "rate"},
        {"'expires_at': 'tomorrow'", "expires_at"},
        {"'expires_at': '2001-01-01T00:00:00Z'", "has passed"},
        {"'expires_at': '2199-01-01T00:00:00Z', 'expires_in_ms': 1", "not both"},
        {"'expires_in_ms': 9000000000000000000", "years"},
    };
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Secret secret;
    assert_ok(describe("", &arena, &secret, &err), err);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(describe(cases[i][0], &arena, &secret, &err), err, ERROR_INVALID, cases[i][1]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

static void takes_a_value_up_to_the_limit(void **state)
{
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Secret secret;
    const char *longest = arena_printf(&arena, "'value': '%0*d'", SPEC_VALUE_MAX, 0);
    const char *too_long = arena_printf(&arena, "'value': '%0*d'", SPEC_VALUE_MAX + 1, 0);
    assert_ok(describe(longest, &arena, &secret, &err), err);
    assert_fails(describe(too_long, &arena, &secret, &err), err, ERROR_INVALID, "longer than");
}

static void renders_each_form(void **state)
{
    static const char *const cases[][3] = {
        {"'header': 'X-Key:{}'", "X-Key", "{} %s"},
        {"'header': 'Cookie:  a={}; b=:'", "Cookie", "a={} %s; b=:"},
        {"'header': '', 'basic': 'git'", "Authorization", "Basic Z2l0Ont9ICVz"},
        {"'header': '', 'basic': '{}:'", "Authorization", "Basic e30gJXM6"},
        {"'header': '', 'query': 'key'", "key", "%7B%7D%20%25s"},
    };
    const ProtobufCBinaryData value = {5, (uint8_t *)"{} %s"};
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Berth__V1__Secret secret;
        Berth__V1__Injection injection = BERTH__V1__INJECTION__INIT;
        assert_ok(describe(cases[i][0], &arena, &secret, &err), err);
        assert_ok(spec_render(&secret, value, &arena, &injection, &err), err);
        assert_string_equal(injection.name, cases[i][1]);
        assert_string_equal(injection.value.data, cases[i][2]);
    }
}

static void reads_rates(void **state)
{
    static const struct {
        const char *text;
        struct rate rate;
    } good[] = {
        {"10/s", {10, 1000}},         {"1/min", {1, 60000}}, {"7/h", {7, 3600000}},
        {"5000/d", {5000, 86400000}}, {"5/10s", {5, 10000}},
    };
    const char *const bad[] = {"",    "10",   "/s",   "10/",   "0/s",         "-1/s",
                               "1/y", "1/2d", "1/0s", "1.5/s", "1000000001/s"};
    struct error err;
    struct rate rate;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_ok(rate_parse(good[i].text, &rate, &err), err);
        assert_memory_equal(&rate, &good[i].rate, sizeof(rate));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(rate_parse(bad[i], &rate, &err), err, ERROR_INVALID, "10/s");
}

static void normalises_times(void **state)
{
    static const char *const good[][2] = {
        {"2030-01-31T12:00:00Z", "2030-01-31T12:00:00.000Z"},
        {"2030-01-01T00:30:00.25+01:00", "2029-12-31T23:30:00.250Z"},
        {"2028-02-29T00:00:00.123456789012-05:30", "2028-02-29T05:30:00.123Z"},
    };
    const char *const bad[] = {
        "",
        "now",
        "2030-01-31",
        "2030-01-31T12:00:00",
        "2030-02-30T00:00:00Z",
        "2030-01-31T12:00:00Z!",
        "9999-01-01T00:00:00Z",
        "1970-01-01T00:00:00+01:00",
    };
    struct error err;
    char time[CLOCK_TEXT_SIZE];
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_ok(timestamp_normalise(good[i][0], "when", time, &err), err);
        assert_string_equal(time, good[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(timestamp_normalise(bad[i], "when", time, &err), err, ERROR_INVALID, "when");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_fault_and_never_the_value),
        cmocka_unit_test(takes_a_value_up_to_the_limit),
        cmocka_unit_test(renders_each_form),
        cmocka_unit_test(reads_rates),
        cmocka_unit_test(normalises_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
