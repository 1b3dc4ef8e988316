#include <stdalign.h>

#include "berth/v1/common.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "tests/unit/unit.h"

static struct error err;

static void a_buffer_grows_and_stays_terminated(void **state)
{
    AUTO(buffer_free) struct buffer buffer = {0};
    buffer_consume(&buffer, 5);
    for (int i = 0; i < 1000; i++)
        buffer_printf(&buffer, "%03d", i);
    assert_int_equal(strlen(buffer.data), 3000);
    buffer_consume(&buffer, 2994);
    assert_string_equal(buffer.data, "998999");
    buffer_consume(&buffer, 100);
    assert_string_equal(buffer.data, "");
    assert_ok(buffer_check(&buffer, &err), err);
}

static void a_buffer_remembers_a_failure(void **state)
{
    AUTO(buffer_free) struct buffer buffer = {0};
    buffer_append_text(&buffer, "kept");
    assert_null(buffer_extend(&buffer, SIZE_MAX));
    buffer_append_text(&buffer, "dropped");
    assert_string_equal(buffer.data, "kept");
    assert_fails(buffer_check(&buffer, &err), err, ERROR_INTERNAL, "out of memory");
}

static void arena_memory_is_zeroed_aligned_and_apart(void **state)
{
    AUTO(arena_wipe) struct arena arena = {0};
    uint8_t *pieces[100];
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        pieces[i] = arena_alloc(&arena, i, 97);
        assert_non_null(pieces[i]);
        assert_int_equal((uintptr_t)pieces[i] % alignof(max_align_t), 0);
        for (size_t at = 0; at < i * 97; at++)
            pieces[i][at] += (uint8_t)i;
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        for (size_t at = 0; at < i * 97; at++)
            assert_int_equal(pieces[i][at], i);
    }
    assert_string_equal(arena_printf(&arena, "%s-%d", "a", 1), "a-1");
    assert_string_equal(arena_copy(&arena, "abc", 2), "ab");
}

static void an_arena_refuses_sizes_that_overflow(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    assert_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
    assert_null(arena_copy(&arena, "", SIZE_MAX));
    assert_true(arena.failed);
    arena_free(&arena);
    assert_false(arena.failed);
}

static void messages_round_trip(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Error **errors = arena_messages(&arena, &berth__v1__error__descriptor, 2);
    assert_string_equal(errors[1]->code, "");
    errors[1]->message = "hello";
    ProtobufCBinaryData wire = arena_pack(&arena, &errors[1]->base);
    Berth__V1__Error *back =
        arena_unpack(&arena, &berth__v1__error__descriptor, wire.data, wire.len);
    assert_string_equal(back->message, "hello");
    assert_null(arena_unpack(&arena, &berth__v1__error__descriptor, wire.data, wire.len - 1));
    assert_non_null(arena_pack(&arena, &errors[0]->base).data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_grows_and_stays_terminated),
        cmocka_unit_test(a_buffer_remembers_a_failure),
        cmocka_unit_test(arena_memory_is_zeroed_aligned_and_apart),
        cmocka_unit_test(an_arena_refuses_sizes_that_overflow),
        cmocka_unit_test(messages_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
