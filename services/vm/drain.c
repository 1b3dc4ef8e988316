#include "services/vm/drain.h"

#include <inttypes.h>

#include "berth/v1/membership.pb-c.h"
#include "lib/config/config.h"
#include "lib/keeper/keeper.h"
#include "lib/log/log.h"
#include "lib/rpc/client.h"
#include "lib/rpc/identity.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/member.h"

#define LEAVE_TIMEOUT_MS (6 * 3600 * 1000L)
#define LEAVE_RETRY_FOR_MS 30000
#define RETRY_MS 500
#define SERVED_MS 10000 /* longer than a connection takes to fail */
#define APIS_MAX 16
#define INSIST_PAUSE_MS 2000

/* An api that stops meanwhile leaves the rest to another, and a rolling restart stops them all. */
static int ask_to_leave(struct rpc_stub api, struct error *err)
{
    const Berth__V1__Empty request = BERTH__V1__EMPTY__INIT;
    const struct rpc_options options = {.timeout_ms = LEAVE_TIMEOUT_MS};
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__DrainNodeResponse *reply;
    int64_t give_up_ms = 0;
    for (int apis = 0;; clock_sleep_ms(RETRY_MS)) {
        int64_t asked_ms = clock_now_ms();
        if (rpc_unary(api, "Leave", &request.base, &options, &arena, &reply, err) == 0)
            break;
        if (err->kind == ERROR_NOT_FOUND)
            return 0; /* it never joined */
        int64_t now_ms = clock_now_ms();
        if (!give_up_ms || (now_ms - asked_ms > SERVED_MS && ++apis < APIS_MAX))
            give_up_ms = now_ms + LEAVE_RETRY_FOR_MS;
        if (err->kind != ERROR_UNAVAILABLE || now_ms > give_up_ms)
            return error_wrap(err, "drain the node");
    }
    log_info("drained: %" PRIu32 " sandboxes left the node, and %" PRIu32 " of them run elsewhere",
             reply->suspended, reply->moved);
    return 0;
}

/* For a caller that stops the node whatever the outcome, and so ends the VMs that are left. */
static int insist_on_leaving(struct rpc_stub api, uint64_t for_ms, struct error *err)
{
    int64_t began_ms = clock_now_ms();
    while (ask_to_leave(api, err) < 0) {
        if ((uint64_t)(clock_now_ms() - began_ms) >= for_ms || !keeper_may_hold_sandboxes())
            return -1;
        log_warn("%s; it will be tried again", err->message);
        clock_sleep_ms(INSIST_PAUSE_MS);
    }
    return 0;
}

int drain_node(void *context, struct error *err)
{
    uint64_t retry_ms;
    if (config_ms("BERTH_DRAIN_RETRY_TIME", 0, &retry_ms, err) < 0)
        return -1;
    /* Each of a node's containers may have to wait for this, with its own certificate. */
    struct error ignored;
    if (rpc_identity_load("vm", err) < 0 && rpc_identity_load("network", &ignored) < 0 &&
        rpc_identity_load("volume", &ignored) < 0)
        return -1;
    struct rpc_stub api = {0};
    int result = member_dial_api(&api, err) < 0 ? -1 : insist_on_leaving(api, retry_ms, err);
    rpc_channel_free(api.channel);
    return result;
}
