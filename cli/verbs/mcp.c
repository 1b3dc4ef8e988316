#include "cli/invocation.h"
#include "cli/mcp/server.h"
#include "cli/process/signals.h"
#include "cli/verbs/create.h"
#include "cli/verbs/verbs.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define OUTPUT_DEFAULT "16K"
#define SANDBOXES_DEFAULT "8"
#define SANDBOXES_MAX 1024

static const struct flag flags[] = {
    {"max-output", "SIZE",
     .help = "the most of a stream or a file in one result (default: " OUTPUT_DEFAULT ")"},
    {"max-sandboxes", "N", .help = "the most sandboxes at once (default: " SANDBOXES_DEFAULT ")"},
    {"persist", NULL, .help = "leave its sandboxes and checkpoints when it ends"},
    {0},
};

static int read_limits(const struct invocation *call, struct workspace *out, struct error *err)
{
    uint64_t bytes, count;
    if (quantity_parse_bytes(invocation_flag(call, "max-output") ?: OUTPUT_DEFAULT, &bytes, err) <
            0 ||
        bytes < KIB || bytes > MIB)
        return error_set(err, ERROR_INVALID, "--max-output must be a size from 1K to 1M");
    if (quantity_parse_count(invocation_flag(call, "max-sandboxes") ?: SANDBOXES_DEFAULT, &count,
                             err) < 0 ||
        count < 1 || count > SANDBOXES_MAX)
        return error_set(err, ERROR_INVALID, "--max-sandboxes must be from 1 to %d", SANDBOXES_MAX);
    out->output_limit = bytes;
    out->sandbox_limit = count;
    return 0;
}

static void write_rules(const char *title, char *const *rules, size_t count, struct buffer *out)
{
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s%s", i ? ", " : title, rules[i], i + 1 == count ? "." : "");
}

/* A model that knows the network's limits does not waste turns on finding them. */
static void write_instructions(const Berth__V1__CreateSandboxRequest *recipe, struct buffer *out)
{
    buffer_append_text(out, "Runs code in isolated Linux sandboxes. Make one with create_sandbox, "
                            "and give its id to the other tools.");
    if (recipe->n_allow == 0)
        buffer_append_text(out, " They have no network.");
    write_rules(" Their network reaches only: ", recipe->allow, recipe->n_allow, out);
    write_rules(" It never reaches: ", recipe->deny, recipe->n_deny, out);
    buffer_append_text(out, " No tool can change that.");
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__CreateSandboxRequest recipe = BERTH__V1__CREATE_SANDBOX_REQUEST__INIT;
    json_auto_t *sandboxes = json_object();
    json_auto_t *checkpoints = json_object();
    struct workspace workspace = {.recipe = &recipe,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .sandboxes = sandboxes,
                                  .checkpoints = checkpoints};
    if (invocation_fill(call, create_flags, &recipe.base, err) < 0 ||
        read_limits(call, &workspace, err) < 0)
        return -1;
    AUTO(buffer_free) struct buffer instructions = {0};
    write_instructions(&recipe, &instructions);
    struct api *api = buffer_check(&instructions, err) < 0 ? NULL : invocation_api(call, err);
    AUTO(drop_fd) int signal_fd = api ? signals_catch(err) : -1;
    if (signal_fd < 0)
        return -1;

    int result = mcp_serve(&workspace, instructions.data, signal_fd, err);
    if (invocation_flag(call, "persist") || workspace_clear(&workspace, api) == 0)
        return result;
    return result < 0 ? -1 : EXIT_FAILURE;
}

const struct verb mcp_verb = {
    .name = "mcp",
    .summary = "Give a model sandboxes, as an MCP server on standard input and output",
    .details = "The flags of 'berth create' apply to each sandbox that the model makes, and it\n"
               "cannot change them or reach other sandboxes. They are deleted when it ends.\n"
               "\n"
               "Example:\n"
               "  berth mcp --memory 1G --allow example.com\n",
    .flags = {create_flags, flags},
    .run = run,
};
