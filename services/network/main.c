#include "lib/metrics/metrics.h"
#include "lib/rpc/server.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "services/network/networks.h"

static struct networks *networks_of(const struct rpc_call *call)
{
    return *(struct networks **)rpc_call_context(call);
}

static int describe(struct rpc_call *call, char *id, Berth__V1__Network *out, struct error *err)
{
    char path[PATH_MAX];
    if (networks_namespace_path(networks_of(call), id, path, err) < 0)
        return -1;
    out->network_id = id;
    out->namespace_path = arena_strdup(rpc_call_arena(call), path);
    return 0;
}

static int create_network(struct rpc_call *call, const Berth__V1__NetworkRef *request,
                          Berth__V1__Network *reply, struct error *err)
{
    if (networks_create(networks_of(call), request->network_id, err) < 0)
        return -1;
    return describe(call, request->network_id, reply, err);
}

static int set_policy(struct rpc_call *call, const Berth__V1__SetNetworkPolicyRequest *request,
                      Berth__V1__Empty *reply, struct error *err)
{
    return networks_set_policy(networks_of(call), request, err);
}

static int delete_network(struct rpc_call *call, const Berth__V1__NetworkRef *request,
                          Berth__V1__Empty *reply, struct error *err)
{
    return networks_delete(networks_of(call), request->network_id, err);
}

static int list_networks(struct rpc_call *call, const Berth__V1__Empty *request,
                         Berth__V1__ListNetworksResponse *reply, struct error *err)
{
    struct arena *arena = rpc_call_arena(call);
    char **ids;
    if (networks_list(networks_of(call), arena, &ids, &reply->n_networks, err) < 0)
        return -1;
    reply->networks = arena_messages(arena, &berth__v1__network__descriptor, reply->n_networks);
    if (arena->failed)
        return error_no_memory(err);
    for (size_t i = 0; i < reply->n_networks; i++) {
        if (describe(call, ids[i], reply->networks[i], err) < 0)
            return -1;
    }
    return 0;
}

static const struct rpc_method methods[] = {
    RPC_UNARY("CreateNetwork", create_network),
    RPC_UNARY("SetPolicy", set_policy),
    RPC_UNARY("DeleteNetwork", delete_network),
    RPC_UNARY("ListNetworks", list_networks),
    {0},
};

static const struct rpc_service network_service = {
    .descriptor = &berth__v1__network_service__descriptor,
    .methods = methods,
};

static int open_service(void *context, struct error *err)
{
    return networks_open(context, err);
}

static int start_service(void *context, struct error *err)
{
    return networks_start(*(struct networks **)context, err);
}

static int measure_service(void *context, struct error *err)
{
    static struct metric networks = METRIC_GAUGE("berth_networks", "Networks on this node.");
    AUTO(arena_free) struct arena arena = {0};
    char **ids;
    size_t count;
    if (networks_list(*(struct networks **)context, &arena, &ids, &count, err) < 0)
        return -1;
    metric_set(&networks, NULL, (double)count);
    return 0;
}

static void close_service(void *context)
{
    networks_close(*(struct networks **)context);
}

static int clean_service(void *context, struct error *err)
{
    if (networks_open(context, err) < 0)
        return -1;
    int result = networks_clean(*(struct networks **)context, err);
    close_service(context);
    return result;
}

int main(int argc, char **argv)
{
    struct networks *networks = NULL;
    const struct service service = {
        .name = "network",
        .services = (const struct rpc_service *const[]){&network_service, NULL},
        .context = &networks,
        .privileges = PRIVILEGES_NODE | PRIVILEGE(NET_ADMIN),
        .open = open_service,
        .start = start_service,
        .measure = measure_service,
        .close = close_service,
        .clean = clean_service,
    };
    return service_main(&service, argc, argv);
}
