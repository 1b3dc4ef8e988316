#include "services/vm/member.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "berth/v1/membership.pb-c.h"
#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/rpc/client.h"
#include "lib/rpc/identity.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/vm/node.h"

#define BEAT_TIMEOUT_MS 5000
#define RETRY_MS 500
#define VERSION_WORD "1 "
#define STATE_FILE_MAX 128

struct member {
    struct rpc_stub api;
    struct arena arena;
    Berth__V1__HeartbeatRequest request;
    char instance[ID_SIZE];
    atomic_bool has_joined;

    struct node *node; /* NULL unless the thread runs */
    struct death_watch deaths;
    int stop_fd;
    pthread_t thread;
};

/* Outside the service's own folder, so that the node is the same one after --clean. */
static int state_path(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/member", config_node_dir());
}

static int save_state(const struct member *member, uint64_t epoch, struct error *err)
{
    char path[PATH_MAX], text[STATE_FILE_MAX];
    text_format(text, sizeof(text), VERSION_WORD "%" PRIu64 " %s\n", epoch, member->instance);
    return state_path(path, err) < 0 ? -1 : file_replace(path, text, strlen(text), 0600, true, err);
}

static int load_state(struct member *member, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer text = {0};
    if (state_path(path, err) < 0 || file_read(path, STATE_FILE_MAX, &text, err) < 0) {
        id_generate(member->instance);
        return err->errnum == ENOENT ? save_state(member, 0, err) : -1;
    }
    const char *fields = text.size ? text_after(text.data, VERSION_WORD) : NULL;
    char *rest = NULL;
    if (fields)
        member->request.epoch = strtoull(fields, &rest, 10);
    if (!rest || !TEXT_COPY(member->instance, text_trim(rest)) || !id_is_valid(member->instance))
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged, or from a later release", path);
    return 0;
}

static char *advertise(struct member *member, const char *address, const char *service,
                       const char *default_port)
{
    const char *listen = config_grpc_listen(service);
    const char *port = listen ? strrchr(listen, ':') : NULL;
    bool is_ipv6 = strchr(address, ':') && *address != '[';
    return arena_printf(&member->arena, "%s%s%s%s", is_ipv6 ? "[" : "", address, is_ipv6 ? "]" : "",
                        port ? port : default_port);
}

int member_dial_api(struct rpc_stub *out, struct error *err)
{
    const char *target = config_text("BERTH_API_GRPC", "unix:");
    if (!rpc_own_identity() || text_after(target, "unix:"))
        return error_set(
            err, ERROR_INVALID,
            "a node of a cluster needs BERTH_TLS_DIR, and BERTH_API_GRPC as HOST:PORT");
    return rpc_dial("api", &berth__v1__membership_service__descriptor, out, err);
}

static int configure(struct member *member, const char *address, struct error *err)
{
    Berth__V1__HeartbeatRequest *request = &member->request;
    berth__v1__heartbeat_request__init(request);
    request->instance = member->instance;
    request->restarted = true;
    request->vm_target = advertise(member, address, "vm", ":7075");
    request->network_target = advertise(member, address, "network", ":7076");
    request->volume_target = advertise(member, address, "volume", ":7077");
    if (member->arena.failed)
        return error_no_memory(err);
    if (member_dial_api(&member->api, err) < 0 ||
        config_bytes("BERTH_MEMORY_CAPACITY", 0, &request->capacity_bytes, err) < 0)
        return -1;
    if (!config_grpc_listen("vm"))
        return error_set(err, ERROR_INVALID, "BERTH_NODE_ADDRESS needs BERTH_VM_GRPC_LISTEN");

    struct rpc_channel *trial;
    if (rpc_channel_new_to(request->vm_target, "vm", NULL, &trial, err) < 0)
        return error_wrap(err, "BERTH_NODE_ADDRESS");
    rpc_channel_free(trial);
    return load_state(member, err);
}

int member_new(struct member **out, struct error *err)
{
    *out = NULL;
    const char *address = config_text("BERTH_NODE_ADDRESS", NULL);
    if (!address)
        return node_lease_write(NULL, err);
    struct member *member = calloc(1, sizeof(*member));
    if (!member)
        return error_no_memory(err);
    member->stop_fd = -1;
    if (configure(member, address, err) < 0) {
        member_free(member);
        return -1;
    }
    *out = member;
    return 0;
}

static int64_t within_lease(uint64_t duration_ms)
{
    return (int64_t)MIN(duration_ms, (uint64_t)NODE_LEASE_MAX_MS);
}

/* Returns how long to wait for the next, or -1. */
static int64_t beat(struct member *member, struct error *err)
{
    Berth__V1__HeartbeatRequest *request = &member->request;
    struct fence *fence = member->node->fence;
    AUTO(vm_list_free) struct vm_list dead = {0};
    if (death_watch_take(&member->deaths, &dead, err) < 0)
        return -1;
    request->wants_inspection |= dead.count > 0;

    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__HeartbeatResponse *reply;
    int64_t sent_ms = clock_since_boot_ms();
    if (rpc_unary(member->api, "Heartbeat", &request->base,
                  &(struct rpc_options){.timeout_ms = BEAT_TIMEOUT_MS}, &arena, &reply, err) < 0) {
        request->wants_inspection = true; /* the api may have given up on calls meanwhile */
        return -1;
    }
    if (reply->epoch != request->epoch) {
        if (fence_clear_node(fence, err) < 0 || save_state(member, reply->epoch, err) < 0)
            return -1;
        request->epoch = reply->epoch;
        return 0;
    }

    const struct node_lease lease = {sent_ms + within_lease(reply->pause_ms),
                                     sent_ms + within_lease(reply->stop_ms)};
    if (fence_renew(fence, &lease, err) < 0)
        return -1;
    if (request->restarted)
        log_info("joined the cluster as node \"%s\"", rpc_own_identity()->name);
    member->has_joined = true;
    request->restarted = request->wants_inspection = false;
    return within_lease(reply->beat_ms);
}

static void *run(void *argument)
{
    struct member *member = argument;
    struct pollfd watched[] = {{member->stop_fd, POLLIN, 0}, {member->deaths.fd, POLLIN, 0}};
    struct error reported = {0};
    while (!watched[0].revents) {
        struct error err = {0};
        int64_t wait_ms = beat(member, &err);
        if (wait_ms >= 0)
            err = (struct error){0};
        else if (!text_equal(err.message, reported.message))
            log_warn("send a heartbeat: %s", err.message);
        reported = err;
        (void)poll(watched, COUNT_OF(watched), wait_ms < 0 ? RETRY_MS : (int)wait_ms);
    }
    return NULL;
}

int member_start(struct member *member, struct node *node, struct error *err)
{
    member->request.host = &node->host.summary;
    member->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (member->stop_fd < 0)
        return error_errno(err, errno, "eventfd");
    if (death_watch_open(&member->deaths, &node->registry, err) < 0)
        return -1;
    member->node = node;
    if (thread_start(run, member, &member->thread, err) == 0)
        return 0;
    member->node = NULL;
    return -1;
}

bool member_has_joined(const struct member *member)
{
    return member->has_joined;
}

void member_stop(struct member *member)
{
    if (!member)
        return;
    if (member->node) {
        (void)eventfd_write(member->stop_fd, 1);
        pthread_join(member->thread, NULL);
        member->node = NULL;
    }
    death_watch_close(&member->deaths);
    member->deaths = (struct death_watch){0};
    drop_fd(&member->stop_fd);
}

void member_free(struct member *member)
{
    if (!member)
        return;
    rpc_channel_free(member->api.channel);
    arena_free(&member->arena);
    free(member);
}
