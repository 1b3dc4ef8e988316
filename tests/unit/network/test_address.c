#include "tests/unit/unit.h"

#include "lib/policy/address.h"
#include "lib/policy/name.h"
#include "lib/sys/cleanup.h"

static bool is_public(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return address_is_public(&address);
}

static void special_ranges_are_not_public(void **state)
{
    static const char *const closed[] = {
        "0.0.0.0",
        "10.0.0.0",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.0.0.1",
        "169.254.0.0",
        "169.254.255.255",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.192",
        "192.168.0.1",
        "198.18.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fc00::1",
        "fd00::254",
        "fe80::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "::ffff:0:10.0.0.1",
        "64:ff9b::10.0.0.1",
        "64:ff9b:1::1",
        "2002:a00:1::",
        "2001::1",
    };
    static const char *const open[] = {
        "9.255.255.255",    "11.0.0.0",       "100.63.255.255",     "100.128.0.0",
        "169.253.255.255",  "172.15.255.255", "172.32.0.0",         "203.0.113.1",
        "223.255.255.255",  "2001:db8::1",    "::ffff:203.0.113.1", "64:ff9b::203.0.113.1",
        "2002:cb00:7101::",
    };
    for (size_t i = 0; i < COUNT_OF(closed); i++) {
        if (is_public(closed[i]))
            fail_msg("%s counts as public", closed[i]);
    }
    for (size_t i = 0; i < COUNT_OF(open); i++) {
        if (!is_public(open[i]))
            fail_msg("%s does not count as public", open[i]);
    }
}

static bool holds(const char *range_text, const char *address_text)
{
    struct address_range range;
    struct address address;
    struct error err;
    assert_ok(address_range_parse(range_text, &range, &err), err);
    assert_true(address_parse(address_text, &address));
    return address_range_holds(&range, &address);
}

static void ranges_end_at_their_prefix(void **state)
{
    assert_true(holds("10.1.0.0/17", "10.1.127.255"));
    assert_false(holds("10.1.0.0/17", "10.1.128.0"));
    assert_true(holds("10.1.2.3", "::ffff:10.1.2.3"));
    assert_false(holds("10.1.2.3", "10.1.2.2"));
    assert_true(holds("0.0.0.0/0", "255.255.255.255"));
    assert_false(holds("0.0.0.0/0", "2001:db8::1"));
    assert_true(holds("::/0", "2001:db8::1"));
    assert_false(holds("::/0", "10.0.0.1"));
}

static void names_have_one_spelling(void **state)
{
    char name[NAME_SIZE], text[300];
    assert_true(name_normalise("A_b-1.TEST.", 11, name));
    assert_string_equal(name, "a_b-1.test");
    assert_false(name_normalise("a.test\0.b", 9, name));

    static const char *const bad[] = {
        "",          ".",          "a..test",    ".a.test",  "a.test..",
        "[a.test]",  "a.test:80",  "a b.test",   "a\\.test", "\xc3\xa9.test",
        "127.0.0.1", "2130706433", "0x7f000001", "a.0X7F",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        if (name_normalise(bad[i], strlen(bad[i]), name))
            fail_msg("\"%s\" counts as a name", bad[i]);
    }

    memset(text, 'a', sizeof(text));
    assert_true(name_normalise(text, 63, name));
    assert_false(name_normalise(text, 64, name));
    for (size_t i = 50; i < sizeof(text); i += 50)
        text[i] = '.';
    assert_true(name_normalise(text, 253, name));
    assert_false(name_normalise(text, 254, name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(special_ranges_are_not_public),
        cmocka_unit_test(ranges_end_at_their_prefix),
        cmocka_unit_test(names_have_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
