#include "services/api/sandbox/refresh.h"

#include "berth/v1/vm.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/node/voucher.h"
#include "services/api/sandbox/assignment.h"

/* The sandbox is held meanwhile, so this is how long a guest can make a change wait. */
#define GUEST_WAIT_MS 20000
#define NODE_WAIT_MS 10000
/* The pause before the next try doubles from 2 s, to 64 s. */
#define DOUBLINGS_MAX 5

static int postpone(struct operation *operation, const struct error *cause, struct error *err)
{
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "UPDATE sandboxes SET refresh_failures = refresh_failures + 1,"
                 " refresh_at = now() + interval '2 s' * (1 << least(refresh_failures, $2))"
                 " WHERE id = $1 RETURNING refresh_failures = 1",
                 DB_ARGS(DB_TEXT(operation->sandbox_id), DB_INT(DOUBLINGS_MAX)), &operation->arena,
                 &rows, err) < 0)
        return -1;
    bool first = rows.count > 0 && db_bool(&rows, 0, 0);
    log_write(first ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "sandbox %s will be refreshed later: %s",
              operation->sandbox_id, cause->message);
    return 0;
}

static int send_identity(struct operation *operation, const struct sandbox *sandbox,
                         struct error *err)
{
    Berth__V1__ConfigureVmRequest request = BERTH__V1__CONFIGURE_VM_REQUEST__INIT;
    request.vm_id = (char *)sandbox->machine.id;
    struct rpc_stub stub;
    if (assignment_identity(operation->api, sandbox, &operation->arena, &request.identity, err) <
            0 ||
        node_stub(operation->api, sandbox->machine.node_id, NODE_VM, &stub, err) < 0)
        return -1;
    const struct rpc_options options = {.timeout_ms = GUEST_WAIT_MS,
                                        .connect_wait_ms = NODE_WAIT_MS};
    return rpc_unary(stub, "Configure", &request.base, &options, NULL, NULL, err);
}

static int send_voucher(struct operation *operation, const struct sandbox *sandbox,
                        struct error *err)
{
    Berth__V1__SetNetworkPolicyRequest *network;
    if (assignment_network(sandbox, &operation->arena, &network, err) < 0)
        return -1;
    return voucher_try_issue(operation->api, &sandbox->machine, network, err);
}

void refresh_identity(struct operation *operation, const struct sandbox *sandbox)
{
    struct error cause, err;
    if (send_identity(operation, sandbox, &cause) < 0 && postpone(operation, &cause, &err) < 0)
        log_warn("refresh the identity of sandbox %s: %s", sandbox->view->id, cause.message);
}

int refresh_voucher(struct operation *operation, const struct sandbox *sandbox, struct error *err)
{
    struct error cause;
    return send_voucher(operation, sandbox, &cause) < 0 ? postpone(operation, &cause, err) : 0;
}

int refresh_all(struct operation *operation, const struct sandbox *sandbox, struct error *err)
{
    struct error cause;
    if (send_voucher(operation, sandbox, &cause) < 0 ||
        (sandbox->view->state == SANDBOX_RUNNING && send_identity(operation, sandbox, &cause) < 0))
        return postpone(operation, &cause, err);
    return db_execute(operation->api->db,
                      "UPDATE sandboxes SET refresh_at = NULL, refresh_failures = 0"
                      " WHERE id = $1 AND refresh_at IS NOT NULL",
                      DB_ARGS(DB_TEXT(operation->sandbox_id)), err);
}

int refresh_check_project(struct api *api, const char *project_id, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT id, count(*) OVER () - 1 FROM sandboxes WHERE live_project_id = $1"
                 " AND state = 'running' AND refresh_at IS NOT NULL ORDER BY seq LIMIT 1",
                 DB_ARGS(DB_TEXT(project_id)), &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;
    /* Not ERROR_UNAVAILABLE, which invites a client to make the change again. */
    return error_set(err, ERROR_PRECONDITION,
                     "the change is stored, but has yet to reach the guest of sandbox %s and %d "
                     "more; it is sent again until it does",
                     db_text(&rows, 0, 0), (int)db_int(&rows, 0, 1));
}
