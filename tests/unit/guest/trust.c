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

#define RED_HAT "/etc/pki/ca-trust/source/anchors"
#define SUSE "/etc/pki/trust/anchors"

static bool exists(const char *root, const char *path)
{
    AUTO(buffer_free) struct buffer text = {0};
    return etc_read(root, path, &text);
}

static void anchors_are_kept_where_the_system_has_a_folder_for_them(void **state)
{
    etc_write(*state, trust_install(*state, ""), "public");
    etc_write(*state, RED_HAT "/theirs.crt", "theirs\n");
    trust_rehearse(*state);
    assert_false(exists(*state, RED_HAT "/berth.crt"));

    trust_install(*state, "first\n");
    assert_holds(*state, RED_HAT "/berth.crt", "first\n");
    assert_false(exists(*state, SUSE "/berth.crt"));

    etc_write(*state, SUSE "/theirs.crt", "theirs\n");
    trust_install(*state, "second\n");
    assert_holds(*state, RED_HAT "/berth.crt", "second\n");
    assert_holds(*state, SUSE "/berth.crt", "second\n");

    trust_install(*state, "");
    assert_false(exists(*state, RED_HAT "/berth.crt"));
    assert_holds(*state, RED_HAT "/theirs.crt", "theirs\n");
}

#define PEM(text) "-----BEGIN CERTIFICATE-----\n" text "\n-----END CERTIFICATE-----\n"

static void earlier_certificates_leave_a_bundle_that_was_made_anew(void **state)
{
    const char *bundle = trust_install(*state, PEM("a") PEM("b"));
    etc_write(*state, bundle, "# b\n" PEM("b") PEM("public") "# a\n" PEM("a"));
    trust_install(*state, PEM("c"));
    assert_holds(*state, bundle, "# b\n" PEM("public") "# a\n\n" PEM("c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROOT_TEST(certificates_replace_earlier_ones_and_keep_the_rest),
        ROOT_TEST(a_system_without_a_bundle_gets_one),
        ROOT_TEST(a_write_replaces_a_pipe_or_a_dead_link),
        ROOT_TEST(earlier_certificates_end_at_a_nul),
        ROOT_TEST(a_rehearsal_leaves_the_bundle_as_it_was),
        ROOT_TEST(anchors_are_kept_where_the_system_has_a_folder_for_them),
        ROOT_TEST(earlier_certificates_leave_a_bundle_that_was_made_anew),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
