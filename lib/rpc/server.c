#include "lib/rpc/server.h"

#include <errno.h>
#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "lib/log/log.h"
#include "lib/metrics/metrics.h"
#include "lib/rpc/access.h"
#include "lib/rpc/call.h"
#include "lib/rpc/direct.h"
#include "lib/rpc/identity.h"
#include "lib/rpc/pool.h"
#include "lib/rpc/shortcut.h"
#include "lib/rpc/standard.h"
#include "lib/rpc/tls.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "lib/trace/trace.h"

#define SERVICES_MAX 32
#define WAIT_READY_MAX_MS 600000

static struct metric calls = METRIC_COUNTER("berth_grpc_calls_total", "Calls served, by status.",
                                            "grpc_service", "method", "code");
static struct metric durations = METRIC_HISTOGRAM(
    "berth_grpc_call_seconds", "Calls served, from arrival to status.", "grpc_service", "method");
static struct metric in_progress =
    METRIC_GAUGE("berth_grpc_calls_in_progress", "Calls being served.");

/* A call that waits for the server's state to change. */
struct watcher {
    LIST_ENTRY(watcher) link;
    int fd;
};

struct rpc_server {
    void *context;
    char target[PATH_MAX];
    const char *path;
    int lock_fd;
    grpc_server *core;
    bool on_tcp;
    unsigned tls_generation;
    struct pool *pool;
    const struct rpc_service *services[SERVICES_MAX + 1];
    size_t service_count;

    struct batch accepting; /* pending from the start until gRPC has no more calls */
    struct arrival next;
    struct direct_offer direct;
    struct shortcut *shortcut;

    pthread_mutex_t lock;
    _Atomic enum server_state state;
    LIST_HEAD(, watcher) watchers;
};

/* gRPC would take over a live socket without a word, so each has a lock file beside it. */
static int claim_socket(struct rpc_server *server, struct error *err)
{
    char path[PATH_MAX];
    TEXT_COPY(path, server->path);
    if (file_make_folders(dirname(path), 0700, err) < 0 ||
        file_path(path, err, "%s.lock", server->path) < 0)
        return -1;
    server->lock_fd = file_lock(path, false, err);
    if (server->lock_fd < 0 && err->kind == ERROR_CONFLICT)
        return error_set(err, ERROR_CONFLICT, "another server is listening on %s", server->path);
    return server->lock_fd < 0 ? -1 : 0;
}

static int set_up(struct rpc_server *server, const char *target, struct error *err)
{
    TEXT_COPY(server->target, target);
    if (core_socket_path(server->target, &server->path, err) < 0 || claim_socket(server, err) < 0 ||
        core_start(err) < 0 || pool_new(RPC_CALLS_MAX, &server->pool, err) < 0 ||
        rpc_server_add(server, &health_service, err) < 0 ||
        rpc_server_add(server, &reflection_service, err) < 0 ||
        rpc_server_add(server, &reflection_v1alpha_service, err) < 0)
        return -1;

    grpc_arg room[CORE_ARGUMENTS_MAX];
    const grpc_channel_args arguments = core_arguments(rpc_own_identity() != NULL, NULL, room);
    server->core = grpc_server_create(&arguments, NULL);
    grpc_server_register_completion_queue(server->core, core_queue(), NULL);
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();
    int port = grpc_server_add_http2_port(server->core, server->target, credentials);
    grpc_server_credentials_release(credentials);
    if (port == 0)
        return error_set(err, ERROR_INTERNAL, "cannot listen on %s", server->path);
    if (chmod(server->path, SERVER_SOCKET_MODE) < 0)
        return error_errno(err, errno, "set the mode of %s", server->path);
    return 0;
}

int rpc_server_new(const char *target, void *context, struct rpc_server **out, struct error *err)
{
    struct rpc_server *server = calloc(1, sizeof(*server));
    if (!server)
        return error_no_memory(err);
    server->context = context;
    server->lock_fd = -1;
    pthread_mutex_init(&server->lock, NULL);
    if (set_up(server, target, err) < 0) {
        rpc_server_free(server, 0);
        return -1;
    }
    *out = server;
    return 0;
}

int rpc_server_listen(struct rpc_server *server, const char *address, struct error *err)
{
    char full[PATH_MAX];
    if (file_path(full, err, "%s%s", address[0] == ':' ? "[::]" : "", address) < 0 ||
        core_check_address(full, err) < 0 || tls_require(err) < 0)
        return -1;
    server->on_tcp = true;
    grpc_server_credentials *credentials = tls_server_credentials(&server->tls_generation);
    int port = grpc_server_add_http2_port(server->core, full, credentials);
    grpc_server_credentials_release(credentials);
    if (port == 0)
        return error_set(err, ERROR_INVALID,
                         "cannot listen on %s: it is in use, or not an address of this host",
                         address);
    return 0;
}

static const struct rpc_method *find_method(const struct rpc_service *service, const char *name)
{
    for (const struct rpc_method *method = service->methods; method->name; method++) {
        if (text_equal(method->name, name))
            return method;
    }
    return NULL;
}

int rpc_server_add(struct rpc_server *server, const struct rpc_service *service, struct error *err)
{
    const ProtobufCServiceDescriptor *descriptor = service->descriptor;
    if (server->service_count == SERVICES_MAX)
        return error_set(err, ERROR_INTERNAL, "more than %d services", SERVICES_MAX);
    for (const struct rpc_method *method = service->methods; method->name; method++) {
        if (!protobuf_c_service_descriptor_get_method_by_name(descriptor, method->name))
            return error_set(err, ERROR_INTERNAL, "%s has no method %s", descriptor->name,
                             method->name);
    }
    for (unsigned i = 0; i < descriptor->n_methods; i++) {
        if (!find_method(service, descriptor->methods[i].name))
            log_warn("%s.%s has no handler", descriptor->name, descriptor->methods[i].name);
    }
    server->services[server->service_count++] = service;
    return 0;
}

/* Finds the handler for "/package.Service/Method". */
static int route(struct rpc_call *call, struct error *err)
{
    const char *path = core_text(&call->arena, call->arrival.details.method);
    if (!path)
        return error_no_memory(err);
    for (const struct rpc_service **service = call->server->services; *service; service++) {
        const ProtobufCServiceDescriptor *descriptor = (*service)->descriptor;
        const char *rest = path[0] == '/' ? text_after(path + 1, descriptor->name) : NULL;
        call->method = rest && rest[0] == '/' ? find_method(*service, rest + 1) : NULL;
        if (call->method) {
            call->service = *service;
            call->descriptor =
                protobuf_c_service_descriptor_get_method_by_name(descriptor, call->method->name);
            return 0;
        }
    }
    return error_set(err, ERROR_UNSUPPORTED, "there is no method %.200s here", path);
}

static int check_caller(struct rpc_call *call, struct error *err)
{
    int identified = tls_identify(call->arrival.core, &call->peer, err);
    if (identified <= 0)
        return identified;
    if (access_allows(rpc_own_identity()->role, call->peer.role, call->service->descriptor->name,
                      call->method->name))
        return 0;
    char host[ROLE_HOST_SIZE];
    return error_set(err, ERROR_DENIED, "%s has the role %s, which may not call %s.%s here",
                     role_host(call->peer.role, call->peer.name, host), call->peer.role,
                     call->service->descriptor->short_name, call->method->name);
}

static int admit(struct rpc_call *call, struct error *err)
{
    if (!call->server->on_tcp || !call->arrival.core || check_caller(call, err) == 0)
        return 0;
    char *address = grpc_call_get_peer(call->arrival.core);
    log_refusal("refused a call from %s: %s", address, err->message);
    gpr_free(address);
    return -1;
}

int rpc_call_readmit(struct rpc_call *call, struct error *err)
{
    return admit(call, err);
}

static int require_ready(struct rpc_call *call, struct error *err)
{
    enum server_state state = server_state(call);
    if (state == SERVER_READY || call->service == &health_service ||
        call->service == &reflection_service || call->service == &reflection_v1alpha_service)
        return 0;

    const char *patience = rpc_call_metadata(call, METADATA_WAIT_READY);
    uint64_t wait_ms = 0;
    if (patience && quantity_parse_count(patience, &wait_ms, err) < 0)
        return error_wrap(err, METADATA_WAIT_READY);
    if (wait_ms > WAIT_READY_MAX_MS)
        wait_ms = WAIT_READY_MAX_MS;
    if (server_wait_for_change(call, SERVER_NOT_READY, clock_now_ms() + (int64_t)wait_ms, err) < 0)
        return -1;
    state = server_state(call);
    if (state == SERVER_READY)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, "%s is %s", call->service->descriptor->short_name,
                     state == SERVER_STOPPING ? "stopping" : "not ready yet");
}

/* A caller that samples its trace gets a line for each call, once it has shown who it is. */
static enum log_level level_of(enum error_kind outcome)
{
    if (outcome == ERROR_INTERNAL || outcome == ERROR_DATA_LOSS)
        return LOG_LEVEL_ERROR;
    return trace_is_sampled() && outcome != ERROR_UNAUTHENTICATED ? LOG_LEVEL_INFO
                                                                  : LOG_LEVEL_DEBUG;
}

int server_handle(struct rpc_call *call, struct error *err)
{
    *err = (struct error){.kind = ERROR_INTERNAL, .message = "the handler gave no reason"};
    metric_add(&in_progress, NULL, 1);
    if (route(call, err) < 0 || admit(call, err) < 0 || require_ready(call, err) < 0)
        return -1;
    return call_dispatch(call, err);
}

void server_record(const struct rpc_call *call, const struct error *failure)
{
    metric_add(&in_progress, NULL, -1);
    if (!call->method)
        return;
    const char *service = call->service->descriptor->short_name, *method = call->method->name;
    enum error_kind outcome = failure ? failure->kind : ERROR_NONE;
    int64_t took_us = clock_now_us() - call->began_us;
    metric_add(&calls, METRIC_LABELS(service, method, error_kind_name(outcome)), 1);
    metric_observe_us(&durations, METRIC_LABELS(service, method), took_us);
    log_write(level_of(outcome), "%s.%s took %.1f ms: %s", service, method, (double)took_us / 1000,
              failure ? failure->message : "ok");
}

/* A call on its way to a thread. */
struct job {
    struct rpc_server *server;
    struct arrival arrival;
};

static void serve(void *argument)
{
    AUTO(drop_memory) struct job *job = argument;
    struct rpc_call call;
    call_begin(&call, job->server, job->server->context, job->arrival);
    trace_begin(rpc_call_metadata(&call, TRACE_HEADER));

    struct error err;
    const struct error *failure = server_handle(&call, &err) < 0 ? &err : NULL;
    call_finish(&call, failure);
    server_record(&call, failure);
    trace_end();
}

static int hand_over(struct rpc_server *server, struct error *err)
{
    struct job *job = malloc(sizeof(*job));
    if (!job)
        return error_no_memory(err);
    *job = (struct job){server, server->next};
    if (pool_run(server->pool, serve, job, err) < 0) {
        free(job);
        return -1;
    }
    return 0;
}

static void request_call(struct rpc_server *server)
{
    server->next.core = NULL;
    grpc_call_details_init(&server->next.details);
    grpc_metadata_array_init(&server->next.metadata);
    grpc_server_request_call(server->core, &server->next.core, &server->next.details,
                             &server->next.metadata, core_queue(), core_queue(),
                             &server->accepting);
}

static void on_accepted(void *owner, bool ok)
{
    struct rpc_server *server = owner;
    if (!ok) {
        arrival_free(&server->next);
        batch_finish(&server->accepting, false);
        return;
    }
    struct error err;
    if (hand_over(server, &err) < 0) {
        grpc_call_cancel_with_status(server->next.core, (grpc_status_code)err.kind, err.message,
                                     NULL);
        arrival_free(&server->next);
    }
    request_call(server);
}

int rpc_server_start(struct rpc_server *server, struct error *err)
{
    if (server->accepting.pending)
        return error_set(err, ERROR_INTERNAL, "the server has started already");
    for (size_t i = 0; i < server->service_count && !server->shortcut; i++) {
        if (server->services[i]->has_shortcut &&
            shortcut_start(server, server->context, server->path, server->pool, &server->shortcut,
                           err) < 0)
            return -1;
    }
    grpc_server_start(server->core);
    server->accepting = (struct batch){.on_done = on_accepted, .owner = server};
    batch_tag(&server->accepting);
    request_call(server);
    server->direct = (struct direct_offer){
        .server = server, .target = server->target, .context = server->context};
    direct_offer(&server->direct);
    return 0;
}

static void set_state(struct rpc_server *server, enum server_state state)
{
    LOCKED(&server->lock);
    server->state = state;
    for (struct watcher *at = LIST_FIRST(&server->watchers); at; at = LIST_NEXT(at, link))
        (void)eventfd_write(at->fd, 1);
}

void rpc_server_set_ready(struct rpc_server *server, bool ready)
{
    set_state(server, ready ? SERVER_READY : SERVER_NOT_READY);
}

void rpc_server_free(struct rpc_server *server, int64_t deadline_ms)
{
    if (!server)
        return;
    set_state(server, SERVER_STOPPING);
    shortcut_stop(server->shortcut);
    if (server->core) {
        struct batch stopped = {0};
        grpc_server_shutdown_and_notify(server->core, core_queue(), batch_tag(&stopped));
        if (!batch_wait_until(&stopped, deadline_ms))
            grpc_server_cancel_all_calls(server->core);
        batch_wait(&stopped);
        batch_wait(&server->accepting);
    }
    direct_withdraw(&server->direct, deadline_ms);
    pool_free(server->pool);
    shortcut_free(server->shortcut);
    if (server->core)
        grpc_server_destroy(server->core);
    drop_fd(&server->lock_fd);
    pthread_mutex_destroy(&server->lock);
    free(server);
}

const struct rpc_service *const *server_services(const struct rpc_call *call)
{
    return call->server->services;
}

enum server_state server_state(const struct rpc_call *call)
{
    return call->server->state;
}

int server_wait_for_change(struct rpc_call *call, enum server_state known, int64_t deadline_ms,
                           struct error *err)
{
    struct rpc_server *server = call->server;
    int cancel_fd = rpc_call_cancel_fd(call, err);
    if (cancel_fd < 0)
        return -1;
    AUTO(drop_fd) int change_fd = eventfd(0, EFD_CLOEXEC);
    if (change_fd < 0)
        return error_errno(err, errno, "watch the server's state");

    struct watcher watcher = {.fd = change_fd};
    pthread_mutex_lock(&server->lock);
    LIST_INSERT_HEAD(&server->watchers, &watcher, link);
    pthread_mutex_unlock(&server->lock);

    struct pollfd events[] = {{change_fd, POLLIN, 0}, {cancel_fd, POLLIN, 0}};
    while (server->state == known &&
           poll(events, COUNT_OF(events), clock_poll_timeout(deadline_ms)) < 0 && errno == EINTR)
        continue;

    LOCKED(&server->lock);
    LIST_REMOVE(&watcher, link);
    return rpc_call_cancelled(call) ? call_cancellation(call, err) : 0;
}
