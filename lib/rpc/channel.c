#include "lib/rpc/channel.h"

#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/rpc/call.h"
#include "lib/rpc/tls.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define RETRY_MS 20
#define RETRY_TCP_MS 200
#define REBALANCE_MS 120000
/* How long a wait for a connection goes without seeing whether it is still wanted. */
#define WATCH_MS 100

/* After a failed connection, gRPC fails every call until its next try, and keeps trying whether or
 * not anyone calls. So we replace a gRPC channel that has failed: the new one is idle until a call
 * needs it, and then connects at once. */
struct rpc_channel {
    char *target;
    char name[ROLE_HOST_SIZE + 64];
    char host[ROLE_HOST_SIZE]; /* what the server's certificate must say; empty on a Unix socket */
    pthread_mutex_t lock;
    struct link *current;
    bool has_replicas;
};

struct link {
    grpc_channel *core;
    atomic_uint holders;
    unsigned generation; /* of our certificate */
    int64_t made_ms;
    bool was_connected;
};

void link_release(struct link *link)
{
    if (!link || --link->holders > 0)
        return;
    grpc_channel_destroy(link->core);
    gpr_free(link);
}

static void renew(struct rpc_channel *channel)
{
    bool tcp = *channel->host;
    link_release(channel->current);
    /* Like all of gRPC's own allocations, this one cannot fail. */
    struct link *link = channel->current = gpr_malloc(sizeof(*link));
    *link = (struct link){
        .holders = 1, .generation = tcp ? tls_generation() : 0, .made_ms = clock_now_ms()};
    grpc_channel_credentials *credentials =
        tcp ? tls_client_credentials() : grpc_insecure_credentials_create();
    grpc_arg room[CORE_ARGUMENTS_MAX];
    const grpc_channel_args arguments = core_arguments(tcp, tcp ? channel->host : NULL, room);
    link->core = grpc_channel_create(channel->target, credentials, &arguments);
    grpc_channel_credentials_release(credentials);
}

/* Over TCP, a new certificate needs a new connection, a lost connection a new look-up of the name,
 * and a new replica a chance to be chosen. Calls in progress finish on the old connection. */
static bool is_outdated(const struct rpc_channel *channel)
{
    const struct link *link = channel->current;
    return link->generation != tls_generation() ||
           (channel->has_replicas && clock_now_ms() - link->made_ms > REBALANCE_MS) ||
           (link->was_connected &&
            grpc_channel_check_connectivity_state(link->core, 0) == GRPC_CHANNEL_IDLE);
}

/* A service's usual socket is NAME/grpc.sock. */
static void choose_name(struct rpc_channel *channel, const char *path)
{
    char copy[PATH_MAX];
    TEXT_COPY(copy, path);
    if (text_equal(strrchr(path, '/'), "/grpc.sock"))
        text_format(channel->name, sizeof(channel->name), "the %s service",
                    basename(dirname(copy)));
    else
        text_format(channel->name, sizeof(channel->name), "the service at %s", path);
}

static int open_channel(const struct rpc_channel *draft, const char *scheme, const char *target,
                        struct rpc_channel **out, struct error *err)
{
    if (core_start(err) < 0)
        return -1;
    AUTO(drop_memory) struct rpc_channel *channel = malloc(sizeof(*channel));
    if (!channel)
        return error_no_memory(err);
    *channel = *draft;
    if (asprintf(&channel->target, "%s%s", scheme, target) < 0)
        return error_no_memory(err);
    pthread_mutex_init(&channel->lock, NULL);
    renew(channel);
    *out = TAKE(channel);
    return 0;
}

int rpc_channel_new(const char *target, struct rpc_channel **out, struct error *err)
{
    const char *path;
    if (core_socket_path(target, &path, err) < 0)
        return -1;
    struct rpc_channel draft = {0};
    choose_name(&draft, path);
    return open_channel(&draft, "", target, out, err);
}

int rpc_channel_new_to(const char *target, const char *role, const char *node,
                       struct rpc_channel **out, struct error *err)
{
    if (text_after(target, "unix:"))
        return rpc_channel_new(target, out, err);
    struct rpc_identity checked;
    if (core_check_address(target, err) < 0 || tls_require(err) < 0 ||
        (node && role_make_identity(role, node, &checked, err) < 0))
        return -1;
    struct rpc_channel draft = {.has_replicas = !node};
    role_host(role, node ? node : "", draft.host);
    text_format(draft.name, sizeof(draft.name), "the %s service %s %s", role,
                node ? "of node" : "at", node ? node : target);
    return open_channel(&draft, "dns:///", target, out, err);
}

int rpc_dial(const char *name, const ProtobufCServiceDescriptor *service, struct rpc_stub *out,
             struct error *err)
{
    char target[PATH_MAX], key[CONFIG_KEY_SIZE];
    const char *role = text_equal(name, "injection") ? "credential" : name;
    out->service = service;
    if (config_grpc_target(name, target, err) < 0 ||
        rpc_channel_new_to(target, role, NULL, &out->channel, err) < 0)
        return error_wrap(err, "%s", config_key(name, "GRPC", key));
    return 0;
}

void rpc_channel_free(struct rpc_channel *channel)
{
    if (!channel)
        return;
    link_release(channel->current);
    pthread_mutex_destroy(&channel->lock);
    free(channel->target);
    free(channel);
}

const char *channel_name(const struct rpc_channel *channel)
{
    return channel->name;
}

const char *channel_target(const struct rpc_channel *channel)
{
    return channel->target;
}

/* With the lock held, which is let go meanwhile. */
static void wait_for_change(struct rpc_channel *channel, grpc_connectivity_state state)
{
    struct batch watch = {0};
    grpc_channel_watch_connectivity_state(channel->current->core, state,
                                          core_timespec(clock_now_ms() + WATCH_MS), core_queue(),
                                          batch_tag(&watch));
    pthread_mutex_unlock(&channel->lock);
    batch_wait(&watch);
    pthread_mutex_lock(&channel->lock);
}

/* Over TCP the cause may be a name or a certificate. gRPC tells it only in a call's status. */
static int explain_failure(struct rpc_channel *channel, struct error *err)
{
    if (!*channel->host)
        return error_set(err, ERROR_UNAVAILABLE, "%s is down", channel->name);
    grpc_call *call = grpc_channel_create_call(channel->current->core, NULL, 0, core_queue(),
                                               grpc_slice_from_static_string("/none/None"), NULL,
                                               core_timespec(clock_now_ms() + WATCH_MS), NULL);
    grpc_metadata_array trailers = {0};
    grpc_status_code status;
    grpc_slice details = grpc_empty_slice();
    const grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {.trailing_metadata = &trailers,
                                        .status = &status,
                                        .status_details = &details}},
    };
    batch_run(call, ops, COUNT_OF(ops));
    error_record(err, ERROR_UNAVAILABLE, "%.*s", (int)GRPC_SLICE_LENGTH(details),
                 (const char *)GRPC_SLICE_START_PTR(details));
    grpc_slice_unref(details);
    grpc_metadata_array_destroy(&trailers);
    grpc_call_unref(call);

    static const char preamble[] = "last error: UNKNOWN: ";
    const char *cause = strstr(err->message, preamble);
    return error_set(err, ERROR_UNAVAILABLE, "%s is down: %s", channel->name,
                     cause ? cause + strlen(preamble) : err->message);
}

/* With the lock held, which is let go meanwhile. */
static int connect_channel(struct rpc_channel *channel, const struct rpc_call *parent,
                           struct channel_deadlines deadlines, struct error *err)
{
    /* A failure that we find on arrival says nothing about the server as it is now. */
    for (bool tried = false;; tried = true) {
        grpc_connectivity_state state =
            grpc_channel_check_connectivity_state(channel->current->core, 1);
        if (state == GRPC_CHANNEL_READY)
            return 0;
        if (parent && rpc_call_cancelled(parent))
            return call_cancellation(parent, err);
        if (clock_now_ms() >= deadlines.call_ms)
            return error_set(err, ERROR_DEADLINE, "could not reach %s in time", channel->name);
        if (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING) {
            wait_for_change(channel, state);
            continue;
        }

        int result =
            tried && clock_now_ms() >= deadlines.connect_ms ? explain_failure(channel, err) : 0;
        renew(channel);
        if (result < 0)
            return -1;
        if (!tried)
            continue;
        pthread_mutex_unlock(&channel->lock);
        clock_sleep_ms(*channel->host ? RETRY_TCP_MS : RETRY_MS);
        pthread_mutex_lock(&channel->lock);
    }
}

int channel_create_call(struct rpc_channel *channel, const char *path,
                        const struct rpc_call *parent, struct channel_deadlines deadlines,
                        grpc_call **out, struct link **out_link, struct error *err)
{
    LOCKED(&channel->lock);
    if (*channel->host && is_outdated(channel))
        renew(channel);
    if (connect_channel(channel, parent, deadlines, err) < 0)
        return -1;
    channel->current->was_connected = true;
    channel->current->holders++;
    *out_link = channel->current;
    grpc_slice method = grpc_slice_from_copied_string(path);
    *out = grpc_channel_create_call(channel->current->core, NULL, 0, core_queue(), method, NULL,
                                    core_timespec(deadlines.call_ms), NULL);
    grpc_slice_unref(method);
    return 0;
}
