#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdbool.h>

#include "berth/v1/api.pb-c.h"
#include "cli/client/api.h"
#include "lib/text/buffer.h"

/* What the tools of one MCP server share. */
struct workspace {
    /* Every sandbox starts from this, so no model chooses its own network, secrets or size. */
    const Berth__V1__CreateSandboxRequest *recipe;
    size_t output_limit;
    size_t sandbox_limit;

    pthread_mutex_t mutex;
    /* Ids, as the keys of objects. A model reaches no others, whatever the API key could. */
    json_t *sandboxes, *checkpoints;
    size_t promised; /* sandboxes that are being made */
};

/* One use of a tool, on a thread of its own. */
struct tool_call {
    struct workspace *workspace;
    struct api *api;
    json_t *arguments;  /* they fit the tool's parameters */
    struct buffer text; /* the result, as UTF-8 */
    json_t *image;      /* optional: one more item of the result's content */
};

struct tool_parameter {
    const char *name;
    json_type type; /* JSON_STRING, JSON_INTEGER (never negative), or JSON_TRUE for a boolean */
    const char *description;
    bool optional;
};

#define TOOL_PARAMETERS_MAX 5

struct tool {
    const char *name;
    const char *description;
    struct tool_parameter parameters[TOOL_PARAMETERS_MAX + 1];
    bool only_reads;
    int (*run)(struct tool_call *call, struct error *err);
};

// clang-format off
#define TOOL_SANDBOX_ID {"sandbox_id", JSON_STRING, .description = "From create_sandbox or fork_sandbox."}
// clang-format on

extern const struct tool create_tool, list_tool, checkpoint_tool, rollback_tool, fork_tool,
    delete_tool, run_tool, read_tool, write_tool;

/* The result of tools/list: a new reference, or NULL. */
json_t *tool_list(void);

/* NULL if there is none of that name. */
const struct tool *tool_find(const char *name);

/* Checks the arguments, and that any sandbox they name is the workspace's, and runs the tool. */
int tool_run(const struct tool *tool, struct tool_call *call, struct error *err);

/* An argument, or "", no bytes or `fallback` if it was left out. */
char *tool_text(const struct tool_call *call, const char *name);
ProtobufCBinaryData tool_bytes(const struct tool_call *call, const char *name);
uint64_t tool_number(const struct tool_call *call, const char *name, uint64_t fallback);

/* Deletes the workspace's sandboxes and checkpoints, and reports those that it could not. */
int workspace_clear(struct workspace *workspace, struct api *api);
