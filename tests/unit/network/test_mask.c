#include "tests/unit/unit.h"

#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "services/network/gateway/http/mask.h"

/* Feeds the text in pieces, checks that nothing changes once it is released, and returns how much
 * is held at the end. */
static size_t feed(const char *text, const char *expected, size_t size, size_t piece, bool framed)
{
    AUTO(arena_free) struct arena arena = {0};
    struct mask mask = {.framed = framed};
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
        assert_int_equal(feed(text, expected, sizeof(text) - 1, piece, false), 0);
}

static void the_longest_form_goes_first(void **state)
{
    feed("X aabY", "******", 6, 6, false);
}

static void only_what_may_begin_a_secret_is_held(void **state)
{
    assert_int_equal(feed("..aa", "..aa", 4, 4, false), 2);
    assert_int_equal(feed("..ab", "..ab", 4, 4, false), 0);
}

static void the_end_of_a_frame_releases_everything(void **state)
{
    const char text[] = "\x81\x05.aab.\x89\x00\x82\x7e\x00\x06.aabaa";
    const char expected[] = "\x81\x05.***.\x89\x00\x82\x7e\x00\x06.***aa";
    for (size_t piece = 1; piece < sizeof(text); piece++)
        assert_int_equal(feed(text, expected, sizeof(text) - 1, piece, true), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_hidden_wherever_it_is_split),
        cmocka_unit_test(the_longest_form_goes_first),
        cmocka_unit_test(only_what_may_begin_a_secret_is_held),
        cmocka_unit_test(the_end_of_a_frame_releases_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
