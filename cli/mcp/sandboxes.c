#include "cli/mcp/tool.h"
#include "cli/output.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define SANDBOX "/sandboxes/{sandbox_id}"

static const char *id_of(const json_t *object)
{
    return json_text(object, "id");
}

/* Is never cancelled, since what it made would then be lost from view. */
static json_t *make(struct tool_call *call, const char *route, const ProtobufCMessage *request,
                    struct error *err)
{
    api_limits(call->api)->cancel_fd = -1;
    return api_call(call->api, route, request, err);
}

static int promise(struct workspace *workspace, uint64_t count, struct error *err)
{
    LOCKED(&workspace->mutex);
    size_t used = json_object_size(workspace->sandboxes) + workspace->promised;
    if (count > workspace->sandbox_limit - used)
        return error_set(err, ERROR_EXHAUSTED,
                         "this session may have %zu sandboxes, and has %zu: delete one first",
                         workspace->sandbox_limit, used);
    workspace->promised += count;
    return 0;
}

/* Settles a promise with the sandboxes that came of it, and lists them in the result. */
static void adopt(struct tool_call *call, uint64_t promised, const json_t *made)
{
    LOCKED(&call->workspace->mutex);
    call->workspace->promised -= promised;
    for (size_t i = 0; i < json_array_size(made); i++) {
        const char *id = id_of(json_array_get(made, i));
        call->text.failed |= json_object_set_new(call->workspace->sandboxes, id, json_true()) < 0;
        buffer_printf(&call->text, "%s%s", i ? "\n" : "", id);
    }
}

static int create(struct tool_call *call, struct error *err)
{
    if (promise(call->workspace, 1, err) < 0)
        return -1;
    json_auto_t *sandbox = make(call, "POST /sandboxes", &call->workspace->recipe->base, err);
    json_auto_t *made = json_pack("[O*]", sandbox);
    adopt(call, 1, made);
    return sandbox ? 0 : -1;
}

static int fork_sandbox(struct tool_call *call, struct error *err)
{
    uint64_t count = tool_number(call, "count", 1);
    if (promise(call->workspace, count, err) < 0)
        return -1;
    Berth__V1__ForkSandboxRequest request = BERTH__V1__FORK_SANDBOX_REQUEST__INIT;
    request.sandbox_id = tool_text(call, "sandbox_id");
    request.count_choice_case = BERTH__V1__FORK_SANDBOX_REQUEST__COUNT_CHOICE_COUNT;
    request.count = (uint32_t)count;
    json_auto_t *reply = make(call, "POST " SANDBOX ":fork", &request.base, err);
    adopt(call, count, json_object_get(reply, "sandboxes"));
    return reply ? 0 : -1;
}

static int checkpoint(struct tool_call *call, struct error *err)
{
    Berth__V1__SandboxRef request = BERTH__V1__SANDBOX_REF__INIT;
    request.sandbox_id = tool_text(call, "sandbox_id");
    json_auto_t *made = make(call, "POST " SANDBOX ":checkpoint", &request.base, err);
    if (!made)
        return -1;
    buffer_append_text(&call->text, id_of(made));
    LOCKED(&call->workspace->mutex);
    if (json_object_set_new(call->workspace->checkpoints, id_of(made),
                            json_string(request.sandbox_id)) < 0)
        return error_no_memory(err);
    return 0;
}

static int rollback(struct tool_call *call, struct error *err)
{
    Berth__V1__RollbackSandboxRequest request = BERTH__V1__ROLLBACK_SANDBOX_REQUEST__INIT;
    request.sandbox_id = tool_text(call, "sandbox_id");
    request.checkpoint_id = tool_text(call, "checkpoint_id");
    json_auto_t *reply = api_call(call->api, "POST " SANDBOX ":rollback", &request.base, err);
    buffer_append_text(&call->text, "Rolled back.");
    return reply ? 0 : -1;
}

/* What is gone already needs no deleting. */
static int discard(struct api *api, const char *route, const ProtobufCMessage *ref,
                   struct error *err)
{
    json_auto_t *reply = api_call(api, route, ref, err);
    return reply || err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

static int discard_sandbox(struct api *api, const char *id, struct error *err)
{
    Berth__V1__SandboxRef ref = BERTH__V1__SANDBOX_REF__INIT;
    ref.sandbox_id = (char *)id;
    return discard(api, "DELETE " SANDBOX, &ref.base, err);
}

static int discard_checkpoint(struct api *api, const char *id, struct error *err)
{
    Berth__V1__CheckpointRef ref = BERTH__V1__CHECKPOINT_REF__INIT;
    ref.checkpoint_id = (char *)id;
    return discard(api, "DELETE /checkpoints/{checkpoint_id}", &ref.base, err);
}

static int delete_sandbox(struct tool_call *call, struct error *err)
{
    if (discard_sandbox(call->api, tool_text(call, "sandbox_id"), err) < 0)
        return -1;
    buffer_append_text(&call->text, "Deleted.");
    LOCKED(&call->workspace->mutex);
    (void)json_object_del(call->workspace->sandboxes, tool_text(call, "sandbox_id"));
    return 0;
}

static void list_checkpoints(json_t *all, const char *sandbox_id, struct buffer *out)
{
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        if (text_equal(json_string_value(json_object_iter_value(at)), sandbox_id))
            buffer_printf(out, "  checkpoint %s\n", json_object_iter_key(at));
    }
}

static int list(struct tool_call *call, struct error *err)
{
    LOCKED(&call->workspace->mutex);
    json_t *all = call->workspace->sandboxes;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        buffer_printf(&call->text, "%s\n", json_object_iter_key(at));
        list_checkpoints(call->workspace->checkpoints, json_object_iter_key(at), &call->text);
    }
    if (call->text.size == 0)
        buffer_append_text(&call->text, "There are none.");
    return 0;
}

static int discard_all(struct api *api, json_t *ids,
                       int (*discard_one)(struct api *, const char *, struct error *))
{
    int result = 0;
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at)) {
        struct error err;
        if (discard_one(api, json_object_iter_key(at), &err) < 0) {
            output_note("could not delete %s: %s", json_object_iter_key(at), err.message);
            result = -1;
        }
    }
    return result;
}

int workspace_clear(struct workspace *workspace, struct api *api)
{
    int sandboxes = discard_all(api, workspace->sandboxes, discard_sandbox);
    return discard_all(api, workspace->checkpoints, discard_checkpoint) < 0 ? -1 : sandboxes;
}

const struct tool create_tool = {
    .name = "create_sandbox",
    .description = "Starts an isolated Linux machine, and returns its sandbox_id. Its files and "
                   "processes last from one call to the next, so reuse it.",
    .run = create,
};

const struct tool list_tool = {
    .name = "list_sandboxes",
    .description = "Lists this session's sandboxes, each with its checkpoints, oldest first.",
    .only_reads = true,
    .run = list,
};

const struct tool checkpoint_tool = {
    .name = "checkpoint_sandbox",
    .description = "Saves a sandbox's files, memory and running processes, and returns a "
                   "checkpoint_id for rollback_sandbox. Use it before a risky step.",
    .parameters = {TOOL_SANDBOX_ID},
    .run = checkpoint,
};

const struct tool rollback_tool = {
    .name = "rollback_sandbox",
    .description = "Puts a sandbox back to one of its checkpoints. All later changes are lost.",
    .parameters = {TOOL_SANDBOX_ID,
                   {"checkpoint_id", JSON_STRING, .description = "From checkpoint_sandbox."}},
    .run = rollback,
};

const struct tool fork_tool = {
    .name = "fork_sandbox",
    .description = "Makes independent copies of a sandbox, with its files and running processes, "
                   "and returns their ids, one to a line. Use it to try several approaches.",
    .parameters = {TOOL_SANDBOX_ID, {"count", JSON_INTEGER, "How many copies. Default 1.", true}},
    .run = fork_sandbox,
};

const struct tool delete_tool = {
    .name = "delete_sandbox",
    .description = "Deletes a sandbox and all that is in it.",
    .parameters = {TOOL_SANDBOX_ID},
    .run = delete_sandbox,
};
