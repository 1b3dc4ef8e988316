#include "cli/verbs/template_build.h"

#include <stdio.h>
#include <string.h>

#include "berth/v1/build.pb-c.h"
#include "cli/build_input.h"
#include "cli/client/events.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/process/signals.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

static const struct flag source_flags[] = {
    {"image", "REF", "a registry's image, an OCI archive or a `docker save` file", .field = NULL},
    {"file", "PATH", "the Dockerfile (default: DIR/Dockerfile)", .letter = 'f'},
    {"build-arg", "K=V", "a value for an ARG; may be repeated", .field = "args"},
    {"target", "STAGE", "the stage to build (default: the last)", .field = "target"},
    {"no-cache", NULL, "reuse nothing from earlier builds", .field = "no_cache"},
    {"plain-http", NULL, "let registries be reached without TLS", .field = "plain_http"},
    {"allow", "RULE", "let the build reach this; may be repeated", .field = "allow"},
    {"deny", "RULE", "never let the build reach this; may be repeated", .field = "deny"},
    {"secret", "NAME", "add this secret to the build's requests", .field = "secrets"},
    {0},
};

static const struct flag template_flags[] = {
    {"cpus", "N", "its sandboxes' default vCPUs", .field = "cpus"},
    {"memory", "SIZE", "their default memory", .field = "memory_bytes", .letter = 'm'},
    {"disk", "SIZE", "their default disk", .field = "disk_bytes"},
    {"start", "LINE", "a command that is already running in each", .field = "start_command"},
    {"ready", "LINE", "a command that succeeds once that is ready", .field = "ready_command"},
    {"ready-timeout", "DURATION", "how long that may take (default: 5m)",
     .field = "ready_timeout_seconds"},
    {"pool", "N", "how many of its sandboxes wait warm", .field = "pool_size"},
    {0},
};

struct reader {
    FILE *log;
    json_t *ended; /* the build, once it has */
};

static void drop_reader(struct reader *reader)
{
    json_decref(reader->ended);
}

/* A terminal gets the steps' output with all but its line ends and tabs escaped. */
static void print_output(FILE *log, ProtobufCBinaryData output)
{
    AUTO(buffer_free) struct buffer text = {0};
    size_t start = 0;
    for (size_t at = 0; isatty(fileno(log)) && at <= output.len; at++) {
        if (at < output.len && (!output.data[at] || !strchr("\n\r\t", output.data[at])))
            continue;
        output_escape(output.data + start, at - start, &text);
        buffer_append(&text, output.data + at, at < output.len);
        start = at + 1;
    }
    (void)(text.data ? fwrite(text.data, 1, text.size, log)
                     : fwrite(output.data, 1, output.len, log));
    (void)fflush(log);
}

static int on_event(void *context, json_t *event, struct error *err)
{
    struct reader *reader = context;
    reader->ended = json_incref(json_object_get(event, "end"));
    if (reader->ended)
        return 1;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__BuildEvent piece = BERTH__V1__BUILD_EVENT__INIT;
    if (protojson_decode(event, PROTOJSON_SKIP_UNKNOWN, &piece.base, &arena, err) < 0)
        return -1;
    if (piece.output.len > 0)
        print_output(reader->log, piece.output);
    return 0;
}

/* Fails as the build did. */
static int follow(struct api *api, char *build_id, struct reader *reader, struct error *err)
{
    Berth__V1__WatchBuildRequest request = BERTH__V1__WATCH_BUILD_REQUEST__INIT;
    request.build_id = build_id;
    struct event_stream stream = {
        .request = {.route = "GET /builds/{build_id}/events", .message = &request.base},
        .on_event = on_event,
        .context = reader,
    };
    if (events_follow(api, &stream, err) < 0)
        return -1;
    const json_t *failure = json_object_get(reader->ended, "error");
    return failure ? api_error_from_json(failure, err) : 0;
}

static int send_input(struct api *api, char *build_id, struct build_input *input, struct error *err)
{
    Berth__V1__BuildUpload heading = BERTH__V1__BUILD_UPLOAD__INIT;
    heading.build_id = build_id;
    const struct api_request request = {
        .route = "PUT /builds/{build_id}/upload",
        .message = &heading.base,
        .upload = build_input_send,
        .context = input,
    };
    json_auto_t *reply = api_send(api, &request, err);
    /* If the build has ended meanwhile, its own error says more. */
    return reply || err->kind == ERROR_PRECONDITION ? 0 : -1;
}

/* Follows a failure on this side, so that the build does not go on unwatched. */
static int abandon(struct api *api, char *build_id, int signal_fd, struct error *err)
{
    int interruption = signals_take(signal_fd);
    Berth__V1__BuildRef ref = BERTH__V1__BUILD_REF__INIT;
    ref.build_id = build_id;
    struct error failure;
    json_auto_t *build = api_call(api, "POST /builds/{build_id}:cancel", &ref.base, &failure);
    if (!build)
        output_note("build %s may still be running: %s", build_id, failure.message);
    else if (interruption)
        output_note("interrupted: build %s was cancelled", build_id);
    return interruption ? SIGNAL_STATUS(interruption) : -1;
}

/* Prints lines of a failed step's output as lines. */
static int report_failure(const char *build_id, struct error *err)
{
    char *rest = err->message;
    output_note("build %s failed: %s", build_id, strsep(&rest, "\n"));
    while (rest)
        output_note("  %s", strsep(&rest, "\n"));
    return EXIT_FAILURE;
}

static int build(struct invocation *call, Berth__V1__Recipe *recipe, struct build_input *input,
                 struct error *err)
{
    recipe->name = call->arguments[0];
    struct api *api = invocation_api(call, err);
    AUTO(drop_fd) int signal_fd = api ? signals_catch(err) : -1;
    if (signal_fd < 0 || invocation_fill(call, template_flags, &recipe->base, err) < 0)
        return -1;
    json_auto_t *started = api_call(api, "POST /builds", &recipe->base, err);
    if (!started)
        return -1;

    api_limits(api)->cancel_fd = signal_fd;
    char *id = (char *)json_string_value(json_object_get(started, "id"));
    bool wants_input = json_is_true(json_object_get(started, "awaits_upload"));
    AUTO(drop_reader) struct reader reader = {.log = stderr};
    output_note("started build %s", id);
    if ((wants_input && send_input(api, id, input, err) < 0) || follow(api, id, &reader, err) < 0)
        return reader.ended ? report_failure(id, err) : abandon(api, id, signal_fd, err);
    if (call->json)
        output_json(reader.ended);
    else
        output_line(json_string_value(json_object_get(reader.ended, "version")));
    return 0;
}

static int run_build(struct invocation *call, struct error *err)
{
    char *image = invocation_flag(call, "image"), *file = invocation_flag(call, "file");
    char *folder = call->arguments[1];
    if (!image == !folder || (image && file))
        return error_set(err, ERROR_INVALID, "give either --image REF or a Dockerfile's folder");
    Berth__V1__Recipe recipe = BERTH__V1__RECIPE__INIT;
    struct build_input input = {0};
    if (invocation_fill(call, source_flags, &recipe.base, err) < 0 ||
        (image ? build_input_image(image, &input, &recipe, err)
               : build_input_folder(folder, file, &call->arena, &input, &recipe, err)) < 0)
        return -1;
    return build(call, &recipe, &input, err);
}

const struct verb template_build_verb = {
    .name = "build",
    .arguments = "NAME (--image REF | DIR)",
    .summary = "Build a template from an image or a Dockerfile, and print its version",
    .details =
        "Steps run in a sandbox, which has no network without --allow. FROM may name\n"
        "another template. Ctrl-C cancels the build.\n"
        "\n"
        "Examples:\n"
        "  berth template build py --image python:3.13-slim\n"
        "  berth template build app . --allow '*' --start ./serve --ready 'curl -f localhost'\n",
    .flags = {source_flags, template_flags},
    .least_arguments = 1,
    .most_arguments = 2,
    .shows = true,
    .run = run_build,
};

static int run_save(struct invocation *call, struct error *err)
{
    Berth__V1__Recipe recipe = BERTH__V1__RECIPE__INIT;
    recipe.sandbox_id = call->arguments[1];
    return build(call, &recipe, NULL, err);
}

const struct verb template_save_verb = {
    .name = "save",
    .arguments = "NAME ID",
    .summary = "Save a sandbox's disk as a template, and print its version",
    .details = "The template has its files, size and variables, but not its processes.\n",
    .flags = {template_flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run_save,
};

static int run_logs(struct invocation *call, struct error *err)
{
    struct api *api = invocation_api(call, err);
    AUTO(drop_reader) struct reader reader = {.log = stdout};
    if (api && follow(api, call->arguments[0], &reader, err) == 0)
        return 0;
    return reader.ended ? report_failure(call->arguments[0], err) : -1;
}

const struct verb template_logs_verb = {
    .name = "logs",
    .arguments = "BUILD",
    .summary = "Print a build's log until it ends, and fail if it did",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_logs,
};
