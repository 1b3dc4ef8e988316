#include "tests/unit/unit.h"

#include <stdlib.h>

#include "guest/process/output.h"
#include "lib/sys/cleanup.h"

#define BUDGET (4 * MIB)
#define NOW 1000

/* Each byte follows from its offset, and its lowest bit names its stream. */
static char byte_at(uint64_t offset, enum output_stream stream)
{
    return (char)((offset % 127) << 1 | stream);
}

static void put(struct output_log *log, enum output_stream stream, size_t size, int64_t now_ms)
{
    char data[OUTPUT_PIECE_MAX];
    for (size_t i = 0; i < size; i++)
        data[i] = byte_at(log->end + i, stream);
    output_append(log, stream, data, size, now_ms);
}

/* Writes as the agent does, until it is held back or has written `size`. */
static void pour(struct output_log *log, uint64_t size, int64_t now_ms)
{
    for (uint64_t end = log->end + size; log->end < end && output_hold(log, now_ms) == 0;)
        put(log, OUTPUT_STDOUT, OUTPUT_PIECE_MAX, now_ms);
}

/* Reads once, checks the bytes, and adds any gap to `*lost`. */
static bool take(struct output_reader *reader, uint64_t *lost, int64_t now_ms)
{
    char data[OUTPUT_PIECE_MAX];
    struct output_piece piece;
    uint64_t offset = reader->offset;
    if (!output_read(reader, UINT64_MAX, data, &piece, now_ms))
        return false;
    assert_int_equal(reader->offset, offset + piece.size + piece.lost);
    for (size_t i = 0; i < piece.size; i++) {
        if (data[i] != byte_at(offset + i, piece.stream))
            fail_msg("the byte at %ju is wrong", (uintmax_t)(offset + i));
    }
    *lost += piece.lost;
    return true;
}

/* Returns how much was lost. */
static uint64_t catch_up(struct output_reader *reader, int64_t now_ms)
{
    uint64_t lost = 0;
    while (take(reader, &lost, now_ms))
        continue;
    return lost;
}

static void a_read_keeps_streams_apart_and_stops_at_its_limit(void **state)
{
    struct output_store store = {.budget = BUDGET};
    struct output_log log = {.store = &store};
    output_append(&log, OUTPUT_STDOUT, "ab", 2, NOW);
    output_append(&log, OUTPUT_STDOUT, "c", 1, NOW);
    output_append(&log, OUTPUT_STDERR, "XYZ", 3, NOW);

    struct output_reader reader;
    struct output_piece piece;
    char data[OUTPUT_PIECE_MAX];
    output_attach(&reader, &log, 1, NOW);
    assert_true(output_read(&reader, 5, data, &piece, NOW));
    assert_true(piece.stream == OUTPUT_STDOUT && piece.size == 2);
    assert_memory_equal(data, "bc", 2);
    assert_true(output_read(&reader, 5, data, &piece, NOW));
    assert_true(piece.stream == OUTPUT_STDERR && piece.size == 2);
    assert_memory_equal(data, "XY", 2);
    assert_false(output_read(&reader, 5, data, &piece, NOW));

    output_detach(&reader);
    output_clear(&log);
    assert_int_equal(store.used, 0);
}

static void the_oldest_output_of_any_command_goes_first(void **state)
{
    struct output_store store = {.budget = BUDGET};
    struct output_log old = {.store = &store};
    struct output_log new = {.store = &store};
    pour(&old, 3 * MIB, NOW);
    pour(&new, 3 * MIB, NOW);
    assert_true(store.used <= BUDGET);
    assert_int_equal(new.start, 0);

    struct output_reader late;
    output_attach(&late, &old, 0, NOW);
    assert_in_range(catch_up(&late, NOW), 2 * MIB, 2 * MIB + OUTPUT_PIECE_MAX);
    output_detach(&late);
    output_clear(&old);
    output_clear(&new);
}

static void a_reader_holds_its_writer_until_it_stalls(void **state)
{
    struct output_store store = {.budget = BUDGET};
    struct output_log log = {.store = &store};
    struct output_reader reader;
    output_attach(&reader, &log, 0, NOW);

    /* Time with nothing to read is no stall. */
    int64_t later = NOW + 10 * OUTPUT_STALL_MS;
    pour(&log, 2 * BUDGET, later);
    assert_int_equal(log.end, OUTPUT_WINDOW);
    assert_int_equal(output_hold(&log, later), later + OUTPUT_STALL_MS);

    pour(&log, 2 * BUDGET, later + OUTPUT_STALL_MS);
    assert_true(reader.dropped);
    assert_true(log.end > 2 * BUDGET && store.used <= BUDGET);
    assert_true(catch_up(&reader, later + OUTPUT_STALL_MS) > 0);
    output_detach(&reader);
    output_clear(&log);
}

static void a_dead_reader_does_not_silence_a_live_one(void **state)
{
    struct output_store store = {.budget = BUDGET};
    struct output_log log = {.store = &store};
    struct output_reader dead;
    struct output_reader live;
    output_attach(&dead, &log, 0, NOW);
    output_attach(&live, &log, 0, NOW);

    while (output_hold(&log, NOW) == 0) {
        put(&log, OUTPUT_STDOUT, OUTPUT_PIECE_MAX, NOW);
        assert_int_equal(catch_up(&live, NOW), 0);
    }
    assert_in_range(log.end, BUDGET - OUTPUT_PIECE_MAX, BUDGET);
    assert_int_equal(output_hold(&log, NOW), NOW + OUTPUT_SHARED_STALL_MS);
    assert_int_equal(output_hold(&log, NOW + OUTPUT_SHARED_STALL_MS), 0);
    assert_true(dead.dropped && !live.dropped);
    output_detach(&dead);
    output_detach(&live);
    output_clear(&log);
}

static void a_reader_that_pins_the_budget_holds_no_other_command(void **state)
{
    struct output_store store = {.budget = BUDGET};
    struct output_log pinned = {.store = &store};
    struct output_log other = {.store = &store};
    struct output_reader dead;
    struct output_reader live;
    pour(&pinned, 2 * BUDGET, NOW);
    output_attach(&dead, &pinned, pinned.start, NOW);
    output_attach(&live, &other, 0, NOW);

    for (int i = 0; i < 100; i++) {
        assert_int_equal(output_hold(&other, NOW), 0);
        put(&other, OUTPUT_STDOUT, OUTPUT_PIECE_MAX, NOW);
        assert_int_equal(catch_up(&live, NOW), 0);
    }
    assert_int_equal(catch_up(&dead, NOW), 0);
    output_detach(&dead);
    output_detach(&live);
    output_clear(&pinned);
    output_clear(&other);
}

/* Half of the logs have a reader throughout, and the rest one that comes and goes. */
static void readers_lose_nothing_and_memory_is_bounded(void **state)
{
    struct output_store store = {.budget = 256 * KIB};
    struct output_log logs[6];
    struct output_reader readers[COUNT_OF(logs)];
    const size_t attached = COUNT_OF(logs) / 2;
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        logs[i] = (struct output_log){.store = &store};
        readers[i].offset = 0;
        if (i < attached)
            output_attach(&readers[i], &logs[i], 0, NOW);
    }

    unsigned seed = 1;
    uint64_t lost_by_visitors = 0;
    for (int step = 0; step < 20000; step++) {
        size_t i = (size_t)rand_r(&seed) % COUNT_OF(logs);
        size_t size = 1 + (size_t)rand_r(&seed) % (OUTPUT_PIECE_MAX >> rand_r(&seed) % 16);
        uint64_t lost = 0;
        if (rand_r(&seed) % 2) {
            if (output_hold(&logs[i], NOW) == 0)
                put(&logs[i], rand_r(&seed) % 4 ? OUTPUT_STDOUT : OUTPUT_STDERR, size, NOW);
        } else if (i < attached) {
            (void)take(&readers[i], &lost, NOW);
            assert_int_equal(lost, 0);
        } else if (rand_r(&seed) % 20 == 0) {
            output_attach(&readers[i], &logs[i], readers[i].offset, NOW);
            lost_by_visitors += catch_up(&readers[i], NOW);
            output_detach(&readers[i]);
        }
        assert_true(store.used <= store.budget + attached * 3 * OUTPUT_PIECE_MAX);
    }
    assert_true(lost_by_visitors > 0);
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        if (i < attached)
            output_detach(&readers[i]);
        output_clear(&logs[i]);
    }
    assert_int_equal(store.used, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_keeps_streams_apart_and_stops_at_its_limit),
        cmocka_unit_test(the_oldest_output_of_any_command_goes_first),
        cmocka_unit_test(a_reader_holds_its_writer_until_it_stalls),
        cmocka_unit_test(a_dead_reader_does_not_silence_a_live_one),
        cmocka_unit_test(a_reader_that_pins_the_budget_holds_no_other_command),
        cmocka_unit_test(readers_lose_nothing_and_memory_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
