#include "services/api/e2b/envd/envd.h"

#include "lib/text/text.h"
#include "services/api/e2b/envd/admit.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/files.h"

static int answer_health(struct envd_call *call, struct error *err)
{
    http_respond(call->http, 204, "text/plain", "", 0);
    return 0;
}

/* A page of any origin may call, since only a token or a signature gives it any right. */
static int answer_preflight(struct envd_call *call, struct error *err)
{
    http_add_header(call->http, "Access-Control-Allow-Methods", "GET, POST");
    http_add_header(call->http, "Access-Control-Allow-Headers",
                    http_header(call->http, "Access-Control-Request-Headers") ?: "*");
    http_add_header(call->http, "Access-Control-Max-Age", "7200");
    return answer_health(call, err);
}

static const struct envd_steps health_steps = {.begin = admit_if_awake, .finish = answer_health};
static const struct envd_steps preflight_steps = {.finish = answer_preflight};

static const struct envd_steps *choose_steps(struct envd_call *call)
{
    const char *method = http_method(call->http);
    const char *path = http_path(call->http);
    if (text_equal(method, "OPTIONS"))
        return &preflight_steps;
    if (text_equal(method, "POST"))
        return text_equal(path, "/files") ? &upload_steps : connect_steps_for(call);
    if (!text_equal(method, "GET") && !text_equal(method, "HEAD"))
        return NULL;
    if (text_equal(path, "/health"))
        return &health_steps;
    return text_equal(path, "/files") ? &download_steps : NULL;
}

static void *on_begin(struct http_request *request, void *context)
{
    const struct door_inside *inside = context;
    struct envd_call *call = arena_alloc(http_arena(request), 1, sizeof(*call));
    if (!call)
        return NULL;
    *call = (struct envd_call){
        .http = request,
        .arena = http_arena(request),
        .api = inside->api,
        .self = inside->self,
        .user = "",
    };
    http_add_header(request, "Access-Control-Allow-Origin", "*");

    struct error err;
    call->steps = choose_steps(call);
    if (!call->steps) {
        error_record(&err, ERROR_NOT_FOUND, "there is no %.20s %.200s in a sandbox's protocol",
                     http_method(request), http_path(request));
        envd_refuse(call, &err);
        return NULL;
    }
    if (call->steps->begin && call->steps->begin(call, &err) < 0)
        envd_refuse(call, &err);
    return call;
}

static void on_receive(void *state, const void *data, size_t size)
{
    struct envd_call *call = state;
    struct error err;
    if (call->steps->receive && call->steps->receive(call, data, size, &err) < 0)
        (call->steps->fail ?: envd_refuse)(call, &err);
}

static void on_finish(void *state)
{
    struct envd_call *call = state;
    struct error err;
    if (call->steps->finish(call, &err) < 0)
        (call->steps->fail ?: envd_refuse)(call, &err);
}

static void on_release(void *state)
{
    struct envd_call *call = state;
    rpc_stream_drop(&call->stream);
    if (call->steps->release && call->state)
        call->steps->release(call);
}

const struct door envd_door = {
    .application = {.begin = on_begin,
                    .receive = on_receive,
                    .finish = on_finish,
                    .release = on_release},
};
