#include "berth/v1/vault.pb-c.h"
#include "cli/client/route.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/policy_edit.h"
#include "cli/process/command.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "tests/unit/unit.h"

static const struct verb exec = {
    .name = "exec",
    .arguments = "ID -- COMMAND",
    .flags = {command_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .runs_command = true,
};

static const struct verb policy = {
    .name = "policy",
    .arguments = "ID",
    .flags = {policy_edit_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
};

static struct error err;
static struct invocation call;

/* Splits `line` at spaces. */
static int parse(const struct verb *verb, const char *line)
{
    invocation_free(&call);
    char *rest = arena_printf(&call.arena, "%s %s", verb->name, line);
    char **argv = arena_alloc(&call.arena, strlen(rest), sizeof(*argv));
    int argc = 0;
    while (rest)
        argv[argc++] = strsep(&rest, " ");
    return invocation_parse(&call, verb, argc, argv, &err);
}

static void flags_go_anywhere_before_the_command(void **state)
{
    static const char *const lines[] = {
        "--tty --user u id -- ls --help",
        "id --user=u -t -- ls --help",
        "-tu u id ls --help",
        "-u x id -ttttttttuu ls --help",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_ok(parse(&exec, lines[i]), err);
        assert_string_equal(call.arguments[0], "id");
        assert_string_equal(invocation_flag(&call, "user"), "u");
        assert_non_null(invocation_flag(&call, "tty"));
        assert_int_equal(call.command_count, 2);
        assert_string_equal(call.command[1], "--help");
        assert_false(call.help);
    }
}

static void mistakes_are_named(void **state)
{
    assert_fails(parse(&exec, "id"), err, ERROR_INVALID, "no command");
    assert_fails(parse(&exec, "-- ls"), err, ERROR_INVALID, "too few arguments");
    assert_fails(parse(&exec, "id --nope=secret ls"), err, ERROR_INVALID, "unknown option --nope");
    assert_null(strstr(err.message, "secret"));
    assert_fails(parse(&exec, "id -tz ls"), err, ERROR_INVALID, "unknown option -z");
    assert_fails(parse(&exec, "id --cwd"), err, ERROR_INVALID, "--cwd needs a value");
    assert_fails(parse(&exec, "id --cwd -- ls"), err, ERROR_INVALID, "--cwd needs a value");
    assert_fails(parse(&exec, "id --tty=1 ls"), err, ERROR_INVALID, "--tty takes no value");
    assert_fails(parse(&policy, "a b"), err, ERROR_INVALID, "unexpected argument \"b\"");
}

static void a_bare_timeout_is_seconds(void **state)
{
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    assert_ok(parse(&exec, "id --timeout 30 ls"), err);
    assert_ok(command_from_invocation(&call, &command, &err), err);
    assert_int_equal(command.timeout_ms, 30000);
}

static void every_bare_duration_is_seconds(void **state)
{
    static const struct flag flags[] = {{"overlap", "DURATION", .field = "overlap_ms"}, {0}};
    static const struct verb rotate = {.name = "rotate", .flags = {flags}};
    Berth__V1__RotateAuthorityRequest request = BERTH__V1__ROTATE_AUTHORITY_REQUEST__INIT;
    assert_ok(parse(&rotate, "--overlap 86400"), err);
    assert_ok(invocation_fill(&call, flags, &request.base, &err), err);
    assert_int_equal(request.overlap_ms, 86400000);
    assert_ok(parse(&rotate, "--overlap 250ms"), err);
    assert_ok(invocation_fill(&call, flags, &request.base, &err), err);
    assert_int_equal(request.overlap_ms, 250);
}

static void slips_get_a_suggestion(void **state)
{
    const struct verb *const verbs[] = {&exec, &policy, NULL};
    assert_ptr_equal(verb_suggest(verbs, "exce"), &exec);
    assert_ptr_equal(verb_suggest(verbs, "POLICY"), &policy);
    assert_ptr_equal(verb_suggest(verbs, "pol"), &policy);
    assert_null(verb_suggest(verbs, "frobnicate-with-a-very-long-name"));
    assert_null(verb_suggest(verbs, ""));
}

static void assert_edit(const char *line, const char *expected)
{
    json_auto_t *current = json_pack("{s[ss]s[s]}", "allow", "a", "b", "deny", "c");
    assert_ok(parse(&policy, line), err);
    json_auto_t *fields = route_fields(&policy_edit(&call, current, &err)->base);
    AUTO(buffer_free) struct buffer text = {0};
    output_format("", fields, &text);
    assert_string_equal(text.data, expected);
}

static void flags_edit_a_policy(void **state)
{
    assert_edit("id --allow x", "allow=x, deny=c");
    assert_edit("id --deny a", "allow=a, b, deny=a");
    assert_edit("id --add --allow x --allow a", "allow=b, x, a, deny=c");
    assert_edit("id --allow c", "allow=c");
    assert_edit("id --allow c --deny c", "allow=c, deny=c");
    assert_edit("id --clear --bandwidth 1k", "max_bytes_per_second=1024");
}

static void what_a_terminal_obeys_is_escaped(void **state)
{
    AUTO(buffer_free) struct buffer text = {0};
    const char raw[] = "\x1b[2J\n\0\x7f\x9b\xc2\x9b\xe2\x80\xae \xc3\xa9\xe2\x82\xac\xe2\x82";
    output_escape(raw, sizeof(raw) - 1, &text);
    assert_string_equal(text.data, "\\x1b[2J\\x0a\\x00\\x7f\\x9b\\xc2\\x9b\\xe2\\x80\\xae "
                                   "\xc3\xa9\xe2\x82\xac\\xe2\\x82");
}

static void values_carry_their_units(void **state)
{
    json_auto_t *object = json_pack("{si si si s[]}", "disk_bytes", 1 << 30, "idle_seconds", 5400,
                                    "off_seconds", 0, "list");
    AUTO(buffer_free) struct buffer text = {0};
    output_format("", object, &text);
    assert_string_equal(text.data, "disk_bytes=1G, idle_seconds=1h30m, off_seconds=-, list=-");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_go_anywhere_before_the_command),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_bare_timeout_is_seconds),
        cmocka_unit_test(every_bare_duration_is_seconds),
        cmocka_unit_test(slips_get_a_suggestion),
        cmocka_unit_test(flags_edit_a_policy),
        cmocka_unit_test(what_a_terminal_obeys_is_escaped),
        cmocka_unit_test(values_carry_their_units),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    invocation_free(&call);
    return failures;
}
