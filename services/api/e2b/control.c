#include "services/api/e2b/control.h"

#include <string.h>

#include "lib/http/uri.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/feeder.h"
#include "services/api/e2b/route.h"
#include "services/api/http/reply.h"
#include "services/api/tenancy/api_key.h"

static const struct e2b_route *const tables[] = {
    e2b_create_routes, e2b_sandbox_routes,  e2b_listing_routes,
    e2b_secret_routes, e2b_snapshot_routes, e2b_template_routes,
    e2b_build_routes,  e2b_archive_routes,  e2b_volume_routes,
};

struct control {
    struct api *api;
    struct rpc_channel *self;
    struct e2b_feeders *feeders;
};

/* Leaves each of `parts` pointing into the path. */
static bool path_matches(const char *pattern, const char *path, const char **parts)
{
    for (; *pattern; pattern++) {
        if (*pattern != '*') {
            if (*pattern != *path++)
                return false;
        } else if (*path && *path != '/') {
            *parts++ = path;
            path += strcspn(path, "/");
        } else {
            return false;
        }
    }
    return !*path;
}

static int check_plain(struct uri_text text, struct error *err)
{
    if (!text_is_plain(text.data, text.size))
        return error_set(err, ERROR_INVALID, "the URL has a NUL, or bytes that are not UTF-8");
    return 0;
}

static int take_route(struct e2b_call *call, const struct e2b_route *route, const char **parts,
                      struct error *err)
{
    call->route = route;
    for (size_t i = 0; i < E2B_PATH_PARTS_MAX && parts[i]; i++) {
        struct uri_text part;
        if (uri_decode(parts[i], strcspn(parts[i], "/"), call->arena, &part, err) < 0 ||
            check_plain(part, err) < 0)
            return -1;
        call->parts[i] = part.data;
    }
    return 0;
}

static int find_route(struct e2b_call *call, struct error *err)
{
    const char *method = http_method(call->http), *path = http_path(call->http);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct e2b_route *route = tables[i]; route->method; route++) {
            const char *parts[E2B_PATH_PARTS_MAX] = {0};
            if (text_equal(route->method, method) && path_matches(route->path, path, parts))
                return take_route(call, route, parts, err);
        }
    }
    /* Not 404, which the SDK would take to mean that the sandbox is gone. */
    return error_set(err, ERROR_UNSUPPORTED, "Berth does not support %.20s %.200s", method, path);
}

static int read_query(struct e2b_call *call, struct error *err)
{
    const char *rest = http_query(call->http);
    struct uri_parameter next;
    int found;
    call->query = json_object();
    while ((found = uri_next_parameter(&rest, call->arena, &next, err)) > 0) {
        if (check_plain(next.value, err) < 0 ||
            check_plain((struct uri_text){next.name, strlen(next.name)}, err) < 0)
            return -1;
        const char *earlier = e2b_query(call, next.name);
        if (json_object_set_new(
                call->query, next.name,
                json_sprintf("%s%s%s", earlier, *earlier ? "," : "", next.value.data)) < 0)
            return error_no_memory(err);
    }
    return found;
}

static int authenticate(struct e2b_call *call, struct error *err)
{
    if (call->route->entry == E2B_BY_LINK)
        return 0;
    const char *key = http_header(call->http, "X-API-Key");
    key = key ?: api_key_from_bearer(http_header(call->http, "Authorization"));
    if (!key)
        return error_set(err, ERROR_UNAUTHENTICATED, "send an API key in the header X-API-Key");
    call->authorization = arena_printf(call->arena, "Bearer %s", key);
    if (!call->authorization)
        return error_no_memory(err);
    if (call->route->entry == E2B_BY_TOKEN)
        return 0;
    if (auth_find_key(call->api, key, call->arena, &call->caller, err) < 0)
        return -1;
    if (!*call->caller.project_id)
        return error_set(err, ERROR_DENIED, "this key has no project: use a project's key");
    return 0;
}

static void fail(struct e2b_call *call, struct error *failure)
{
    unsigned status = failure->kind == ERROR_UNSUPPORTED ? 400 : reply_status(failure);
    /* The SDK repeats these, which is safe only where the call is known to have done nothing. */
    if (status == 504)
        http_add_header(call->http, "Should-Retry", "false");
    reply_advise_retry(call->http, status, failure);
    text_make_utf8(failure->message);
    json_auto_t *body = json_pack("{si ss}", "code", (int)status, "message", failure->message);
    reply_json(call->http, status, body);
}

static int check_size(uint64_t size, struct error *err)
{
    if (size > PROTOJSON_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "the body is too large: the limit is 1 MiB");
    return 0;
}

static int begin(struct e2b_call *call, struct error *err)
{
    if (find_route(call, err) < 0 || authenticate(call, err) < 0 || read_query(call, err) < 0)
        return -1;
    if (http_header(call->http, "Content-Encoding") &&
        !http_header_has(call->http, "Content-Encoding", "identity"))
        return error_set(err, ERROR_INVALID, "send the body as it is, with no Content-Encoding");
    if (!call->route->begin)
        return check_size(http_declared_size(call->http), err);
    http_allow_long_body(call->http);
    return call->route->begin(call, err);
}

static void *on_begin(struct http_request *request, void *context)
{
    const struct control *control = context;
    struct e2b_call *call = arena_alloc(http_arena(request), 1, sizeof(*call));
    if (!call)
        return NULL;
    *call = (struct e2b_call){.api = control->api,
                              .self = control->self,
                              .feeders = control->feeders,
                              .http = request,
                              .arena = http_arena(request)};
    struct error err;
    if (begin(call, &err) < 0)
        fail(call, &err);
    return call;
}

static int gather(struct e2b_call *call, const void *data, size_t size, struct error *err)
{
    if (check_size(call->received.size + size, err) < 0)
        return -1;
    buffer_append(&call->received, data, size);
    return buffer_check(&call->received, err);
}

static void on_receive(void *state, const void *data, size_t size)
{
    struct e2b_call *call = state;
    struct error err;
    if ((call->route->receive ?: gather)(call, data, size, &err) < 0)
        fail(call, &err);
}

static int read_body(struct e2b_call *call, struct error *err)
{
    static const struct e2b_field none[] = {{0}};
    if (call->received.size == 0)
        call->body = json_object();
    else if (!(call->body = protojson_parse(call->received.data, call->received.size, err)))
        return -1;
    if (!json_is_object(call->body))
        return error_set(err, ERROR_INVALID, "the body must be a JSON object");
    return e2b_check_fields(call->body, call->route->fields ?: none, "", err);
}

static void on_finish(void *state)
{
    struct e2b_call *call = state;
    struct error err;
    call->status = call->route->status;
    if ((!call->route->receive && read_body(call, &err) < 0) || call->route->serve(call, &err) < 0)
        fail(call, &err);
    else if (call->reply)
        reply_json(call->http, call->status, call->reply);
    else if (!call->streams)
        http_respond(call->http, call->status, "application/json", "", 0);
}

static void on_release(void *state)
{
    struct e2b_call *call = state;
    rpc_stream_drop(&call->stream);
    json_decref(call->query);
    json_decref(call->body);
    json_decref(call->reply);
    /* It may hold a secret's value. */
    if (call->received.data)
        explicit_bzero(call->received.data, call->received.size);
    buffer_free(&call->received);
}

static int open_door(const struct door_inside *inside, void **out_context, struct error *err)
{
    AUTO(drop_memory) struct control *control = calloc(1, sizeof(*control));
    if (!control)
        return error_no_memory(err);
    *control = (struct control){.api = inside->api, .self = inside->self};
    if (e2b_feeders_new(&control->feeders, err) < 0)
        return -1;
    *out_context = TAKE(control);
    return 0;
}

static void close_door(void *context)
{
    struct control *control = context;
    e2b_feeders_free(control->feeders);
    free(control);
}

const struct door e2b_door = {
    .application = {.begin = on_begin,
                    .receive = on_receive,
                    .finish = on_finish,
                    .release = on_release},
    .open = open_door,
    .close = close_door,
};
