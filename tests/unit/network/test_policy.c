#include "tests/unit/unit.h"

#include <fnmatch.h>

#include "lib/policy/policy.h"
#include "lib/sys/cleanup.h"
#include "tests/unit/network/policies.h"

struct example {
    enum policy_access expected;
    const char *rules, *host;
    uint16_t port;
    const char *method, *target, *ceiling;
};

static struct policy_verdict judge(const struct example *example, struct arena *arena)
{
    Berth__V1__Policy *ceiling = policy_from_text(arena, example->ceiling ? example->ceiling : "");
    const struct policy *policy;
    struct error err;
    assert_ok(
        policy_compile(policy_from_text(arena, example->rules), &ceiling, 1, arena, &policy, &err),
        err);
    struct address address;
    struct path path;
    path_read(example->target ? example->target : "", &path);
    bool by_name = !address_parse(example->host, &address);
    return policy_judge(policy, &(struct policy_query){
                                    .by_name = by_name,
                                    .name = by_name ? example->host : NULL,
                                    .address = by_name ? NULL : &address,
                                    .port = example->port,
                                    .method = example->method,
                                    .path = &path,
                                    .tls = example->port != 80,
                                });
}

static void check(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        AUTO(arena_free) struct arena arena = {0};
        enum policy_access access = judge(example, &arena).access;
        if (access != example->expected)
            fail_msg("\"%s\" gives %d for %s:%u %s, not %d", example->rules, access, example->host,
                     example->port, example->target ? example->target : "", example->expected);
    }
}

#define YES POLICY_ALLOWED
#define NO POLICY_DENIED
#define PARTLY POLICY_PARTLY
#define UNCLEAR POLICY_AMBIGUOUS
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

static void hosts_and_ports(void **state)
{
    static const struct example examples[] = {
        {NO, "", "a.test", 443},
        {YES, "A.TEST.", "a.test", 443},
        {YES, "a.test", "a.test", 80},
        {NO, "a.test", "a.test", 22},
        {NO, "a.test", "xa.test", 443},
        {NO, "a.test", "x.a.test", 443},
        {NO, "a.test", "203.0.113.1", 443},
        {YES, "*.a.test", "x.y.a.test", 443},
        {NO, "*.a.test", "a.test", 443},
        {NO, "*.a.test", "xa.test", 443},
        {YES, "a.test:22", "a.test", 22},
        {NO, "a.test:22", "a.test", 443},
        {YES, "a.test:10-20", "a.test", 20},
        {NO, "a.test:10-20", "a.test", 21},
        {YES, "a.test:*", "a.test", 65535},
        {YES, "*", "a.test", 22},
        {YES, "*", "203.0.113.1", 22},
        {NO, "*:443", "a.test", 22},
        {YES, "10.1.0.0/16:5432", "10.1.9.9", 5432},
        {NO, "10.1.0.0/16:5432", "10.1.9.9", 5433},
        {NO, "0.0.0.0/0", "a.test", 443},
        {YES, "[2001:db8::/32]:22", "2001:db8::1", 22},
        {NO, "*;!a.test", "a.test", 22},
        {NO, "a.test;!*.test", "a.test", 443},
        {NO, "*;!203.0.113.0/24", "64:ff9b::203.0.113.1", 22},
        /* A lookup has no port. */
        {PARTLY, "a.test:22", "a.test", 0},
        {PARTLY, "*;!a.test:22", "a.test", 0},
        {NO, "*;!a.test", "a.test", 0},
    };
    check(examples, COUNT_OF(examples));
}

static void methods_and_paths(void **state)
{
    const char *get = "GET,HEAD https://a.test/v1/*", *admin = "a.test;!https://a.test/admin/*";
    const struct example examples[] = {
        {PARTLY, get, "a.test", 443},
        {NO, get, "a.test", 80},
        {YES, get, "a.test", 443, "HEAD", "/v1/x?y=/../"},
        {YES, get, "a.test", 443, "GET", "/%761/@scope%2fname"},
        {NO, get, "a.test", 443, "POST", "/v1/x"},
        {NO, get, "a.test", 443, "GE", "/v1/x"},
        {NO, get, "a.test", 443, "GET", "/v1"},
        {NO, get, "a.test", 443, "GET", "/V1/x"},
        {NO, get, "a.test", 443, "GET", "/v1%2fx"},
        {NO, get, "a.test", 443, "GET", "/v2?/v1/"},
        {YES, get, "a.test", 443, "GET", "/v1/..x/.y"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/../x"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/%2e%2E"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/%252e%252e/x"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/x%2f..%2f..%2fy"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/..;a/x"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/x\\..\\..\\y"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/%00"},
        {UNCLEAR, get, "a.test", 443, "GET", "/v1/%u002e"},
        {YES, "a.test", "a.test", 443, "GET", "/../x"},
        {YES, admin, "a.test", 443, "GET", "/user"},
        {NO, admin, "a.test", 443, "GET", "//%41dmin;x%2Fy"},
        {UNCLEAR, admin, "a.test", 443, "GET", "/x/../admin/y"},
        {NO, "a.test;!DELETE a.test", "a.test", 443, "delete", "/"},
        {NO, "http://a.test:8080", "a.test", 8080, "GET", "/"},
    };
    check(examples, COUNT_OF(examples));
}

static void an_https_url_that_denies_covers_both_schemes(void **state)
{
    static const struct example examples[] = {
        {NO, "a.test;!https://a.test/admin/*", "a.test", 80, "GET", "/admin/x"},
        {YES, "a.test;!https://a.test/admin/*", "a.test", 80, "GET", "/x"},
        {YES, "a.test;!http://a.test/admin/*", "a.test", 443, "GET", "/admin/x"},
        {YES, "a.test;!POST http://a.test", "a.test", 443, "POST", "/"},
        {NO, "a.test;!https://a.test/*", "a.test", 80, "GET", "/"},
        {NO, "a.test;!https://a.test", "a.test", 80, "GET", "/"},
        {NO, "a.test", "a.test", 80, "GET", "/admin/x", "!https://a.test/admin/*"},
        {PARTLY, "passthrough a.test;!https://a.test/admin/*", "a.test", 443},
        {YES, "a.test;!https://a.test:443/admin/*", "a.test", 80, "GET", "/admin/x"},
        {YES, "a.test:22;!https://a.test/admin/*", "a.test", 22},
        {NO, "*;!https://a.test:*/admin/*", "a.test", 8443, "GET", "/admin/x"},
        {NO, "a.test;!http://*", "a.test", 80, "GET", "/"},
        {YES, "a.test;!http://*", "a.test", 443, "GET", "/"},
    };
    check(examples, COUNT_OF(examples));
}

static void every_ceiling_applies(void **state)
{
    static const struct example examples[] = {
        {YES, "*", "a.test", 443, .ceiling = "a.test"},
        {NO, "*", "b.test", 443, .ceiling = "a.test"},
        {NO, "*", "203.0.113.1", 443, .ceiling = "a.test"},
        {NO, "", "a.test", 443, .ceiling = "a.test"},
        {YES, "*", "b.test", 443, .ceiling = "!a.test"},
        {NO, "a.test", "a.test", 443, .ceiling = "!a.test"},
        {PARTLY, "a.test", "a.test", 443, .ceiling = "GET a.test"},
    };
    check(examples, COUNT_OF(examples));

    AUTO(arena_free) struct arena arena = {0};
    assert_true(judge(&examples[1], &arena).by_ceiling);
    assert_false(judge(&examples[3], &arena).by_ceiling);
    assert_string_equal(judge(&examples[5], &arena).rule, "a.test");
}

static bool passes_through(const char *rules, const char *ceiling)
{
    AUTO(arena_free) struct arena arena = {0};
    return judge(&(struct example){YES, rules, "a.test", 443, .ceiling = ceiling}, &arena)
        .passthrough;
}

static void passthrough_hides_nothing_from_another_rule(void **state)
{
    assert_false(passes_through("a.test", ""));
    assert_true(passes_through("*;passthrough a.test", ""));
    assert_false(passes_through("passthrough a.test;!POST a.test", ""));
    assert_true(passes_through("passthrough a.test", "*"));
    assert_true(passes_through("passthrough a.test", "passthrough *.test"));
    assert_false(passes_through("passthrough a.test", "a.test"));
    assert_false(passes_through("a.test", "passthrough a.test"));
}

static void a_malformed_rule_is_named_with_its_fault(void **state)
{
    static const char *const cases[][2] = {
        {" ", "empty"},
        {"a.test:0", "port"},
        {"a.test:65536", "port"},
        {"a.test:", "port"},
        {"a.test:9-1", "backwards"},
        {":80", "no host"},
        {"a.*.test", "wildcard"},
        {"*a.test", "wildcard"},
        {"a..test", "not a host name"},
        {"a.test/x", "needs a scheme"},
        {"[a.test]", "brackets"},
        {"10.0.0.1/8", "starts at 10.0.0.0"},
        {"10.0.0.0/33", "prefix length"},
        {"10.0.0.256", "not an address"},
        {"ftp://a.test", "scheme"},
        {"get a.test", "methods"},
        {"GET, a.test", "methods"},
        {"GET a.test b.test", "two words"},
        {"https://a.test/x?y", "query"},
        {"https://a.test/../x", "dot segment"},
        {"https://u@a.test", "not a host name"},
        {"https://10.0.0.1/x", "needs a name"},
        {"a.test\n", "control character"},
        {"\xc3\xa9.test", "xn--"},
        {"passthrough https://a.test/x", "cannot see a path"},
        {"!passthrough a.test", "only an allow rule"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(arena_free) struct arena arena = {0};
        struct error err;
        assert_fails(policy_check(policy_from_text(&arena, cases[i][0]), &err), err, ERROR_INVALID,
                     cases[i][1]);
        assert_non_null(strstr(err.message, cases[i][0] + (cases[i][0][0] == '!')));
    }
}

static void the_number_of_rules_is_limited(void **state)
{
    char *rules[POLICY_RULES_MAX];
    for (size_t i = 0; i < POLICY_RULES_MAX; i++)
        rules[i] = "a.test";
    Berth__V1__Policy policy = BERTH__V1__POLICY__INIT;
    policy.allow = policy.deny = rules;
    policy.n_allow = POLICY_RULES_MAX;
    struct error err;
    assert_ok(policy_check(&policy, &err), err);
    policy.n_deny = 1;
    assert_fails(policy_check(&policy, &err), err, ERROR_INVALID, "1024");
}

/* Writes the `number`th of all the strings over `letters`. */
static void spell(unsigned number, const char *letters, char *out)
{
    for (; number > 0; number = (number - 1) / strlen(letters))
        *out++ = letters[(number - 1) % strlen(letters)];
    *out = '\0';
}

static void patterns_agree_with_fnmatch(void **state)
{
    char pattern[16], text[16];
    for (unsigned p = 0; p < 1093; p++) {
        spell(p, "a/*", pattern);
        for (unsigned t = 0; t < 127; t++) {
            spell(t, "a/", text);
            if (path_matches(pattern, text) != (fnmatch(pattern, text, 0) == 0))
                fail_msg("\"%s\" against \"%s\"", pattern, text);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_and_ports),
        cmocka_unit_test(methods_and_paths),
        cmocka_unit_test(an_https_url_that_denies_covers_both_schemes),
        cmocka_unit_test(every_ceiling_applies),
        cmocka_unit_test(passthrough_hides_nothing_from_another_rule),
        cmocka_unit_test(a_malformed_rule_is_named_with_its_fault),
        cmocka_unit_test(the_number_of_rules_is_limited),
        cmocka_unit_test(patterns_agree_with_fnmatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
