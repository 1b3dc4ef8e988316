#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/client/api.h"
#include "cli/forward.h"
#include "cli/verbs/verbs.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define PORT_ROUTE "/sandboxes/{sandbox_id}/ports/{port}"

static const struct flag forward_flags[] = {
    {"local", "PORT", .help = "the port to listen on (default: a free one)", .letter = 'l'},
    {0},
};

static const struct flag expose_flags[] = {
    {"public", NULL, "let in anyone who knows the URL", .field = "public"},
    {0},
};

static const struct column columns[] = {
    {"PORT", .field = "port"},
    {"PUBLIC", .field = "public"},
    {"URL", .field = "url"},
    {0},
};

static int parse_port(const char *text, uint32_t *out, struct error *err)
{
    uint64_t number;
    if (quantity_parse_count(text, &number, err) < 0 || number < 1 || number > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "a port is a number from 1 to 65535, not \"%.64s\"",
                         text);
    *out = (uint32_t)number;
    return 0;
}

static int check_sandbox(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef ref = BERTH__V1__SANDBOX_REF__INIT;
    ref.sandbox_id = call->arguments[0];
    struct api *api = invocation_api(call, err);
    json_auto_t *ports =
        api ? api_call(api, "GET /sandboxes/{sandbox_id}/ports", &ref.base, err) : NULL;
    return ports ? 0 : -1;
}

static int run_forward(struct invocation *call, struct error *err)
{
    Berth__V1__PortRef target = BERTH__V1__PORT_REF__INIT;
    target.sandbox_id = call->arguments[0];
    const char *given = invocation_flag(call, "local");
    uint32_t wanted = 0;
    if (parse_port(call->arguments[1], &target.port, err) < 0 ||
        (given && parse_port(given, &wanted, err) < 0) || check_sandbox(call, err) < 0)
        return -1;
    uint16_t local = (uint16_t)wanted;
    AUTO(drop_fd) int listener = forward_listen(&local, err);
    if (listener < 0)
        return -1;

    char address[32];
    text_format(address, sizeof(address), "127.0.0.1:%u", local);
    json_auto_t *value = json_pack("{ss}", "address", address);
    if (call->json)
        output_json_line(value);
    else
        output_line(address);
    (void)fflush(stdout);
    (void)signal(SIGPIPE, SIG_IGN);
    return forward_serve(listener, &target, err);
}

static int run_expose(struct invocation *call, struct error *err)
{
    Berth__V1__ExposePortRequest request = BERTH__V1__EXPOSE_PORT_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    if (parse_port(call->arguments[1], &request.port, err) < 0 ||
        invocation_fill(call, expose_flags, &request.base, err) < 0)
        return -1;
    struct api *api = invocation_api(call, err);
    json_auto_t *port = api ? api_call(api, "PUT " PORT_ROUTE, &request.base, err) : NULL;
    if (!port)
        return -1;
    const char *url = json_string_value(json_object_get(port, "url"));
    const char *token = json_string_value(json_object_get(port, "token"));
    if (call->json)
        output_json(port);
    else if (request.public_ || !url || !token)
        output_line(url);
    else
        output_line(arena_printf(&call->arena, "%s/?berth_port_token=%s", url, token));
    return 0;
}

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListPortsRequest request = BERTH__V1__LIST_PORTS_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    return action_list(call, "GET /sandboxes/{sandbox_id}/ports", &request.base, columns, err);
}

static int run_close(struct invocation *call, struct error *err)
{
    Berth__V1__PortRef request = BERTH__V1__PORT_REF__INIT;
    request.sandbox_id = call->arguments[0];
    if (parse_port(call->arguments[1], &request.port, err) < 0)
        return -1;
    return action_change(call, "DELETE " PORT_ROUTE, &request.base, NULL, err);
}

static const struct verb expose = {
    .name = "expose",
    .arguments = "ID PORT",
    .summary = "Print a URL for a port's HTTP and WebSockets",
    .details = "Unless the port is public, the URL holds a token for that port alone.\n",
    .flags = {expose_flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run_expose,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .arguments = "ID",
    .summary = "List a sandbox's exposed ports",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_ls,
};

static const struct verb close_verb = {
    .name = "close",
    .alias = "rm",
    .arguments = "ID PORT",
    .summary = "End a port's token, and its being public",
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run_close,
};

const struct verb port_verb = {
    .name = "port",
    .arguments = "ID PORT",
    .summary = "Forward a local TCP port to a sandbox's, and print its address",
    .details = "It runs until it is stopped. Each connection wakes the sandbox if need be.\n"
               "\n"
               "Example:\n"
               "  berth port $ID 5432 --local 15432\n",
    .flags = {forward_flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run_forward,
    .subverbs = (const struct verb *const[]){&expose, &ls, &close_verb, NULL},
};
