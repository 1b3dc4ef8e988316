#include "tests/unit/unit.h"

#include <sys/stat.h>

#include "guest/account/account.h"
#include "guest/control/etc.h"
#include "lib/sys/cleanup.h"
#include "tests/unit/guest/scratch_root.h"

static void write_accounts(const char *root)
{
    etc_write(root, "/etc/passwd",
              "root:x:0:0:root:/root:/bin/bash\n"
              "\nbroken\nhuge:x:4294967295:1::/:/bin/sh\n"
              "ann:x:1000:1001:Ann:/home/ann:/bin/zsh\n"
              "bare:x:7:8");
    etc_write(root, "/etc/group", "sudo:x:27:bob,ann\nanna:x:28:anna\nstaff:x:50:\n");
}

static struct account find(const char *root, const char *spec, struct arena *arena)
{
    struct error err;
    struct account account = {0};
    assert_ok(account_find(root, spec, arena, &account, &err), err);
    return account;
}

static void finds_a_user_by_name_or_number(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    write_accounts(*state);
    const char *specs[] = {"ann", "1000", "ann:"};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct account ann = find(*state, specs[i], &arena);
        assert_int_equal(ann.uid, 1000);
        assert_int_equal(ann.gid, 1001);
        assert_string_equal(ann.name, "ann");
        assert_string_equal(ann.home, "/home/ann");
        assert_string_equal(ann.shell, "/bin/zsh");
        assert_int_equal(ann.group_count, 2);
        assert_memory_equal(ann.groups, ((gid_t[]){1001, 27}), 2 * sizeof(gid_t));
    }
    assert_string_equal(find(*state, "bare", &arena).home, "/");
}

static void takes_a_group_by_name_or_number(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    write_accounts(*state);
    assert_int_equal(find(*state, "ann:staff", &arena).gid, 50);
    assert_int_equal(find(*state, "ann:77", &arena).gid, 77);
    assert_int_equal(find(*state, ":staff", &arena).uid, 0);
}

static void a_number_without_an_entry_gets_nothing_of_root(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    write_accounts(*state);
    struct account stranger = find(*state, "4242", &arena);
    assert_int_equal(stranger.uid, 4242);
    assert_int_equal(stranger.gid, 4242);
    assert_string_equal(stranger.home, "/");
}

static void refuses_unknown_names(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    struct account account;
    struct error err;
    write_accounts(*state);
    /* The kernel takes the largest number to mean "stay as you are", which would be root. */
    const char *users[] = {"bob", "broken", "huge", "4294967295", "4294967296", "-1"};
    for (size_t i = 0; i < COUNT_OF(users); i++)
        assert_fails(account_find(*state, users[i], &arena, &account, &err), err, ERROR_INVALID,
                     users[i]);
    assert_fails(account_find(*state, "ann:wheel", &arena, &account, &err), err, ERROR_INVALID,
                 "no group \"wheel\"");
}

static void root_needs_no_files(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    struct error err;
    char path[PATH_MAX];
    etc_write(*state, "/etc/group", "");
    assert_ok(file_path(path, &err, "%s/etc/passwd", (char *)*state), err);
    assert_return_code(mkfifo(path, 0644), 0);
    struct account root = find(*state, "", &arena);
    assert_int_equal(root.uid, 0);
    assert_string_equal(root.home, "/root");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROOT_TEST(finds_a_user_by_name_or_number),
        ROOT_TEST(takes_a_group_by_name_or_number),
        ROOT_TEST(a_number_without_an_entry_gets_nothing_of_root),
        ROOT_TEST(refuses_unknown_names),
        ROOT_TEST(root_needs_no_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
