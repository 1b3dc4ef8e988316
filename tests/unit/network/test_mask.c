#include "tests/unit/unit.h"

#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "services/network/gateway/http/mask.h"

/* Feeds the text in pieces, checks that nothing changes once it is released, and returns how much
 * is held at the end. */
static size_t feed(const char *text, const char *expected, size_t size, size_t piece,
                   enum mask_framing framing)
{
    AUTO(arena_free) struct arena arena = {0};
    struct mask mask = {.framing = framing};
    assert_true(mask_add(&mask, &arena, "aab", 3));
    assert_true(mask_add(&mask, &arena, "X aabY", 6));
    char *data = arena_copy(&arena, text, size);
    size_t held = 0;
    for (size_t at = 0; at < size; at += piece) {
        size_t added = MIN(piece, size - at);
        held = mask_stream(&mask, data + at - held, held, added);
        assert_memory_equal(data, expected, at + added - held);
    }
    assert_memory_equal(data, expected, size);
    return held;
}

static void a_secret_is_hidden_wherever_it_is_split(void **state)
{
    const char text[] = "aab aaab aabaab ab aa\n", expected[] = "*** a*** ****** ab aa\n";
    for (size_t piece = 1; piece < sizeof(text); piece++)
        assert_int_equal(feed(text, expected, sizeof(text) - 1, piece, MASK_UNFRAMED), 0);
}

static void the_longest_form_goes_first(void **state)
{
    feed("X aabY", "******", 6, 6, MASK_UNFRAMED);
}

static size_t held_of(const char *text, size_t size, enum mask_framing framing)
{
    return feed(text, text, size, size, framing);
}

static void what_is_held_says_nothing_of_the_secret(void **state)
{
    assert_int_equal(held_of(".\naa", 4, MASK_UNFRAMED), 2);
    assert_int_equal(held_of(".\nzz", 4, MASK_UNFRAMED), 2);
    assert_int_equal(held_of("....X aa", 8, MASK_UNFRAMED), 5);
    assert_int_equal(held_of("........", 8, MASK_UNFRAMED), 5);
    assert_int_equal(held_of("\x81\x09.aa", 5, MASK_WEBSOCKET), 3);
    assert_int_equal(held_of("\x81\x09.zz", 5, MASK_WEBSOCKET), 3);
}

static void the_end_of_an_envelope_releases_everything(void **state)
{
    const char text[] = "\0\0\0\0\5.aab.\0\0\0\0\0\x80\0\0\0\6.aabaa";
    const char expected[] = "\0\0\0\0\5.***.\0\0\0\0\0\x80\0\0\0\6.***aa";
    for (size_t piece = 1; piece < sizeof(text); piece++)
        assert_int_equal(feed(text, expected, sizeof(text) - 1, piece, MASK_ENVELOPES), 0);
    assert_int_equal(held_of("\0\0\0\1\2aa", 7, MASK_ENVELOPES), 2);
}

static void text_that_is_labelled_as_envelopes_is_masked_as_text(void **state)
{
    assert_int_equal(feed("a\0\0\0\2aab", "a\0\0\0\2***", 8, 1, MASK_ENVELOPES), 3);
}

static void the_rest_of_a_released_secret_is_hidden(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    struct mask mask = {0};
    assert_true(mask_add(&mask, &arena, "secret", 6));
    char text[] = "my own secret, cret";
    size_t held = 0;
    for (size_t at = 0; text[at]; at++) {
        held = mask_stream(&mask, text + at - held, held, 1);
        if (at <= strlen("my own s")) {
            assert_true(mask_release(&mask, &arena, text + at + 1 - held, held));
            held = 0;
        }
    }
    assert_string_equal(text, "my own se****, cret");
}

static void the_end_of_a_frame_releases_everything(void **state)
{
    const char text[] = "\x81\x05.aab.\x89\x00\x82\x7e\x00\x06.aabaa";
    const char expected[] = "\x81\x05.***.\x89\x00\x82\x7e\x00\x06.***aa";
    for (size_t piece = 1; piece < sizeof(text); piece++)
        assert_int_equal(feed(text, expected, sizeof(text) - 1, piece, MASK_WEBSOCKET), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_hidden_wherever_it_is_split),
        cmocka_unit_test(the_longest_form_goes_first),
        cmocka_unit_test(what_is_held_says_nothing_of_the_secret),
        cmocka_unit_test(the_end_of_an_envelope_releases_everything),
        cmocka_unit_test(text_that_is_labelled_as_envelopes_is_masked_as_text),
        cmocka_unit_test(the_rest_of_a_released_secret_is_hidden),
        cmocka_unit_test(the_end_of_a_frame_releases_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
