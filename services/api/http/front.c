#include "services/api/http/front.h"

#include <strings.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/rpc/client.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/http/reply.h"

static const struct http_limits limits = {
    .connections = 2048,
    .head_bytes = 32 * 1024UL,
    .request_ms = 60000,
    .stall_seconds = 600,
};

struct http_front {
    struct door_inside inside;
    const struct door *doors[DOOR_COUNT]; /* those that are open */
    struct http_application applications[DOOR_COUNT];
    bool plain_from_anywhere;
    struct http_server *server;
};

static void *on_begin(struct http_request *request, void *context)
{
    const struct http_front *front = context;
    enum door_kind kind = door_choose(request);
    bool is_probe = kind == DOOR_NATIVE && text_equal(http_path(request), "/healthz");
    if (!front->plain_from_anywhere && !is_probe && !http_is_tls(request) &&
        !http_is_local(request)) {
        struct error err;
        error_record(&err, ERROR_DENIED, "this Berth takes no plain HTTP: use https://");
        reply_error(request, &err);
        return NULL;
    }
    return http_hand_over(request, &front->applications[front->doors[kind] ? kind : DOOR_NATIVE]);
}

static void on_malformed(struct http_request *request, unsigned status, const char *reason)
{
    struct error err;
    error_record(&err, ERROR_INVALID, "%s", reason);
    reply_error_as(request, status, &err);
}

static int open_doors(struct http_front *front, struct api *api,
                      const struct door *const doors[DOOR_COUNT], struct error *err)
{
    front->inside.api = api;
    char target[PATH_MAX];
    if (config_grpc_socket("api", target, err) < 0 ||
        rpc_channel_new(target, &front->inside.self, err) < 0)
        return -1;
    for (size_t i = 0; i < DOOR_COUNT; i++) {
        if (!doors[i])
            continue;
        struct http_application *application = &front->applications[i];
        *application = doors[i]->application;
        application->context = &front->inside;
        if (doors[i]->open && doors[i]->open(&front->inside, &application->context, err) < 0)
            return -1;
        front->doors[i] = doors[i];
    }
    return 0;
}

static int read_security(struct http_front *front, struct http_tls *tls, struct error *err)
{
    tls->certificate = config_text("BERTH_HTTPS_CERT", NULL);
    tls->key = config_text("BERTH_HTTPS_KEY", NULL);
    if (!tls->certificate != !tls->key)
        return error_set(err, ERROR_INVALID, "set both BERTH_HTTPS_CERT and BERTH_HTTPS_KEY");
    const char *plain = config_text("BERTH_PLAIN_HTTP", tls->key ? "loopback" : "any");
    front->plain_from_anywhere = strcasecmp(plain, "any") == 0;
    if (!front->plain_from_anywhere && strcasecmp(plain, "loopback") != 0)
        return error_set(err, ERROR_INVALID,
                         "BERTH_PLAIN_HTTP must be any or loopback, not \"%.64s\"", plain);
    return door_check_domain(err);
}

static int start_listening(struct http_front *front, struct error *err)
{
    const struct http_application application = {
        .context = front, .refuse = on_malformed, .begin = on_begin};
    const char *address = config_text("BERTH_LISTEN", "127.0.0.1:7070");
    struct http_tls tls;
    if (read_security(front, &tls, err) < 0)
        return -1;
    if (http_server_start_tls(address, &tls, &limits, &application, &front->server, err) < 0)
        return error_wrap(err, "BERTH_LISTEN");
    log_info("serving %s on %s", tls.key ? "HTTP and HTTPS" : "HTTP", address);
    return 0;
}

int http_front_start(struct api *api, const struct door *const doors[DOOR_COUNT],
                     struct http_front **out, struct error *err)
{
    struct http_front *front = calloc(1, sizeof(*front));
    if (!front)
        return error_no_memory(err);
    if (open_doors(front, api, doors, err) < 0 || start_listening(front, err) < 0) {
        http_front_stop(front);
        return -1;
    }
    *out = front;
    return 0;
}

void http_front_stop(struct http_front *front)
{
    if (!front)
        return;
    http_server_stop(front->server);
    for (size_t i = 0; i < DOOR_COUNT; i++) {
        if (front->doors[i] && front->doors[i]->close)
            front->doors[i]->close(front->applications[i].context);
    }
    rpc_channel_free(front->inside.self);
    free(front);
}
