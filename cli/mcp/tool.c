#include "cli/mcp/tool.h"

#include <string.h>

#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

static const struct tool *const tools[] = {
    &create_tool,     &run_tool,      &read_tool, &write_tool,  &list_tool,
    &checkpoint_tool, &rollback_tool, &fork_tool, &delete_tool,
};

static const char *type_name(json_type type)
{
    return type == JSON_STRING ? "string" : type == JSON_INTEGER ? "integer" : "boolean";
}

static json_t *describe(const struct tool *tool)
{
    json_auto_t *properties = json_object();
    json_auto_t *required = json_array();
    for (const struct tool_parameter *at = tool->parameters; at->name; at++) {
        json_t *schema =
            json_pack("{ss ss}", "type", type_name(at->type), "description", at->description);
        if (json_object_set_new(properties, at->name, schema) < 0 ||
            (!at->optional && json_array_append_new(required, json_string(at->name)) < 0))
            return NULL;
    }
    return json_pack("{ss ss s{ss sO sO sb} s{sb}}", "name", tool->name, "description",
                     tool->description, "inputSchema", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->only_reads);
}

json_t *tool_list(void)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (json_array_append_new(list, describe(tools[i])) < 0)
            return NULL;
    }
    return json_pack("{sO}", "tools", list);
}

const struct tool *tool_find(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(tools); i++) {
        if (text_equal(tools[i]->name, name))
            return tools[i];
    }
    return NULL;
}

static int check_argument(const struct tool_parameter *parameter, const json_t *value,
                          struct error *err)
{
    if (!value || json_is_null(value))
        return parameter->optional ? 0
                                   : error_set(err, ERROR_INVALID, "%s is needed", parameter->name);
    if (parameter->type != (json_is_false(value) ? JSON_TRUE : json_typeof(value)))
        return error_set(err, ERROR_INVALID, "%s must be of the type %s", parameter->name,
                         type_name(parameter->type));
    if (json_integer_value(value) < 0)
        return error_set(err, ERROR_INVALID, "%s must not be negative", parameter->name);
    return 0;
}

static int check_arguments(const struct tool *tool, json_t *arguments, struct error *err)
{
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at)) {
        const struct tool_parameter *parameter = tool->parameters;
        while (parameter->name && !text_equal(parameter->name, json_object_iter_key(at)))
            parameter++;
        if (!parameter->name)
            return error_set(err, ERROR_INVALID, "%s has no argument \"%.64s\"", tool->name,
                             json_object_iter_key(at));
    }
    for (const struct tool_parameter *at = tool->parameters; at->name; at++) {
        if (check_argument(at, json_object_get(arguments, at->name), err) < 0)
            return -1;
    }
    return 0;
}

static int check_owned(const struct tool_call *call, const char *name, const json_t *owned,
                       struct error *err)
{
    LOCKED(&call->workspace->mutex);
    if (json_object_get(call->arguments, name) && !json_object_get(owned, tool_text(call, name)))
        return error_set(err, ERROR_NOT_FOUND,
                         "this session has nothing with the %s \"%.64s\"; see list_sandboxes", name,
                         tool_text(call, name));
    return 0;
}

int tool_run(const struct tool *tool, struct tool_call *call, struct error *err)
{
    if (check_arguments(tool, call->arguments, err) < 0 ||
        check_owned(call, "sandbox_id", call->workspace->sandboxes, err) < 0 ||
        check_owned(call, "checkpoint_id", call->workspace->checkpoints, err) < 0 ||
        tool->run(call, err) < 0)
        return -1;
    return buffer_check(&call->text, err);
}

char *tool_text(const struct tool_call *call, const char *name)
{
    return (char *)json_text(call->arguments, name);
}

ProtobufCBinaryData tool_bytes(const struct tool_call *call, const char *name)
{
    return (ProtobufCBinaryData){json_string_length(json_object_get(call->arguments, name)),
                                 (uint8_t *)tool_text(call, name)};
}

uint64_t tool_number(const struct tool_call *call, const char *name, uint64_t fallback)
{
    const json_t *value = json_object_get(call->arguments, name);
    return json_is_integer(value) ? (uint64_t)json_integer_value(value) : fallback;
}
