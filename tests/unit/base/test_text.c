#include <errno.h>
#include <stdlib.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "tests/unit/unit.h"

static struct error err;

struct reading {
    const char *text;
    uint64_t value;
};

typedef int (*parser)(const char *, uint64_t *, struct error *);

/* Both lists end with NULL text. */
static void check_parser(parser parse, const struct reading *good, const char *const *bad)
{
    uint64_t value;
    for (; good->text; good++) {
        assert_ok(parse(good->text, &value, &err), err);
        assert_int_equal(value, good->value);
    }
    for (; *bad; bad++) {
        value = 77;
        if (parse(*bad, &value, &err) == 0)
            fail_msg("\"%s\" was accepted", *bad);
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_int_equal(value, 77);
    }
}

static void counts(void **state)
{
    static const struct reading good[] = {
        {"0", 0}, {"007", 7}, {"18446744073709551615", UINT64_MAX}, {0}};
    static const char *const bad[] = {"", "-1", "+1", "1.0", "0x10", "18446744073709551616", NULL};
    check_parser(quantity_parse_count, good, bad);
}

static void sizes(void **state)
{
    static const struct reading good[] = {
        {"4096", 4096},    {"512M", 512 * MIB}, {"1.5G", 1536 * MIB}, {"10GiB", 10 * GIB},
        {"2 gb", 2 * GIB}, {"1Ti", TIB},        {"0.25k", 256},       {0},
    };
    static const char *const bad[] = {"",     "M",     "-1G",      "1.G", "1,5G",  "1e3",
                                      "12 X", "1G 1M", "8388608T", "1.5", "1.5 B", NULL};
    check_parser(quantity_parse_bytes, good, bad);

    char text[QUANTITY_TEXT_SIZE];
    assert_string_equal(quantity_format_bytes(0, text), "0B");
    assert_string_equal(quantity_format_bytes(512 * MIB, text), "512M");
    assert_string_equal(quantity_format_bytes(1536 * MIB, text), "1.5G");
    assert_string_equal(quantity_format_bytes(2048 * TIB, text), "2048T");
}

static void durations(void **state)
{
    static const struct reading good[] = {
        {"30", 30000},
        {"0.5", 500},
        {"250ms", 250},
        {"1.5h", 5400000},
        {"1h30m", 5400000},
        {"1h 30m", 5400000},
        {"7d", 604800000},
        {"2 min", 120000},
        {"0", 0},
        {"0.1s", 100},
        {0},
    };
    /* Zero often means "never", so a short time must not round to it. */
    static const char *const bad[] = {
        "", "s", "-5s", "5x", "1h30", "1:30", "0.1ms", "0.0001s", "1 2", "999999999999999d", NULL};
    check_parser(quantity_parse_ms, good, bad);
}

static void base64_matches_the_rfc(void **state)
{
    static const char *const expected[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                           "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < COUNT_OF(expected); size++) {
        AUTO(buffer_free) struct buffer text = {0};
        base64_encode("foobar", size, &text);
        assert_string_equal(text.data, expected[size]);
    }
    AUTO(buffer_free) struct buffer bytes = {0};
    assert_true(base64_decode("-_8", 3, &bytes));
    assert_string_equal(bytes.data, "\xfb\xff");
    static const char *const bad[] = {"Z", "Zm9v!A==", "Zg==Zg==", "===="};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(base64_decode(bad[i], strlen(bad[i]), &bytes));
}

static void encodings_round_trip(void **state)
{
    unsigned seed = 1;
    for (size_t size = 0; size < 200; size++) {
        uint8_t data[200];
        uint8_t decoded[200];
        char hex[401];
        for (size_t i = 0; i < size; i++)
            data[i] = (uint8_t)rand_r(&seed);
        hex_encode(data, size, hex);
        assert_true(hex_decode(hex, decoded, size));
        assert_memory_equal(decoded, data, size);

        AUTO(buffer_free) struct buffer text = {0};
        AUTO(buffer_free) struct buffer back = {0};
        base64_encode(data, size, &text);
        assert_true(base64_decode(text.data, text.size, &back));
        buffer_consume(&text, text.size);
        percent_encode(data, size, "", &text);
        assert_true(percent_decode(text.data, text.size, &back));
        assert_int_equal(back.size, 2 * size);
        assert_memory_equal(back.data, data, size);
        assert_memory_equal(back.data + size, data, size);
    }
}

static void percent_and_hex_edges(void **state)
{
    AUTO(buffer_free) struct buffer text = {0};
    percent_encode("a b/+~\0\xc3", 8, "/", &text);
    assert_string_equal(text.data, "a%20b/%2B~%00%C3");
    assert_false(percent_decode("%4", 2, &text));
    assert_false(percent_decode("%41", 2, &text));
    assert_false(percent_decode("%zz", 3, &text));
    uint8_t byte;
    assert_true(hex_decode("Af", &byte, 1));
    assert_int_equal(byte, 0xaf);
    assert_false(hex_decode("ag", &byte, 1));
    assert_false(hex_decode("abc", &byte, 1));
}

static void utf8(void **state)
{
    static const struct reading prefixes[] = {
        {"a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", 10},
        {"a\xe2\x82", 1},        /* cut */
        {"\xc0\xaf", 0},         /* overlong */
        {"\xe0\x80\xaf", 0},     /* overlong */
        {"\xed\xa0\x80", 0},     /* a surrogate */
        {"\xf4\x90\x80\x80", 0}, /* past U+10FFFF */
        {"ab\x80", 2},
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        assert_int_equal(text_utf8_prefix(prefixes[i].text, strlen(prefixes[i].text)),
                         prefixes[i].value);
    assert_true(text_is_plain(NULL, 0));
    assert_false(text_is_plain("a\0b", 3));
    char text[] = "\xff\xc3\xa9\xe2\x82";
    text_make_utf8(text);
    assert_string_equal(text, "?\xc3\xa9?"
                              "?");
}

static void formatting_and_trimming(void **state)
{
    char small[4];
    assert_true(TEXT_COPY(small, "abc"));
    assert_false(TEXT_COPY(small, "abcd"));
    assert_string_equal(small, "abc");
    assert_string_equal(text_after("unix://a", "unix://"), "a");
    assert_null(text_after("un", "unix"));
    assert_string_equal(text_trim((char[]){" \t a b\r\n"}), "a b");
    assert_string_equal(text_trim((char[]){"  "}), "");
}

static void ids(void **state)
{
    char first[ID_SIZE];
    char second[ID_SIZE];
    id_generate(first);
    id_generate(second);
    assert_true(id_is_valid(first));
    assert_string_not_equal(first, second);
    assert_false(id_is_valid(""));
    assert_false(id_is_valid("Upper"));
    assert_fails(id_check("../x", "disk_id", &err), err, ERROR_INVALID, "disk_id");
}

static void errors_gather_context(void **state)
{
    assert_int_equal(error_errno(&err, ENOSPC, "write %s", "a"), -1);
    assert_fails(error_wrap(&err, "save"), err, ERROR_EXHAUSTED, "save: write a: No space left");
    assert_int_equal(err.errnum, ENOSPC);
    assert_fails(error_set(&err, ERROR_INVALID, "<%s>", err.message), err, ERROR_INVALID,
                 "<save: ");
    assert_int_equal(err.errnum, 0);
    assert_int_equal(error_kind_from_code(2), ERROR_INTERNAL);
    assert_int_equal(error_kind_from_code(99), ERROR_INTERNAL);
}

static void a_cut_error_is_still_utf8(void **state)
{
    error_set(&err, ERROR_INVALID, "%*s\xe2\x82\xac", ERROR_MESSAGE_MAX - 3, "\xff");
    assert_int_equal(strlen(err.message), ERROR_MESSAGE_MAX - 1);
    assert_true(text_is_plain(err.message, strlen(err.message)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts),
        cmocka_unit_test(sizes),
        cmocka_unit_test(durations),
        cmocka_unit_test(base64_matches_the_rfc),
        cmocka_unit_test(encodings_round_trip),
        cmocka_unit_test(percent_and_hex_edges),
        cmocka_unit_test(utf8),
        cmocka_unit_test(formatting_and_trimming),
        cmocka_unit_test(ids),
        cmocka_unit_test(errors_gather_context),
        cmocka_unit_test(a_cut_error_is_still_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
