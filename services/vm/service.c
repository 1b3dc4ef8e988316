#include "services/vm/service.h"

#include <errno.h>
#include <poll.h>

#include "lib/keeper/keeper.h"
#include "lib/sys/cleanup.h"
#include "services/vm/guest/relay.h"
#include "services/vm/lifecycle.h"
#include "services/vm/operations.h"

#define RUNNING (1U << VM_STATE(RUNNING))
#define PAUSED (1U << VM_STATE(PAUSED))

static struct node *node_of(const struct rpc_call *call)
{
    return rpc_call_context(call);
}

/* Suits AUTO. */
static void end_turn(struct vm **vm)
{
    if (*vm)
        pthread_mutex_unlock(&(*vm)->turn);
    vm_drop(vm);
}

/* Waits for the VM's turn, and returns it if it is then in one of `states`; or NULL. */
static struct vm *take_turn(struct rpc_call *call, const char *id, unsigned states,
                            struct error *err)
{
    struct vm *vm = registry_find(&node_of(call)->registry, id, err);
    if (!vm)
        return NULL;
    pthread_mutex_lock(&vm->turn);
    /* A caller that gave up may have moved on, and a late Pause would undo what it did next. */
    if (rpc_call_cancelled(call))
        error_record(err, ERROR_CANCELLED, "the call was cancelled");
    else if (!(states & (1U << vm_state(vm))))
        (void)vm_refuse(vm, ERROR_PRECONDITION, err);
    else
        return vm;
    end_turn(&vm);
    return NULL;
}

static int get_host(struct rpc_call *call, const Berth__V1__Empty *request, Berth__V1__Host *reply,
                    struct error *err)
{
    *reply = node_of(call)->host.summary;
    return 0;
}

static int start(struct rpc_call *call, const Berth__V1__StartVmRequest *request, bool restore,
                 Berth__V1__Vm *reply, struct error *err)
{
    struct node *node = node_of(call);
    if (fence_check(node->fence, request->vm_id, err) < 0)
        return -1;
    AUTO(vm_drop) struct vm *planned = lifecycle_plan(&node->host, request, restore, err);
    if (!planned)
        return -1;
    AUTO(vm_drop) struct vm *vm = lifecycle_start(node, call, planned, request->identity, err);
    if (!vm)
        return -1;
    vm_describe(vm, rpc_call_arena(call), reply);
    return 0;
}

static int boot(struct rpc_call *call, const Berth__V1__StartVmRequest *request,
                Berth__V1__Vm *reply, struct error *err)
{
    return start(call, request, false, reply, err);
}

static int restore(struct rpc_call *call, const Berth__V1__StartVmRequest *request,
                   Berth__V1__Vm *reply, struct error *err)
{
    return start(call, request, true, reply, err);
}

static int configure(struct rpc_call *call, const Berth__V1__ConfigureVmRequest *request,
                     Berth__V1__Empty *reply, struct error *err)
{
    AUTO(end_turn) struct vm *vm = take_turn(call, request->vm_id, RUNNING, err);
    if (!vm)
        return -1;
    if (operation_configure(vm, request->identity, request->disk_bytes, rpc_call_deadline(call),
                            err) < 0)
        return vm_explain_failure(vm, err);
    return 0;
}

static int grow_drives(struct rpc_call *call, const Berth__V1__VmRef *request,
                       Berth__V1__Empty *reply, struct error *err)
{
    AUTO(end_turn) struct vm *vm = take_turn(call, request->vm_id, RUNNING, err);
    if (!vm)
        return -1;
    return operation_grow_drives(vm, err) < 0 ? vm_explain_failure(vm, err) : 0;
}

static int exercise(struct rpc_call *call, const Berth__V1__VmRef *request, Berth__V1__Empty *reply,
                    struct error *err)
{
    AUTO(end_turn) struct vm *vm = take_turn(call, request->vm_id, RUNNING, err);
    if (!vm)
        return -1;
    return operation_exercise(vm, err) < 0 ? vm_explain_failure(vm, err) : 0;
}

/* For a call in which only the VMM can miss a deadline. Returns -1. */
static int fail_on_vmm(struct rpc_call *call, struct vm *vm, struct error *err)
{
    struct error stop;
    if (err->kind == ERROR_DEADLINE && vm->driver->deadline_is_fatal &&
        keeper_stop(KEEPER_ROLE_VMM, vm->id, &stop) == 0) {
        error_prefix(err, "the VMM hung, and was killed");
        registry_report_death(&node_of(call)->registry, vm, err->message);
    }
    return vm_explain_failure(vm, err);
}

static int pause_vm(struct rpc_call *call, const Berth__V1__PauseVmRequest *request,
                    Berth__V1__Vm *reply, struct error *err)
{
    AUTO(end_turn) struct vm *vm = take_turn(call, request->vm_id, RUNNING | PAUSED, err);
    if (!vm)
        return -1;
    vm->fenced = false;
    if (operation_pause(vm, request->sync, err) < 0)
        return fail_on_vmm(call, vm, err);
    vm_describe(vm, rpc_call_arena(call), reply);
    return 0;
}

static int resume(struct rpc_call *call, const Berth__V1__VmRef *request, Berth__V1__Vm *reply,
                  struct error *err)
{
    AUTO(end_turn) struct vm *vm = take_turn(call, request->vm_id, RUNNING | PAUSED, err);
    if (!vm || fence_check(node_of(call)->fence, vm->id, err) < 0)
        return -1;
    if (operation_resume(vm, err) < 0)
        return fail_on_vmm(call, vm, err);
    vm_describe(vm, rpc_call_arena(call), reply);
    return 0;
}

static int capture(struct rpc_call *call, const Berth__V1__CaptureVmRequest *request,
                   Berth__V1__CaptureVmResponse *reply, struct error *err)
{
    AUTO(end_turn) struct vm *vm = take_turn(call, request->vm_id, PAUSED, err);
    if (!vm)
        return -1;
    if (operation_capture(vm, request->snapshot_path, &reply->memory_bytes_written, err) < 0)
        return fail_on_vmm(call, vm, err);
    return 0;
}

static int destroy(struct rpc_call *call, const Berth__V1__VmRef *request, Berth__V1__Empty *reply,
                   struct error *err)
{
    struct registry *registry = &node_of(call)->registry;
    AUTO(vm_drop) struct vm *vm = registry_find(registry, request->vm_id, err);
    if (!vm)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    return lifecycle_destroy(registry, vm, err);
}

static int list_vms(struct rpc_call *call, const Berth__V1__Empty *request,
                    Berth__V1__ListVmsResponse *reply, struct error *err)
{
    AUTO(vm_list_free) struct vm_list vms = {0};
    if (registry_list(&node_of(call)->registry, &vms, err) < 0)
        return -1;
    reply->vms = arena_messages(rpc_call_arena(call), &berth__v1__vm__descriptor, vms.count);
    if (!reply->vms)
        return error_no_memory(err);
    for (size_t i = 0; i < vms.count; i++)
        vm_describe(vms.items[i], rpc_call_arena(call), reply->vms[reply->n_vms++]);
    return 0;
}

static int send_deaths(struct rpc_call *call, struct death_watch *watch, struct error *err)
{
    AUTO(vm_list_free) struct vm_list dead = {0};
    if (death_watch_take(watch, &dead, err) < 0)
        return -1;
    for (size_t i = 0; i < dead.count; i++) {
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Vm message = BERTH__V1__VM__INIT;
        vm_describe(dead.items[i], &arena, &message);
        if (arena.failed)
            return error_no_memory(err);
        if (rpc_call_send(call, &message.base, err) < 0)
            return -1;
    }
    return 0;
}

static int watch_deaths(struct rpc_call *call, const Berth__V1__Empty *request, struct error *err)
{
    AUTO(death_watch_close) struct death_watch watch = {0};
    int cancel_fd = rpc_call_cancel_fd(call, err);
    if (cancel_fd < 0 || death_watch_open(&watch, &node_of(call)->registry, err) < 0)
        return -1;
    struct pollfd watched[] = {{cancel_fd, POLLIN, 0}, {watch.fd, POLLIN, 0}};
    while (!watched[0].revents) {
        if (send_deaths(call, &watch, err) < 0)
            return -1;
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) < 0)
            return error_errno(err, errno, "poll");
    }
    return error_set(err, ERROR_UNAVAILABLE, "the watch was ended");
}

static int get_bare_restore(struct rpc_call *call, const Berth__V1__StartVmRequest *request,
                            Berth__V1__BareRestore *reply, struct error *err)
{
    const struct host *host = &node_of(call)->host;
    AUTO(vm_drop) struct vm *vm = lifecycle_plan(host, request, true, err);
    if (!vm)
        return -1;
    return vm->driver->bare_restore(&host->vmm, &vm->vmm, rpc_call_arena(call), &reply->argv,
                                    &reply->n_argv, err);
}

int guest_relay_find_channel(void *context, const char *vm_id, struct guest_channel **out,
                             struct error *err)
{
    struct node *node = context;
    AUTO(vm_drop) struct vm *vm = registry_find(&node->registry, vm_id, err);
    if (!vm) {
        if (err->kind == ERROR_NOT_FOUND)
            err->kind = ERROR_CONFLICT;
        return -1;
    }
    if (vm_state(vm) != VM_STATE(RUNNING))
        return vm_refuse(vm, ERROR_CONFLICT, err);
    *out = guest_channel_hold(vm->channel);
    return 0;
}

static const struct rpc_method methods[] = {
    RPC_UNARY("GetHost", get_host),
    RPC_UNARY("Boot", boot),
    RPC_UNARY("Restore", restore),
    RPC_UNARY("Configure", configure),
    RPC_UNARY("GrowDrives", grow_drives),
    RPC_UNARY("Exercise", exercise),
    RPC_UNARY("Pause", pause_vm),
    RPC_UNARY("Resume", resume),
    RPC_UNARY("Capture", capture),
    RPC_UNARY("Destroy", destroy),
    RPC_UNARY("ListVms", list_vms),
    RPC_SERVER_STREAM("WatchDeaths", watch_deaths),
    RPC_UNARY("GetBareRestore", get_bare_restore),
    {0},
};

const struct rpc_service vm_service = {
    .descriptor = &berth__v1__vm_service__descriptor,
    .methods = methods,
};
