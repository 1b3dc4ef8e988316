#include "services/api/vault/trail.h"

#include "berth/v1/credential.pb-c.h"
#include "lib/json/protojson.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "services/api/api.h"

#define TIMEOUT_MS 10000
#define CONNECT_WAIT_MS 2000

static int send_change(struct api *api, const struct trail_change *change, struct error *err)
{
    AUTO(buffer_free) struct buffer detail = {0};
    buffer_printf(&detail, "%s%s", change->subject ?: "",
                  change->subject && change->policy ? " " : "");
    if ((change->policy && protojson_write(&change->policy->base, &detail, err) < 0) ||
        buffer_check(&detail, err) < 0)
        return -1;

    Berth__V1__Owner owner = BERTH__V1__OWNER__INIT;
    owner.org_id = (char *)change->org_id;
    owner.project_id = (char *)change->project_id;
    owner.sandbox_id = (char *)change->sandbox_id;
    Berth__V1__Caller caller = BERTH__V1__CALLER__INIT;
    caller.key_id = (char *)change->key_id;
    Berth__V1__RecordChangeRequest request = BERTH__V1__RECORD_CHANGE_REQUEST__INIT;
    request.owner = &owner;
    request.caller = &caller;
    request.action = (char *)change->action;
    request.detail = detail.data;

    struct rpc_options options = {.timeout_ms = TIMEOUT_MS, .connect_wait_ms = CONNECT_WAIT_MS};
    return rpc_unary(api->credential, "RecordChange", &request.base, &options, NULL, NULL, err);
}

void trail_record(struct api *api, struct trail_change change)
{
    struct error err;
    if (send_change(api, &change, &err) < 0)
        log_error("%s of %s by key %s is not in the audit log: %s", change.action,
                  change.subject ?: change.sandbox_id, change.key_id, err.message);
}
