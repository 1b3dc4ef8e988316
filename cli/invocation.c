#include "cli/invocation.h"

#include <getopt.h>
#include <string.h>

#include "cli/client/api.h"
#include "lib/json/field.h"
#include "lib/json/protojson.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FLAGS_MAX 48
/* getopt_long() returns this plus a flag's index, clear of every letter. */
#define FIRST_CODE 256
/* What it returns for a word that is no flag, since the letters start with '-'. */
#define ARGUMENT_CODE 1

static const struct flag help_flag = {.name = "help", .letter = 'h'};
static const struct flag json_flag = {.name = "json"};

/* A verb's flags, in the forms that getopt_long() takes. */
struct grammar {
    const struct flag *flags[FLAGS_MAX + 1]; /* ends with NULL */
    struct option options[FLAGS_MAX + 1];
    char letters[2 * FLAGS_MAX + 3];
    int count;
};

static void add_flag(struct grammar *grammar, const struct flag *flag)
{
    if (grammar->count == FLAGS_MAX)
        return;
    grammar->flags[grammar->count] = flag;
    grammar->options[grammar->count] = (struct option){
        .name = flag->name,
        .has_arg = flag->value ? required_argument : no_argument,
        .val = FIRST_CODE + grammar->count,
    };
    grammar->count++;
    size_t used = strlen(grammar->letters);
    if (flag->letter)
        text_format(grammar->letters + used, sizeof(grammar->letters) - used, "%c%s", flag->letter,
                    flag->value ? ":" : "");
}

static void build_grammar(const struct verb *verb, struct grammar *grammar)
{
    add_flag(grammar, &help_flag);
    if (verb->shows)
        add_flag(grammar, &json_flag);
    for (size_t group = 0; group < VERB_FLAG_GROUPS && verb->flags[group]; group++) {
        for (const struct flag *flag = verb->flags[group]; flag->name; flag++)
            add_flag(grammar, flag);
    }
}

static const struct flag *flag_for_code(const struct grammar *grammar, int code)
{
    for (int i = 0; code && grammar->flags[i]; i++) {
        if (code == FIRST_CODE + i || code == grammar->flags[i]->letter)
            return grammar->flags[i];
    }
    return NULL;
}

static int refuse_flag(const struct grammar *grammar, const char *word, struct error *err)
{
    const struct flag *flag = flag_for_code(grammar, optopt);
    if (flag && flag->value)
        return error_set(err, ERROR_INVALID, "--%s needs a value: %s", flag->name, flag->value);
    if (flag)
        return error_set(err, ERROR_INVALID, "--%s takes no value", flag->name);
    if (optopt)
        return error_set(err, ERROR_INVALID, "unknown option -%c", optopt);
    return error_set(err, ERROR_INVALID, "unknown option %.*s", (int)strcspn(word, "="), word);
}

/* Reads flags and the arguments among them. Returns the index of the first word left. */
static int read_flags(struct invocation *call, int argc, char **argv, struct error *err)
{
    struct grammar grammar = {.letters = "-:"};
    build_grammar(call->verb, &grammar);
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, grammar.letters, grammar.options, NULL)) >= 0;) {
        if (code == ARGUMENT_CODE) {
            if (call->verb->runs_command && call->argument_count == call->verb->most_arguments)
                return optind - 1;
            call->arguments[call->argument_count++] = optarg;
            continue;
        }
        const struct flag *flag = flag_for_code(&grammar, code);
        if (!flag)
            return refuse_flag(&grammar, argv[optind - 1], err);
        if (flag->value && text_equal(optarg, "--"))
            return error_set(err, ERROR_INVALID, "--%s needs a value: %s", flag->name, flag->value);
        call->help |= flag == &help_flag;
        call->json |= flag == &json_flag;
        /* Letters can be run together, so one word may hold more flags than there is room for. */
        if (flag->value || !invocation_flag(call, flag->name))
            call->flags[call->flag_count++] = (struct given_flag){flag, flag->value ? optarg : ""};
    }
    return optind;
}

static int check_counts(const struct invocation *call, struct error *err)
{
    const struct verb *verb = call->verb;
    if (call->argument_count < verb->least_arguments)
        return error_set(err, ERROR_INVALID, "too few arguments: expected %s", verb->arguments);
    if (call->argument_count > verb->most_arguments)
        return error_set(err, ERROR_INVALID, "unexpected argument \"%s\"",
                         call->arguments[verb->most_arguments]);
    if (verb->runs_command && call->command_count == 0)
        return error_set(err, ERROR_INVALID, "no command to run: expected %s", verb->arguments);
    return 0;
}

int invocation_parse(struct invocation *call, const struct verb *verb, int argc, char **argv,
                     struct error *err)
{
    call->verb = verb;
    call->arguments = arena_alloc(&call->arena, (size_t)argc + 1, sizeof(*call->arguments));
    call->flags = arena_alloc(&call->arena, (size_t)argc + FLAGS_MAX, sizeof(*call->flags));
    if (call->arena.failed)
        return error_no_memory(err);

    int rest = read_flags(call, argc, argv, err);
    if (rest < 0)
        return -1;
    if (verb->runs_command) {
        call->command = argv + rest;
        call->command_count = (size_t)(argc - rest);
    } else {
        while (rest < argc)
            call->arguments[call->argument_count++] = argv[rest++];
    }
    return call->help ? 0 : check_counts(call, err);
}

char *invocation_flag(const struct invocation *call, const char *name)
{
    for (size_t i = call->flag_count; i-- > 0;) {
        if (text_equal(call->flags[i].flag->name, name))
            return call->flags[i].value;
    }
    return NULL;
}

static int fill_field(struct invocation *call, const char *name, const char *value,
                      ProtobufCMessage *request, struct error *err)
{
    /* On the command line a bare number is seconds, whatever the field counts. */
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, name);
    char text[QUANTITY_TEXT_SIZE];
    if (field && field_unit(field) == FIELD_UNIT_MS) {
        uint64_t ms;
        if (quantity_parse_ms(value, &ms, err) < 0)
            return -1;
        value = quantity_format_count(ms, text);
    }
    return protojson_set_field(request, name, value, strlen(value), &call->arena, err);
}

int invocation_fill(struct invocation *call, const struct flag *group, ProtobufCMessage *request,
                    struct error *err)
{
    for (const struct flag *flag = group; flag && flag->name; flag++) {
        for (size_t i = 0; flag->field && i < call->flag_count; i++) {
            if (call->flags[i].flag == flag &&
                fill_field(call, flag->field, call->flags[i].value, request, err) < 0)
                return error_wrap(err, "--%s", flag->name);
        }
    }
    return 0;
}

struct api *invocation_api(struct invocation *call, struct error *err)
{
    if (!call->api && api_open(&call->api, err) < 0)
        return NULL;
    return call->api;
}

void invocation_free(struct invocation *call)
{
    api_close(call->api);
    arena_free(&call->arena);
    *call = (struct invocation){0};
}
