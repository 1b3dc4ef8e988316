#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "tests/unit/scratch.h"

static struct error err;

static int load(const char *text)
{
    scratch_write("berth.conf", text);
    setenv("BERTH_HOME", ".", 1);
    return config_load(&err);
}

static void every_way_of_saving_reads_the_same(void **state)
{
    static const char *const files[] = {
        "BERTH_A=one two\nBERTH_B=2\n",
        "BERTH_A=one two\nBERTH_B=2",
        "BERTH_A=one two\r\nBERTH_B=2\r\n",
        "BERTH_A=one two\rBERTH_B=2\r",
        ("\xef\xbb\xbf"
         "BERTH_A=one two\nBERTH_B=2\n"),
        "\n\n  \t\nBERTH_A=one two\n\n\nBERTH_B=2\n\n",
        "berth_a=one two\nBerth-B=2\n",
        "  BERTH_A = one two  \n\tBERTH_B\t=\t2\t\n",
        "BERTH_A=\"one two\"\nBERTH_B='2'\n",
        "export BERTH_A='one two'\nexport\tBERTH_B=2\n",
        "# note\n; note\nBERTH_A=one two # note\nBERTH_B=\"2\" # note\n",
        "BERTH_A=old\nBERTH_B=2\nBERTH_A=one two\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(load(files[i]), err);
        assert_string_equal(config_text("BERTH_A", "unset"), "one two");
        assert_string_equal(config_text("BERTH_B", "unset"), "2");
    }
}

static void values_keep_their_marks(void **state)
{
    assert_ok(load("BERTH_A=postgres://u:p#1@h/d?x=y\nBERTH_B=' a # b '\nBERTH_C=\n"), err);
    assert_string_equal(config_text("BERTH_A", NULL), "postgres://u:p#1@h/d?x=y");
    assert_string_equal(config_text("BERTH_B", NULL), " a # b ");
    assert_string_equal(config_text("BERTH_C", "fallback"), "fallback");
}

static void an_empty_or_missing_file_sets_nothing(void **state)
{
    assert_ok(load(""), err);
    assert_null(config_text("BERTH_A", NULL));
    assert_ok(load("BERTH_A=1\n"), err);
    assert_int_equal(unlink("berth.conf"), 0);
    assert_ok(config_load(&err), err);
    assert_null(config_text("BERTH_A", NULL));
}

static void the_environment_wins_unless_empty(void **state)
{
    assert_ok(load("BERTH_A=file\n"), err);
    setenv("BERTH_A", "environment", 1);
    assert_string_equal(config_text("BERTH_A", NULL), "environment");
    setenv("BERTH_A", "", 1);
    assert_string_equal(config_text("BERTH_A", NULL), "file");
    unsetenv("BERTH_A");
}

static void a_bad_line_is_named(void **state)
{
    assert_fails(load("BERTH_A=1\r\n\r\nBERTH_B\r\n"), err, ERROR_INVALID, "berth.conf, line 3");
    assert_fails(load("LISTEN=1\n"), err, ERROR_INVALID, "\"LISTEN\" is not a setting");
    assert_fails(load("BERTH_A\xc2\xa0=1\n"), err, ERROR_INVALID, "is not a setting");
    assert_fails(load("BERTH_A: x=1\n"), err, ERROR_INVALID, "is not a setting");
    assert_fails(load("BERTH_A=\"open\n"), err, ERROR_INVALID, "quotes");
    assert_fails(load("BERTH_A='a' b\n"), err, ERROR_INVALID, "quotes");
    assert_fails(load("BERTH_HOME=/x\n"), err, ERROR_INVALID, "only in the environment");

    assert_ok(file_replace("berth.conf",
                           "\xff\xfe"
                           "B\0E\0",
                           6, 0644, false, &err),
              err);
    assert_fails(config_load(&err), err, ERROR_INVALID, "UTF-16");
}

static void too_many_settings_are_refused(void **state)
{
    AUTO(buffer_free) struct buffer text = {0};
    for (int i = 0; i < 256; i++)
        buffer_printf(&text, "BERTH_%d=1\n", i);
    assert_ok(load(text.data), err);
    buffer_append_text(&text, "BERTH_MORE=1\n");
    assert_fails(load(text.data), err, ERROR_INVALID, "more than 256");
}

static void typed_settings_name_their_key(void **state)
{
    uint64_t value;
    assert_ok(load("BERTH_SIZE=2G\nBERTH_TIME=90s\nBERTH_COUNT=7\n"), err);
    assert_ok(config_bytes("BERTH_SIZE", 0, &value, &err), err);
    assert_int_equal(value, 2 * GIB);
    assert_ok(config_ms("BERTH_TIME", 0, &value, &err), err);
    assert_int_equal(value, 90000);
    assert_ok(config_count("BERTH_UNSET", 3, 1, 5, &value, &err), err);
    assert_int_equal(value, 3);
    assert_fails(config_count("BERTH_COUNT", 3, 1, 5, &value, &err), err, ERROR_INVALID,
                 "BERTH_COUNT must be from 1 to 5");
    assert_fails(config_ms("BERTH_SIZE", 0, &value, &err), err, ERROR_INVALID,
                 "BERTH_SIZE: \"2G\"");
}

static void sockets_fit_whatever_the_home(void **state)
{
    char target[PATH_MAX];
    char home[PATH_MAX];
    text_format(home, sizeof(home), "%s/", (char *)*state);
    setenv("BERTH_HOME", home, 1);
    assert_ok(config_load(&err), err);
    assert_string_equal(config_home(), *state);
    assert_ok(config_grpc_target("vm", target, &err), err);
    assert_string_equal(text_after(text_after(target, "unix://"), *state), "/run/vm/grpc.sock");

    text_format(home, sizeof(home), "%s/%0100d", (char *)*state, 0);
    setenv("BERTH_HOME", home, 1);
    assert_ok(config_load(&err), err);
    assert_ok(config_grpc_target("credential", target, &err), err);
    assert_in_range(strlen(target), 1, 107);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_way_of_saving_reads_the_same),
        scratch_test(values_keep_their_marks),
        scratch_test(an_empty_or_missing_file_sets_nothing),
        scratch_test(the_environment_wins_unless_empty),
        scratch_test(a_bad_line_is_named),
        scratch_test(too_many_settings_are_refused),
        scratch_test(typed_settings_name_their_key),
        scratch_test(sockets_fit_whatever_the_home),
    };
    unsetenv("BERTH_RUN_DIR");
    unsetenv("BERTH_VM_GRPC");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
