#include "services/network/egress.h"

#include <errno.h>
#include <ifaddrs.h>

#include "lib/policy/policy.h"
#include "lib/sys/cleanup.h"
#include "services/network/host_filter.h"
#include "services/network/settings.h"
#include "services/network/trust.h"
#include "services/network/wire.h"

#define CEILINGS_MAX 8
#define VAULT_WAIT_MS 5000

static int open_parts(struct egress *egress, struct error *err)
{
    if (settings_read(&egress->arena, &egress->settings, err) < 0 ||
        rpc_dial("credential", &berth__v1__credential_service__descriptor, &egress->credential,
                 err) < 0 ||
        rpc_dial("injection", &berth__v1__injection_service__descriptor, &egress->injection, err) <
            0)
        return -1;
    egress->anchors_fd = trust_open(err);
    return egress->anchors_fd < 0 ? -1 : host_filter_install(egress->settings, err);
}

int egress_open(struct egress **out, struct error *err)
{
    struct egress *egress = calloc(1, sizeof(*egress));
    if (!egress)
        return error_no_memory(err);
    egress->anchors_fd = -1;
    if (open_parts(egress, err) < 0) {
        egress_close(egress);
        return -1;
    }
    *out = egress;
    return 0;
}

void egress_close(struct egress *egress)
{
    if (!egress)
        return;
    rpc_channel_free(egress->credential.channel);
    rpc_channel_free(egress->injection.channel);
    drop_fd(&egress->anchors_fd);
    arena_wipe(&egress->arena);
    free(egress);
}

Berth__V1__Owner egress_owner(const Berth__V1__SetNetworkPolicyRequest *request)
{
    Berth__V1__Owner owner = BERTH__V1__OWNER__INIT;
    owner.org_id = request->org_id;
    owner.project_id = request->project_id;
    owner.sandbox_id = request->sandbox_id;
    return owner;
}

static int resolve_grants(const struct egress *egress, struct arena *arena,
                          Berth__V1__NetworkRecord *record, struct error *err)
{
    Berth__V1__Owner owner = egress_owner(record->request);
    Berth__V1__ResolveGrantsRequest request = BERTH__V1__RESOLVE_GRANTS_REQUEST__INIT;
    request.sandbox = &owner;
    request.secrets = record->request->policy->secrets;
    request.n_secrets = record->request->policy->n_secrets;
    const struct rpc_options options = {.connect_wait_ms = VAULT_WAIT_MS};
    Berth__V1__Grants *reply;
    if (rpc_unary(egress->credential, "ResolveGrants", &request.base, &options, arena, &reply,
                  err) < 0)
        return error_wrap(err, "find the sandbox's secrets");

    record->grants = arena_messages(arena, &berth__v1__policy__descriptor, reply->n_grants);
    if (!record->grants)
        return error_no_memory(err);
    record->n_grants = reply->n_grants;
    for (size_t i = 0; i < reply->n_grants; i++) {
        record->grants[i]->allow = reply->grants[i]->rules;
        record->grants[i]->n_allow = reply->grants[i]->n_rules;
        if (policy_check(record->grants[i], err) < 0)
            return error_wrap(err, "the secret %s", reply->grants[i]->secret);
    }
    return 0;
}

int egress_make_record(const struct egress *egress,
                       const Berth__V1__SetNetworkPolicyRequest *request, struct arena *arena,
                       Berth__V1__NetworkRecord *out, struct error *err)
{
    const struct policy *checked;
    if (request->n_ceilings > CEILINGS_MAX)
        return error_set(err, ERROR_INVALID, "a policy has at most %d ceilings", CEILINGS_MAX);
    if (policy_compile(request->policy, request->ceilings, request->n_ceilings, arena, &checked,
                       err) < 0)
        return -1;
    *out = (Berth__V1__NetworkRecord)BERTH__V1__NETWORK_RECORD__INIT;
    out->request = (Berth__V1__SetNetworkPolicyRequest *)request;
    bool has_secrets = request->policy && request->policy->n_secrets > 0;
    return has_secrets ? resolve_grants(egress, arena, out, err) : 0;
}

/* Those that are private are closed in any case. */
static int list_node_addresses(struct arena *arena, Berth__V1__GatewayConfig *config,
                               struct error *err)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return error_errno(err, errno, "list the node's addresses");
    size_t count = 0;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        count++;
    config->node_addresses = arena_alloc(arena, count, sizeof(*config->node_addresses));
    for (const struct ifaddrs *at = all; at && config->node_addresses; at = at->ifa_next) {
        struct address address;
        char text[ADDRESS_TEXT_SIZE];
        if (at->ifa_addr && address_from_socket(at->ifa_addr, &address, NULL) &&
            address_is_public(&address))
            config->node_addresses[config->n_node_addresses++] =
                arena_strdup(arena, address_format(&address, text));
    }
    freeifaddrs(all);
    return arena->failed ? error_no_memory(err) : 0;
}

int egress_make_config(const struct egress *egress, const Berth__V1__NetworkRecord *record,
                       struct arena *arena, Berth__V1__GatewayConfig *out, struct error *err)
{
    *out = (Berth__V1__GatewayConfig)BERTH__V1__GATEWAY_CONFIG__INIT;
    out->version = WIRE_VERSION;
    out->policy = record->request->policy;
    out->ceilings = record->request->ceilings;
    out->n_ceilings = record->request->n_ceilings;
    out->grants = record->grants;
    out->n_grants = record->n_grants;
    out->settings = egress->settings;
    return list_node_addresses(arena, out, err);
}
