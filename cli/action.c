#include "cli/action.h"

#include "cli/client/api.h"

const struct flag action_no_flags[] = {{0}};

static struct api *prepare(struct invocation *call, ProtobufCMessage *request, struct error *err)
{
    if (invocation_fill(call, call->verb->flags[0], request, err) < 0)
        return NULL;
    return invocation_api(call, err);
}

int action_list(struct invocation *call, const char *route, ProtobufCMessage *request,
                const struct column *columns, struct error *err)
{
    struct api *api = prepare(call, request, err);
    json_auto_t *items = api ? api_list(api, route, request, err) : NULL;
    if (!items)
        return -1;
    if (call->json)
        output_json(items);
    else
        output_table(items, columns);
    return 0;
}

int action_show(struct invocation *call, const char *route, ProtobufCMessage *request,
                struct error *err)
{
    struct api *api = prepare(call, request, err);
    json_auto_t *reply = api ? api_call(api, route, request, err) : NULL;
    if (!reply)
        return -1;
    if (call->json)
        output_json(reply);
    else
        output_details(reply);
    return 0;
}

int action_change(struct invocation *call, const char *route, ProtobufCMessage *request,
                  const char *field, struct error *err)
{
    struct api *api = prepare(call, request, err);
    json_auto_t *reply = api ? api_call(api, route, request, err) : NULL;
    if (!reply)
        return -1;
    if (call->json)
        output_json(reply);
    else if (field)
        output_line(json_string_value(json_object_get(reply, field)));
    return 0;
}

int action_change_each(struct invocation *call, const char *route, ProtobufCMessage *request,
                       char **target, struct error *err)
{
    struct api *api = prepare(call, request, err);
    if (!api)
        return -1;
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < call->argument_count; i++) {
        *target = call->arguments[i];
        json_auto_t *reply = api_call(api, route, request, err);
        if (!reply && (api_was_unreachable(err) || err->kind == ERROR_UNAUTHENTICATED))
            return -1;
        if (!reply) {
            output_note("%s", err->message);
            status = EXIT_FAILURE;
        }
    }
    return status;
}
