#include "tests/unit/unit.h"

#include <sys/stat.h>

#include "guest/control/etc.h"
#include "guest/control/trust.h"
#include "lib/sys/cleanup.h"
#include "tests/unit/guest/scratch_root.h"

static void assert_holds(const char *root, const char *path, const char *expected)
{
    AUTO(buffer_free) struct buffer text = {0};
    assert_true(etc_read(root, path, &text));
    assert_string_equal(text.data, expected);
}

static void certificates_replace_earlier_ones_and_keep_the_rest(void **state)
{
    const char *bundle = trust_install(*state, "");
    etc_write(*state, bundle, "public");

    trust_install(*state, "first\n");
    trust_install(*state, "first\n");
    assert_holds(*state, bundle, "public\nfirst\n");

    etc_append(*state, bundle, "the user's\n");
    trust_install(*state, "second\n");
    assert_holds(*state, bundle, "public\nthe user's\n\nsecond\n");
    assert_holds(*state, TRUST_OWN_PATH, "second\n");

    trust_install(*state, "");
    assert_holds(*state, bundle, "public\nthe user's\n\n\n");
}

static void a_system_without_a_bundle_gets_one(void **state)
{
    assert_holds(*state, trust_install(*state, "only\n"), "\nonly\n");
}

static void a_write_replaces_a_pipe_or_a_dead_link(void **state)
{
    struct error err;
    char path[PATH_MAX];
    assert_ok(file_path(path, &err, "%s/file", (char *)*state), err);
    assert_return_code(mkfifo(path, 0644), 0);
    etc_write(*state, "/file", "a long line");
    etc_write(*state, "/file", "short");
    assert_holds(*state, "/file", "short");

    assert_return_code(unlink(path), 0);
    assert_return_code(symlink("no/such/place", path), 0);
    etc_write(*state, "/file", "again");
    assert_holds(*state, "/file", "again");
}

static void earlier_certificates_end_at_a_nul(void **state)
{
    const char *bundle = trust_install(*state, "first\n");
    etc_append(*state, bundle, "the user's\n");
    struct error err;
    char path[PATH_MAX];
    assert_ok(file_path(path, &err, "%s" TRUST_OWN_PATH, (char *)*state), err);
    assert_return_code(truncate(path, 4096), 0);

    trust_install(*state, "second\n");
    assert_holds(*state, bundle, "\nthe user's\n\nsecond\n");
}

static void a_rehearsal_leaves_the_bundle_as_it_was(void **state)
{
    const char *bundle = trust_install(*state, "");
    etc_write(*state, bundle, "public");
    trust_rehearse(*state);
    assert_holds(*state, bundle, "public");

    trust_install(*state, "ours\n");
    trust_rehearse(*state);
    assert_holds(*state, bundle, "public\nours\n");
    assert_holds(*state, TRUST_OWN_PATH, "ours\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROOT_TEST(certificates_replace_earlier_ones_and_keep_the_rest),
        ROOT_TEST(a_system_without_a_bundle_gets_one),
        ROOT_TEST(a_write_replaces_a_pipe_or_a_dead_link),
        ROOT_TEST(earlier_certificates_end_at_a_nul),
        ROOT_TEST(a_rehearsal_leaves_the_bundle_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
