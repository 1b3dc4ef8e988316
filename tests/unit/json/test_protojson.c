#include "berth/v1/api.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/json/protojson.h"
#include "lib/json/schema.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "tests/unit/unit.h"

#define CREATE (&berth__v1__create_sandbox_request__descriptor)
#define COMMAND (&berth__v1__command__descriptor)
#define SANDBOX (&berth__v1__sandbox__descriptor)

static struct error err;
static struct arena arena;

/* Tests write ' for ". */
static char *requote(const char *text)
{
    char *copy = arena_strdup(&arena, text);
    for (char *at = copy; (at = strchr(at, '\'')); at++)
        *at = '"';
    return copy;
}

static void *read_as(const ProtobufCMessageDescriptor *type, const char *text)
{
    ProtobufCMessage *message = arena_message(&arena, type);
    assert_ok(protojson_read(requote(text), strlen(text), message, &arena, &err), err);
    return message;
}

static void assert_refused(const ProtobufCMessageDescriptor *type, const char *text,
                           const char *reason)
{
    assert_fails(
        protojson_read(requote(text), strlen(text), arena_message(&arena, type), &arena, &err), err,
        ERROR_INVALID, requote(reason));
}

static void assert_json(const json_t *value, const char *expected)
{
    AUTO(buffer_free) struct buffer text = {0};
    assert_ok(protojson_write_value(value, &text, &err), err);
    assert_string_equal(text.data, requote(expected));
}

static void defaults_are_written_and_unset_members_are_not(void **state)
{
    json_auto_t *event = protojson_encode(read_as(&berth__v1__process_event__descriptor, ""));
    assert_json(event, "{'id':''}");
    json_auto_t *process = protojson_encode(read_as(&berth__v1__process__descriptor, "{}"));
    assert_json(process, "{'pid':0,'argv':[],'user':'','state':'unspecified','started_at':'',"
                         "'terminal':false,'label':'','cwd':'','env':[]}");
}

static void every_kind_of_field_round_trips(void **state)
{
    const char *text = "{'pid':4294967295,'argv':['\xe2\x82\xac',{'base64':'/wA='},''],'user':'u',"
                       "'state':'exited','exit':{'code':-1,'signal':9,'timed_out':true,"
                       "'out_of_memory':false},'started_at':'','terminal':true,'label':'l',"
                       "'cwd':'/','env':['A=1']}";
    Berth__V1__Process *process = read_as(&berth__v1__process__descriptor, text);
    assert_int_equal(process->argv[1].len, 2);
    assert_memory_equal(process->argv[1].data, "\xff\0", 2);
    json_auto_t *back = protojson_encode(&process->base);
    assert_json(back, text);

    json_auto_t *sandbox =
        protojson_encode(read_as(SANDBOX, "{'env':{'A':'1','':''},'epoch':9223372036854775807}"));
    assert_json(json_object_get(sandbox, "env"), "{'A':'1','':''}");
    assert_json(json_object_get(sandbox, "epoch"), "9223372036854775807");
}

static void odd_values_from_a_guest_still_encode(void **state)
{
    Berth__V1__Process process = BERTH__V1__PROCESS__INIT;
    process.user = "a\xff";
    process.state = 77;
    json_auto_t *object = protojson_encode(&process.base);
    assert_json(json_object_get(object, "user"), "'a?'");
    assert_json(json_object_get(object, "state"), "77");
}

static void null_is_unset_and_zero_is_set(void **state)
{
    Berth__V1__CreateSandboxRequest *request =
        read_as(CREATE, "\xef\xbb\xbf {'cpus':null,'idle_seconds':0,'env':null,'allow':null}\r\n");
    assert_int_equal(request->cpus_choice_case, 0);
    assert_int_not_equal(request->idle_choice_case, 0);
}

static void sizes_and_durations_take_units(void **state)
{
    Berth__V1__CreateSandboxRequest *request =
        read_as(CREATE, "{'memory_bytes':'512M','disk_bytes':1e10,'idle_seconds':'6h','cpus':2.0,"
                        "'lifetime_seconds':'90'}");
    assert_int_equal(request->memory_bytes, 512 * MIB);
    assert_int_equal(request->disk_bytes, 10000000000);
    assert_int_equal(request->idle_seconds, 21600);
    assert_int_equal(request->lifetime_seconds, 90);
    assert_int_equal(request->cpus, 2);
    Berth__V1__Command *command = read_as(COMMAND, "{'timeout_ms':'1.5s'}");
    assert_int_equal(command->timeout_ms, 1500);
    command = read_as(COMMAND, "{'timeout_ms':'250'}");
    assert_int_equal(command->timeout_ms, 250);

    assert_refused(COMMAND, "{'timeout_ms':'1.5'}", "timeout_ms must be a number of milliseconds");
    assert_refused(CREATE, "{'idle_seconds':'500ms'}", "a whole number of seconds");
    assert_refused(CREATE, "{'memory_bytes':''}", "a size such as '512M'");
    assert_refused(CREATE, "{'memory_bytes':'-1'}", "memory_bytes is out of range");
}

static void errors_name_the_path_and_the_expectation(void **state)
{
    assert_refused(CREATE, "[]", "the JSON must be an object, not an array");
    assert_refused(CREATE, "{'cpu':1}", "unknown field 'cpu' (known fields: template, cpus, ");
    assert_refused(CREATE, "{'cpus':'two'}", "cpus must be a whole number, not 'two'");
    assert_refused(CREATE, "{'cpus':1.5}", "cpus must be a whole number, not a fraction");
    assert_refused(CREATE, "{'cpus':1e300}", "cpus must be a whole number");
    assert_refused(CREATE, "{'cpus':-1}", "cpus is out of range: -1 is too small");
    assert_refused(CREATE, "{'cpus':4294967296}", "cpus is out of range");
    assert_refused(CREATE, "{'allow':'a'}", "allow must be an array");
    assert_refused(CREATE, "{'env':{'A':'1','B':2}}", "env.B must be a string, not a number");
    assert_refused(CREATE, "{'template':'a\\u0000b'}", "template must be UTF-8 text with no NUL");
    assert_refused(SANDBOX, "{'policy':{'allow':['a'],'deny':['a',null]}}", "policy.deny[1] must");
    assert_refused(SANDBOX, "{'policy':{'x':1}}", "unknown field 'policy.x'");
    assert_refused(SANDBOX, "{'state':'up'}", "state must be one of 'creating', 'running', ");
    assert_refused(COMMAND, "{'detach':1}", "detach must be true or false");
    assert_refused(COMMAND, "{'stdin':{'base64':'!!'}}", "stdin is not valid base64");
    assert_refused(COMMAND, "{'stdin':{'base64':'','x':1}}", "stdin must be a string or");
    assert_refused(&berth__v1__process_event__descriptor, "{'stdout':'a','stderr':'b'}",
                   "stderr cannot be given together with stdout");
}

static void malformed_text_is_refused(void **state)
{
    assert_refused(CREATE, "{\n'cpus':", "malformed JSON at line 2");
    assert_refused(CREATE, "{} {}", "malformed JSON");
    assert_refused(CREATE, "{'cpus':1,'cpus':2}", "duplicate");
    assert_refused(CREATE, "{'template':'\xff'}", "malformed JSON");
    assert_refused(CREATE, "{'cpus\\u0000x':1}", "malformed JSON");
}

static int parse_nested(size_t depth)
{
    char text[512];
    memset(text, '[', depth);
    int length = (int)depth + sprintf(text + depth, "%s", requote("'[[\\'[[\\\\'"));
    memset(text + length, ']', depth);
    json_auto_t *value = protojson_parse(text, length + depth, &err);
    return value ? 0 : -1;
}

static void limits_are_exact(void **state)
{
    assert_ok(parse_nested(PROTOJSON_DEPTH_MAX), err);
    assert_fails(parse_nested(PROTOJSON_DEPTH_MAX + 1), err, ERROR_INVALID, "64 levels");
    read_as(CREATE, arena_printf(&arena, "%*s", (int)PROTOJSON_SIZE_MAX, "{}"));
    assert_refused(CREATE, arena_printf(&arena, "%*s", (int)PROTOJSON_SIZE_MAX + 1, "{}"), "1 MiB");
}

static void a_reply_may_hold_what_is_unknown(void **state)
{
    json_auto_t *reply = json_loads(requote("{'new':1,'state':'melting','id':'a'}"), 0, NULL);
    Berth__V1__Sandbox sandbox = BERTH__V1__SANDBOX__INIT;
    assert_ok(protojson_decode(reply, PROTOJSON_SKIP_UNKNOWN, &sandbox.base, &arena, &err), err);
    assert_string_equal(sandbox.id, "a");
    assert_int_equal(sandbox.state, 0);
}

static int set(void *message, const char *name, const char *text)
{
    return protojson_set_field(message, name, text, strlen(text), &arena, &err);
}

static void fields_are_set_from_text(void **state)
{
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    assert_ok(set(&command, "argv", "a"), err);
    assert_ok(set(&command, "argv", "\xff"), err);
    assert_ok(set(&command, "env", "A=b=c"), err);
    assert_ok(set(&command, "user", "1000"), err);
    assert_ok(set(&command, "detach", ""), err);
    assert_ok(set(&command, "timeout_ms", "2m"), err);
    json_auto_t *object = protojson_encode(&command.base);
    assert_json(json_object_get(object, "argv"), "['a',{'base64':'/w=='}]");
    assert_json(json_object_get(object, "env"), "{'A':'b=c'}");
    assert_string_equal(command.user, "1000");
    assert_int_equal(command.timeout_ms, 120000);
    assert_true(command.detach);
    assert_ok(set(&command, "detach", "False"), err);
    assert_false(command.detach);

    assert_fails(set(&command, "detach", "maybe"), err, ERROR_INVALID, "true or false");
    assert_fails(set(&command, "env", "A"), err, ERROR_INVALID, "KEY=VALUE");
    assert_fails(set(&command, "user", "\xff"), err, ERROR_INVALID, "UTF-8");
    assert_fails(set(&command, "terminal", "1"), err, ERROR_INVALID, "must be an object");
    assert_fails(set(&command, "nope", "1"), err, ERROR_INVALID, "unknown field \"nope\"");

    Berth__V1__ListSandboxesRequest list = BERTH__V1__LIST_SANDBOXES_REQUEST__INIT;
    assert_ok(set(&list, "state", "Paused"), err);
    assert_int_equal(list.state, BERTH__V1__SANDBOX__STATE__STATE_PAUSED);
    assert_fails(set(&list, "page_size", "1x"), err, ERROR_INVALID, "whole number, not \"1x\"");
    assert_fails(set(&list, "page_size", "-1"), err, ERROR_INVALID, "out of range");
}

static const char *describe(void *context, const ProtobufCMessageDescriptor *type,
                            const ProtobufCFieldDescriptor *field)
{
    return field && text_equal(field->name, "id") ? type->short_name : NULL;
}

static void a_schema_defines_what_it_reaches(void **state)
{
    json_auto_t *definitions = json_object();
    struct protojson_schemas schemas = {.definitions = definitions, .describe = describe};
    json_auto_t *reference = protojson_message_schema(&schemas, SANDBOX);
    assert_json(reference, "{'$ref':'#/components/schemas/Sandbox'}");
    assert_int_equal(json_object_size(definitions), 2);

    const json_t *fields = json_object_get(json_object_get(definitions, "Sandbox"), "properties");
    assert_int_equal(json_object_size(fields), SANDBOX->n_fields);
    assert_json(json_object_get(fields, "id"), "{'type':'string','description':'Sandbox'}");
    assert_json(json_object_get(fields, "policy"), "{'$ref':'#/components/schemas/Policy'}");
    assert_json(json_object_get(fields, "env"),
                "{'type':'object','additionalProperties':{'type':'string'}}");
    assert_json(json_array_get(json_object_get(json_object_get(fields, "state"), "enum"), 2),
                "'running'");
    assert_json(json_object_get(fields, "disk_bytes"),
                "{'oneOf':[{'type':'integer','format':'int64','minimum':0},"
                "{'type':'string','examples':['512M']}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_written_and_unset_members_are_not),
        cmocka_unit_test(every_kind_of_field_round_trips),
        cmocka_unit_test(odd_values_from_a_guest_still_encode),
        cmocka_unit_test(null_is_unset_and_zero_is_set),
        cmocka_unit_test(sizes_and_durations_take_units),
        cmocka_unit_test(errors_name_the_path_and_the_expectation),
        cmocka_unit_test(malformed_text_is_refused),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(a_reply_may_hold_what_is_unknown),
        cmocka_unit_test(fields_are_set_from_text),
        cmocka_unit_test(a_schema_defines_what_it_reaches),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
