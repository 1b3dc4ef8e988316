#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/judge.h"
#include "tests/unit/network/policies.h"

#define SHARED "203.0.113.10"
#define NODE "203.0.113.1"

static struct arena arena;

static const struct rules *rules_of(const char *policy)
{
    static char *opened[] = {"10.98.0.0/16"}, *own[] = {NODE};
    Berth__V1__GatewayConfig *config =
        arena_message(&arena, &berth__v1__gateway_config__descriptor);
    config->policy = policy_from_text(&arena, policy);
    config->grants = arena_alloc(&arena, 1, sizeof(*config->grants));
    config->grants[config->n_grants++] = policy_from_text(&arena, "https://secret.test:*");
    config->node_addresses = own;
    config->n_node_addresses = 1;
    config->settings = arena_message(&arena, &berth__v1__egress_settings__descriptor);
    config->settings->opened_ranges = opened;
    config->settings->n_opened_ranges = 1;
    const struct rules *rules;
    struct error err;
    assert_ok(rules_compile(config, &arena, &rules, &err), err);
    return rules;
}

static struct route route_to(const char *name, const char *address, uint16_t port)
{
    struct route route = {.port = port, .by_name = *name};
    TEXT_COPY(route.name, name);
    assert_true(address_parse(address, &route.address));
    return route;
}

/* A connection to port 22 of an address that the guest was given for these names. */
static enum handling raw(const char *policy, const char *given, const char *also_given)
{
    struct route route = route_to("", SHARED, 22);
    struct book *book = book_new();
    if (given)
        book_add(book, given, &route.address);
    if (also_given)
        book_add(book, also_given, &route.address);
    enum handling handling = judge_connection(rules_of(policy), book, &route).handling;
    book_free(book);
    return handling;
}

static void a_raw_port_needs_an_address_that_was_given(void **state)
{
    assert_int_equal(raw("a.test:22", NULL, NULL), HANDLING_REFUSE);
    assert_int_equal(raw("a.test:22", "a.test", NULL), HANDLING_TUNNEL);
    assert_int_equal(raw("a.test:22;b.test", "b.test", NULL), HANDLING_REFUSE);
    assert_int_equal(raw("a.test:22;b.test", "a.test", "b.test"), HANDLING_TUNNEL);
    assert_int_equal(raw(SHARED ":22;b.test", "b.test", NULL), HANDLING_TUNNEL);
    assert_int_equal(raw("*", NULL, NULL), HANDLING_TUNNEL);
    assert_int_equal(raw("*;!b.test:22", "a.test", "b.test"), HANDLING_REFUSE);
    assert_int_equal(raw("*;!b.test:22", "b.test", "a.test"), HANDLING_REFUSE);
    assert_int_equal(raw("*;!POST b.test:22", "a.test", "b.test"), HANDLING_INSPECT);
    assert_int_equal(raw("*", "secret.test", NULL), HANDLING_INSPECT);
    assert_int_equal(raw("https://a.test:22", NULL, NULL), HANDLING_INSPECT);
}

static void a_port_that_a_rule_on_requests_names_is_always_read(void **state)
{
    assert_int_equal(raw("*;!POST b.test:22", NULL, NULL), HANDLING_INSPECT);
    assert_int_equal(raw("*;!POST b.test:22", "a.test", NULL), HANDLING_INSPECT);
    assert_int_equal(raw("*;!POST b.test:23", NULL, NULL), HANDLING_TUNNEL);
    assert_int_equal(raw("*;!POST b.test", NULL, NULL), HANDLING_TUNNEL);
}

static enum handling hello(const char *policy, const char *name)
{
    struct route route = route_to(name, SHARED, 443);
    return judge_hello(rules_of(policy), &route).handling;
}

static void tls_is_judged_by_its_name(void **state)
{
    assert_int_equal(hello("a.test", "a.test"), HANDLING_INSPECT);
    assert_int_equal(hello("a.test", "b.test"), HANDLING_REFUSE);
    assert_int_equal(hello("a.test", ""), HANDLING_REFUSE);
    assert_int_equal(hello("*", "a.test"), HANDLING_INSPECT);
    assert_int_equal(hello("*", ""), HANDLING_REFUSE);
    assert_int_equal(hello(SHARED, ""), HANDLING_TUNNEL);
    assert_int_equal(hello(SHARED, "b.test"), HANDLING_TUNNEL);
    assert_int_equal(hello(SHARED ";!b.test", "b.test"), HANDLING_REFUSE);
    assert_int_equal(hello("passthrough *", "a.test"), HANDLING_TUNNEL);
    assert_int_equal(hello("passthrough *", "secret.test"), HANDLING_INSPECT);
}

static bool may_dial(const char *policy, const char *address)
{
    struct route route = route_to("a.test", address, 443);
    struct error err;
    return judge_address(rules_of(policy), &route, &route.address, &err) == 0;
}

static void each_address_is_judged_before_it_is_dialled(void **state)
{
    assert_true(may_dial("a.test", SHARED));
    assert_true(may_dial("a.test", "10.98.0.1"));
    assert_false(may_dial("a.test;10.0.0.0/8;*", "10.99.0.1"));
    assert_false(may_dial("*", NODE));
    assert_false(may_dial("*", "64:ff9b::" NODE));
    assert_false(may_dial("a.test;!203.0.113.0/24", SHARED));
    assert_false(may_dial("a.test;!POST 203.0.113.0/24", SHARED));
    assert_true(may_dial("a.test;!POST 203.0.113.0/24:80", SHARED));
    assert_false(may_dial("b.test", SHARED));
}

static void the_book_forgets_the_least_lately_given(void **state)
{
    struct book *book = book_new();
    struct address kept = route_to("", SHARED, 0).address, lost = route_to("", NODE, 0).address;
    book_add(book, "kept.test", &kept);
    book_add(book, "lost.test", &lost);
    book_add(book, "kept.test", &kept);
    for (uint32_t i = 0; i < BOOK_ENTRIES_MAX - 1; i++) {
        struct address other = address_from_v4(&i);
        book_add(book, "other.test", &other);
    }
    assert_string_equal(book_next(book, &kept, &(size_t){0}), "kept.test");
    assert_null(book_next(book, &lost, &(size_t){0}));
    book_free(book);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_raw_port_needs_an_address_that_was_given),
        cmocka_unit_test(a_port_that_a_rule_on_requests_names_is_always_read),
        cmocka_unit_test(tls_is_judged_by_its_name),
        cmocka_unit_test(each_address_is_judged_before_it_is_dialled),
        cmocka_unit_test(the_book_forgets_the_least_lately_given),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
