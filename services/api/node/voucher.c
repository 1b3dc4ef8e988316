#include "services/api/node/voucher.h"

#include "berth/v1/credential.pb-c.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"

#define TRY_TIMEOUT_MS 10000

static Berth__V1__PlaceSandboxRequest placement(Berth__V1__Owner *sandbox, const char *node_id,
                                                uint64_t epoch)
{
    Berth__V1__PlaceSandboxRequest request = BERTH__V1__PLACE_SANDBOX_REQUEST__INIT;
    request.sandbox = sandbox;
    request.node_id = (char *)node_id;
    request.epoch = epoch;
    return request;
}

static int tell(const struct api *api, Berth__V1__PlaceSandboxRequest request, bool waits,
                struct error *err)
{
    if (waits)
        return api_call(api->credential, "PlaceSandbox", &request.base, NULL, NULL, err);
    const struct rpc_options options = {.timeout_ms = TRY_TIMEOUT_MS};
    return rpc_unary(api->credential, "PlaceSandbox", &request.base, &options, NULL, NULL, err);
}

/* A machine that was tried after this one, and then discarded, had a higher number. */
static int renew(const struct api *api, const struct machine *machine, uint64_t *out,
                 struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "UPDATE machines SET voucher = nextval('vouchers')"
                 " WHERE id = $1 AND state IN ('preparing', 'placed') RETURNING voucher",
                 DB_ARGS(DB_TEXT(machine->id)), &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_UNAVAILABLE, "machine %s is no longer in use", machine->id);
    *out = (uint64_t)db_int(&rows, 0, 0);
    return 0;
}

static int issue(const struct api *api, const struct machine *machine,
                 const Berth__V1__SetNetworkPolicyRequest *network, bool waits, struct error *err)
{
    if (text_equal(machine->node_id, NODE_LOCAL))
        return 0;
    uint64_t number = machine->voucher;
    if (!number && renew(api, machine, &number, err) < 0)
        return -1;
    Berth__V1__Owner sandbox = BERTH__V1__OWNER__INIT;
    sandbox.org_id = network->org_id;
    sandbox.project_id = network->project_id;
    sandbox.sandbox_id = network->sandbox_id;
    return tell(api, placement(&sandbox, machine->node_id, 2 * number), waits, err);
}

int voucher_issue(const struct api *api, const struct machine *machine,
                  const Berth__V1__SetNetworkPolicyRequest *network, struct error *err)
{
    return issue(api, machine, network, true, err);
}

int voucher_try_issue(const struct api *api, const struct machine *machine,
                      const Berth__V1__SetNetworkPolicyRequest *network, struct error *err)
{
    return issue(api, machine, network, false, err);
}

int voucher_revoke(const struct api *api, const struct machine *machine, const char *sandbox_id,
                   struct error *err)
{
    Berth__V1__Owner sandbox = BERTH__V1__OWNER__INIT;
    sandbox.sandbox_id = (char *)sandbox_id;
    return tell(api, placement(&sandbox, "", 2 * machine->voucher + 1), true, err);
}
