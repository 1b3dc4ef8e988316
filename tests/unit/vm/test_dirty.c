#include <stdlib.h>
#include <sys/mman.h>

#include "lib/sys/cleanup.h"
#include "services/vm/drivers/dirty.h"
#include "tests/unit/unit.h"

#define PAGE 4096UL
/* Enough for more runs than one scan returns. */
#define PAGES 12000UL
#define SIZE (PAGES * PAGE)

static char *map(int fd, int flags)
{
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

/* Odd pages hold ones, and even ones are holes. */
static int make_base(void)
{
    char ones[PAGE];
    memset(ones, 1, PAGE);
    int fd = memfd_create("base", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, SIZE), 0);
    for (size_t page = 1; page < PAGES; page += 2)
        assert_int_equal(pwrite(fd, ones, PAGE, (off_t)(page * PAGE)), PAGE);
    return fd;
}

static uint64_t copy(const char *memory, int target_fd, bool no_scan)
{
    struct error err;
    uint64_t written = 0;
    AUTO(dirty_source_close) struct dirty_source source = DIRTY_SOURCE_CLOSED;
    assert_ok(dirty_source_open(getpid(), &source, &err), err);
    source.no_scan = no_scan;
    assert_ok(dirty_copy(&source, (uintptr_t)memory, SIZE, target_fd, &written, &err), err);
    return written;
}

/* Reads, rewrites, zeroes or changes each page, and returns how many bytes a copy must write. */
static uint64_t scribble(char *memory, unsigned seed)
{
    uint64_t changed = 0;
    for (size_t page = 0; page < PAGES; page++) {
        volatile char *first = memory + page * PAGE;
        switch (rand_r(&seed) % 6) {
        case 0:
            (void)*first;
            break;
        case 1:
            *first = *first;
            break;
        case 2:
            memset(memory + page * PAGE, 0, PAGE);
            break;
        case 3:
            first[(size_t)rand_r(&seed) % PAGE] += 2;
            changed += PAGE;
            break;
        default:
            break;
        }
    }
    return changed;
}

static void check_rounds(bool no_scan)
{
    AUTO(drop_fd) int base_fd = make_base();
    AUTO(drop_fd) int target_fd = make_base();
    char *memory = map(base_fd, MAP_PRIVATE);
    char *target = map(target_fd, MAP_SHARED);
    for (unsigned seed = 1; seed <= 3; seed++) {
        uint64_t changed = scribble(memory, seed);
        assert_int_equal(copy(memory, target_fd, no_scan), changed);
        assert_int_equal(copy(memory, target_fd, no_scan), 0);
        assert_true(memcmp(memory, target, SIZE) == 0);
    }
    munmap(memory, SIZE);
    munmap(target, SIZE);
}

static void test_the_file_follows_the_mapping(void **state)
{
    check_rounds(false);
}

static void test_the_file_follows_the_mapping_without_the_scan(void **state)
{
    check_rounds(true);
}

static void test_shared_pages_are_not_read_and_zeros_become_holes(void **state)
{
    for (int no_scan = 0; no_scan <= 1; no_scan++) {
        AUTO(drop_fd) int base_fd = make_base();
        AUTO(drop_fd) int target_fd = make_base();
        char *memory = map(base_fd, MAP_PRIVATE);
        assert_int_equal(memory[PAGE], 1);
        memset(memory + 3 * PAGE, 0, PAGE);
        assert_int_equal(pwrite(target_fd, "x", 1, PAGE), 1);

        assert_int_equal(copy(memory, target_fd, no_scan), 0);
        assert_int_equal(lseek(target_fd, 2 * PAGE, SEEK_DATA), 5 * PAGE);
        munmap(memory, SIZE);
    }
}

static void test_a_sparse_file_is_laid_over_the_target(void **state)
{
    struct error err;
    AUTO(drop_fd) int target_fd = make_base();
    AUTO(drop_fd) int expected_fd = make_base();
    AUTO(drop_fd) int diff_fd = memfd_create("diff", MFD_CLOEXEC);
    assert_int_equal(ftruncate(diff_fd, SIZE), 0);
    uint64_t changed = 0;
    for (size_t page = 2; page < PAGES; page += 3) {
        char data[PAGE];
        int fill = (int)(page % 5);
        memset(data, fill, PAGE);
        assert_int_equal(pwrite(diff_fd, data, PAGE, (off_t)(page * PAGE)), PAGE);
        assert_int_equal(pwrite(expected_fd, data, PAGE, (off_t)(page * PAGE)), PAGE);
        changed += fill != 0 && fill != (int)(page % 2) ? PAGE : 0;
    }

    uint64_t written = 0;
    assert_ok(dirty_merge(diff_fd, SIZE, target_fd, &written, &err), err);
    assert_int_equal(written, changed);
    char *target = map(target_fd, MAP_SHARED);
    char *expected = map(expected_fd, MAP_SHARED);
    assert_true(memcmp(target, expected, SIZE) == 0);
    munmap(target, SIZE);
    munmap(expected, SIZE);

    assert_int_equal(pwrite(diff_fd, "x", 1, SIZE), 1);
    assert_fails(dirty_merge(diff_fd, SIZE, target_fd, &written, &err), err, ERROR_INTERNAL,
                 "other than its pages");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_file_follows_the_mapping),
        cmocka_unit_test(test_the_file_follows_the_mapping_without_the_scan),
        cmocka_unit_test(test_shared_pages_are_not_read_and_zeros_become_holes),
        cmocka_unit_test(test_a_sparse_file_is_laid_over_the_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
