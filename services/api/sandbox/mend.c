#include "services/api/sandbox/mend.h"

#include "berth/v1/vm.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/sandbox/assignment.h"
#include "services/api/sandbox/refresh.h"
#include "services/api/volume/writer.h"

static int set_stale(struct operation *operation, bool stale, struct error *err)
{
    return db_execute(operation->api->db, "UPDATE sandboxes SET stale = $2 WHERE id = $1",
                      DB_ARGS(DB_TEXT(operation->sandbox_id), DB_BOOL(stale)), err);
}

/* Sets `*out` to NULL if the node has no such VM. */
static int find_vm(struct operation *operation, const struct machine *machine,
                   const Berth__V1__Vm **out, struct error *err)
{
    Berth__V1__ListVmsResponse *list;
    if (node_call(operation->api, machine->node_id, NODE_VM, "ListVms", api_empty(),
                  &operation->arena, &list, err) < 0)
        return -1;
    *out = NULL;
    for (size_t i = 0; i < list->n_vms; i++) {
        if (text_equal(list->vms[i]->vm_id, machine->id))
            *out = list->vms[i];
    }
    return 0;
}

static int declare_failed(struct operation *operation, struct sandbox *sandbox, const char *cause,
                          struct error *err)
{
    char reason[ERROR_MESSAGE_MAX];
    text_format(reason, sizeof(reason), "its VM died: %s", cause);
    text_make_utf8(reason);
    log_warn("sandbox %s failed: %s", sandbox->view->id, reason);

    const struct sandbox_change change = {.state = SANDBOX_FAILED, .reason = reason};
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        sandbox_apply(operation, transaction, sandbox->view->id, &change, err) < 0 ||
        db_commit(&transaction, err) < 0)
        return -1;
    sandbox->view->state = SANDBOX_FAILED;
    if (machine_dismantle(operation->api, &sandbox->machine, true, err) < 0)
        return -1;
    if (writer_finish(operation, sandbox, err) < 0)
        log_warn("the volumes of sandbox %s stay on the node: %s", sandbox->view->id, err->message);
    return 0;
}

int mend_rules(struct operation *operation, const struct sandbox *sandbox, struct error *err)
{
    const struct machine *machine = &sandbox->machine;
    Berth__V1__SetNetworkPolicyRequest *network;
    if (assignment_network(sandbox, &operation->arena, &network, err) < 0)
        return -1;
    /* The node asks the vault about the secrets, and so needs its voucher first. */
    if (network->policy->n_secrets > 0)
        return machine_connect(operation->api, machine, network, err);
    network->network_id = (char *)machine->id;
    return node_call(operation->api, machine->node_id, NODE_NETWORK, "SetPolicy", &network->base,
                     NULL, NULL, err);
}

static int converge(struct operation *operation, struct sandbox *sandbox, struct error *err)
{
    if (sandbox_load_held(operation, sandbox, err) < 0)
        return -1;
    if (!sandbox_has_vm(sandbox))
        return 0;

    struct api *api = operation->api;
    const struct machine *machine = &sandbox->machine;
    const Berth__V1__Vm *vm;
    if (find_vm(operation, machine, &vm, err) < 0)
        return -1;
    if (!vm || vm->state == BERTH__V1__VM__STATE__STATE_DEAD)
        return declare_failed(operation, sandbox, vm ? vm->reason : "the node no longer has it",
                              err);

    /* Both are sent whatever the VM's state, since a call from before a crash may be under way. */
    if ((sandbox->view->state == SANDBOX_PAUSED ? machine_pause(api, machine, false, err)
                                                : machine_tell(api, "Resume", machine, err)) < 0)
        return -1;
    return mend_rules(operation, sandbox, err);
}

void mend_undo(struct operation *operation)
{
    struct sandbox sandbox;
    struct error err;
    /* A machine that the operation tried may have taken the voucher. */
    if (converge(operation, &sandbox, &err) == 0 &&
        (!sandbox_has_vm(&sandbox) || refresh_voucher(operation, &sandbox, &err) >= 0))
        return;
    log_warn("sandbox %s will be mended later: %s", operation->sandbox_id, err.message);
    (void)set_stale(operation, true, &err); /* failing that, the inspector finds it */
}

static int run_mend(struct operation *operation, struct error *err)
{
    /* The mark goes first, so that one set while this runs is not lost. */
    struct sandbox sandbox;
    if (set_stale(operation, false, err) < 0 || converge(operation, &sandbox, err) < 0 ||
        (sandbox_has_vm(&sandbox) && refresh_all(operation, &sandbox, err) < 0))
        return -1;
    return operation_conclude(operation, err);
}

static void undo_mend(struct operation *operation)
{
    struct error ignored;
    (void)set_stale(operation, true, &ignored);
}

const struct operation_kind mend_operation = {
    .name = "mend",
    .request_type = &berth__v1__empty__descriptor,
    .run = run_mend,
    .undo = undo_mend,
};
