#include "services/api/node/local.h"

#include "berth/v1/vm.pb-c.h"
#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/directory.h"
#include "services/api/node/inspector.h"
#include "services/api/node/placement.h"

#define STOP_CHECK_MS 500

struct local_node {
    bool exists;
    uint64_t configured_capacity; /* zero for the default */
    atomic_bool known;
};

int local_node_new(struct local_node **out, struct error *err)
{
    AUTO(drop_memory) struct local_node *local = calloc(1, sizeof(*local));
    if (!local)
        return error_no_memory(err);
    enum config_role role;
    if (config_role(&role, err) < 0 ||
        config_bytes("BERTH_MEMORY_CAPACITY", 0, &local->configured_capacity, err) < 0)
        return -1;
    local->exists = role == CONFIG_ROLE_ALL && !config_text("BERTH_NODE_ADDRESS", NULL);
    *out = TAKE(local);
    return 0;
}

void local_node_free(struct local_node *local)
{
    free(local);
}

int local_node_start(struct api *api, struct error *err)
{
    if (api->local->exists)
        return db_execute(api->db,
                          "INSERT INTO nodes (id) VALUES ($1) ON CONFLICT (id) DO UPDATE"
                          " SET drain = nullif(nodes.drain, 'until restart'), dead = false",
                          DB_ARGS(DB_TEXT(NODE_LOCAL)), err);
    return db_execute(api->db,
                      "WITH removed AS (DELETE FROM nodes WHERE id = $1"
                      " AND NOT EXISTS (SELECT FROM machines WHERE node_id = $1) RETURNING id)"
                      " UPDATE nodes SET drain = 'until restart'"
                      " WHERE id = $1 AND NOT EXISTS (SELECT FROM removed)",
                      DB_ARGS(DB_TEXT(NODE_LOCAL)), err);
}

bool local_node_is_awaited(const struct local_node *local)
{
    return local->exists && !local->known;
}

int local_node_greet(struct api *api, struct error *err)
{
    if (!local_node_is_awaited(api->local))
        return 0;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Host *host;
    if (node_call(api, NODE_LOCAL, NODE_VM, "GetHost", api_empty(), &arena, &host, err) < 0)
        return -1;
    uint64_t capacity =
        placement_capacity(api->placement, host->memory_bytes, api->local->configured_capacity);
    if (db_execute(api->db,
                   "UPDATE nodes SET host = $2, fingerprint = $3, cpus = $4, memory_bytes = $5,"
                   " capacity_bytes = $6 WHERE id = $1",
                   DB_ARGS(DB_TEXT(NODE_LOCAL), DB_MESSAGE(host), DB_TEXT(host->fingerprint),
                           DB_INT(host->cpus), DB_INT(host->memory_bytes), DB_INT(capacity)),
                   err) < 0 ||
        directory_refresh(api, err) < 0)
        return -1;
    api->local->known = true;
    return 0;
}

static int follow_deaths(struct api *api, struct error *err)
{
    struct rpc_stub vm;
    AUTO(rpc_stream_drop) struct rpc_stream *deaths = NULL;
    if (local_node_greet(api, err) < 0 || node_stub(api, NODE_LOCAL, NODE_VM, &vm, err) < 0 ||
        rpc_stream_request(vm, "WatchDeaths", api_empty(), NULL, &deaths, err) < 0 ||
        inspector_summon(api, NODE_LOCAL, err) < 0)
        return -1;

    while (service_sleep_until(0)) {
        if (!rpc_stream_wait(deaths, clock_now_ms() + STOP_CHECK_MS))
            continue;
        Berth__V1__Vm *dead;
        int count = rpc_stream_receive(deaths, &dead, err);
        if (count <= 0)
            return count;
        if (inspector_summon(api, NODE_LOCAL, err) < 0)
            return -1;
    }
    return 0;
}

int local_node_watch(struct api *api, struct error *err)
{
    if (!api->local->exists) {
        service_sleep_until(CLOCK_NEVER);
        return 0;
    }
    int result = follow_deaths(api, err);
    api->local->known = false; /* it may come back with another VMM or agent */
    return result;
}
