#include "berth/v1/build.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/template_build.h"
#include "cli/verbs/verbs.h"
#include "lib/text/buffer.h"

static void format_version(json_t *template, struct buffer *out)
{
    const char *version = json_string_value(json_object_get(template, "version"));
    buffer_printf(out, "%.20s", version ? version : "-");
}

static const struct column columns[] = {
    {"NAME", .field = "name"},
    {"VERSION", .format = format_version},
    {"CPUS", .field = "default_shape.cpus"},
    {"MEMORY", .field = "default_shape.memory_bytes"},
    {"DISK", .field = "default_shape.disk_bytes"},
    {"POOL", .field = "pool_size"},
    {"CREATED", .field = "created_at"},
    {0},
};

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListTemplatesRequest request = BERTH__V1__LIST_TEMPLATES_REQUEST__INIT;
    return action_list(call, "GET /templates", &request.base, columns, err);
}

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List templates, with the default size of their sandboxes",
    .shows = true,
    .run = run_ls,
};

static int run_show(struct invocation *call, struct error *err)
{
    Berth__V1__TemplateName request = BERTH__V1__TEMPLATE_NAME__INIT;
    request.name = call->arguments[0];
    return action_show(call, "GET /templates/{name}", &request.base, err);
}

static const struct verb show = {
    .name = "show",
    .arguments = "NAME",
    .summary = "Show the version that a name points at",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_show,
};

static const struct flag set_flags[] = {
    {"pool", "N", "how many of its sandboxes wait warm", .field = "pool_size"},
    {0},
};

static int run_set(struct invocation *call, struct error *err)
{
    Berth__V1__UpdateTemplateRequest request = BERTH__V1__UPDATE_TEMPLATE_REQUEST__INIT;
    request.name = call->arguments[0];
    return action_change(call, "PATCH /templates/{name}", &request.base, NULL, err);
}

static const struct verb set = {
    .name = "set",
    .arguments = "NAME",
    .summary = "Change the size of a template's warm pool",
    .flags = {set_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_set,
};

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__TemplateName request = BERTH__V1__TEMPLATE_NAME__INIT;
    return action_change_each(call, "DELETE /templates/{name}", &request.base, &request.name, err);
}

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "NAME...",
    .summary = "Delete templates that no sandbox or checkpoint uses",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

static const struct column build_columns[] = {
    {"ID", .field = "id"},
    {"TEMPLATE", .field = "template"},
    {"STATE", .field = "state"},
    {"CREATED", .field = "created_at"},
    {0},
};

static int run_builds(struct invocation *call, struct error *err)
{
    Berth__V1__ListBuildsRequest request = BERTH__V1__LIST_BUILDS_REQUEST__INIT;
    return action_list(call, "GET /builds", &request.base, build_columns, err);
}

static const struct verb builds = {
    .name = "builds",
    .summary = "List the last day's builds",
    .shows = true,
    .run = run_builds,
};

static int run_cancel(struct invocation *call, struct error *err)
{
    Berth__V1__BuildRef request = BERTH__V1__BUILD_REF__INIT;
    return action_change_each(call, "POST /builds/{build_id}:cancel", &request.base,
                              &request.build_id, err);
}

static const struct verb cancel = {
    .name = "cancel",
    .arguments = "BUILD...",
    .summary = "Stop builds",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_cancel,
};

const struct verb template_verb = {
    .name = "template",
    .summary = "Build and manage what sandboxes are made from",
    .subverbs =
        (const struct verb *const[]){&template_build_verb, &template_save_verb, &ls, &show, &set,
                                     &rm, &builds, &template_logs_verb, &cancel, NULL},
};
