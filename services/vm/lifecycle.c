#include "services/vm/lifecycle.h"

#include <inttypes.h>
#include <signal.h>

#include "lib/fault/fault.h"
#include "lib/keeper/keeper.h"
#include "lib/log/log.h"
#include "lib/record/record.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/death.h"
#include "services/vm/guest/control.h"
#include "services/vm/machine.h"
#include "services/vm/operations.h"

#define MAX_CPUS 32
#define MIN_MEMORY (128 * MIB)
#define MAX_MEMORY (64 * GIB)
/* Emulation on a busy host is this slow. */
#define BOOT_TIMEOUT_MS 300000
#define BOOT_SLICE_MS 3000
#define RESTORE_TIMEOUT_MS 45000

static int check_path(const char *path, const char *field, struct error *err)
{
    if (path[0] != '/')
        return error_set(err, ERROR_INVALID, "%s must be an absolute path", field);
    return 0;
}

static int check_drives(const Berth__V1__StartVmRequest *request, struct error *err)
{
    if (request->n_drives > VMM_PLACEHOLDER_DRIVES)
        return error_set(err, ERROR_INVALID, "a VM has at most %d drives", VMM_PLACEHOLDER_DRIVES);
    for (size_t slot = 0; slot < request->n_drives; slot++) {
        const Berth__V1__Drive *drive = request->drives[slot];
        uint64_t bytes;
        int64_t modified_ns;
        if (check_path(drive->disk_path, "disk_path", err) < 0 ||
            vm_stat_disk(drive->disk_path, &bytes, &modified_ns, err) < 0 ||
            (drive->mount && check_path(drive->mount->path, "mount.path", err) < 0))
            return error_wrap(err, "drive %zu", slot);
    }
    return 0;
}

static int check_request(const Berth__V1__StartVmRequest *request, bool restore, struct error *err)
{
    const Berth__V1__Shape *shape = request->shape;
    if (id_check(request->vm_id, "vm_id", err) < 0)
        return -1;
    if (!shape || shape->cpus < 1 || shape->cpus > MAX_CPUS)
        return error_set(err, ERROR_INVALID, "shape.cpus must be from 1 to %d", MAX_CPUS);
    if (shape->memory_bytes < MIN_MEMORY || shape->memory_bytes > MAX_MEMORY ||
        shape->memory_bytes % MIB != 0)
        return error_set(err, ERROR_INVALID, "shape.memory_bytes must be whole MiB, 128M to 64G");
    if (check_path(request->disk_path, "disk_path", err) < 0 ||
        check_path(request->namespace_path, "namespace_path", err) < 0 ||
        check_drives(request, err) < 0)
        return -1;
    if (!restore && *request->snapshot_path)
        return error_set(err, ERROR_INVALID, "snapshot_path is for Restore, not Boot");
    return restore ? check_path(request->snapshot_path, "snapshot_path", err) : 0;
}

struct vm *lifecycle_plan(const struct host *host, const Berth__V1__StartVmRequest *request,
                          bool restore, struct error *err)
{
    Berth__V1__Shape shape = BERTH__V1__SHAPE__INIT;
    Berth__V1__MachineInfo machine = host->machine;
    Berth__V1__VmRecord record = BERTH__V1__VM_RECORD__INIT;
    if (check_request(request, restore, err) < 0 ||
        vm_stat_disk(request->disk_path, &shape.disk_bytes, &record.disk_modified_ns, err) < 0)
        return NULL;
    shape.cpus = request->shape->cpus;
    shape.memory_bytes = request->shape->memory_bytes;
    machine.shape = &shape;
    record.machine = &machine;
    record.disk_path = request->disk_path;
    record.namespace_path = request->namespace_path;
    record.snapshot_path = request->snapshot_path;
    record.drives = request->drives;
    record.n_drives = request->n_drives;

    AUTO(arena_free) struct arena arena = {0};
    if (restore) {
        const Berth__V1__MachineInfo *saved = machine_load(request->snapshot_path, &arena, err);
        if (!saved || machine_check(saved, &machine, err) < 0)
            return NULL;
        machine.kernel_digest = saved->kernel_digest;
        shape.disk_bytes = saved->shape->disk_bytes;
    }
    return vm_new(request->vm_id, &record, err);
}

static bool same_path(const char *a, const char *b)
{
    return a && b ? text_equal(a, b) : a == b;
}

static bool same_plan(const struct vmm_vm *a, const struct vmm_vm *b)
{
    for (size_t slot = 0; slot < VMM_PLACEHOLDER_DRIVES; slot++) {
        if (!same_path(a->drive_paths[slot], b->drive_paths[slot]))
            return false;
    }
    return a->cpus == b->cpus && a->memory_bytes == b->memory_bytes &&
           text_equal(a->disk_path, b->disk_path) &&
           text_equal(a->namespace_path, b->namespace_path) &&
           same_path(a->snapshot_path, b->snapshot_path);
}

static int save_plan(struct vm *vm, struct error *err)
{
    LOCKED(&vm->lock);
    return vm_save(vm, err);
}

static int spawn(const struct host *host, struct vm *vm, struct error *err)
{
    if (save_plan(vm, err) < 0 || file_make_folders(vm->vmm.folder, 0700, err) < 0 ||
        fault_point("vm.start.recorded", err) < 0)
        return -1;
    pid_t pid = vm->driver->spawn(&host->vmm, &vm->vmm, err);
    if (pid < 0)
        return -1;
    LOCKED(&vm->lock);
    vm->pid = pid;
    return vm->destroyed ? error_set(err, ERROR_NOT_FOUND, "it was destroyed") : 0;
}

static int report_stuck_boot(const struct vm *vm, struct error *err)
{
    char line[DEATH_REASON_SIZE] = "";
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (keeper_find(KEEPER_ROLE_VMM, vm->id, &arena, &child, err) == 0)
        death_last_words(child, line);
    return error_set(err, ERROR_DEADLINE, "the guest did not boot in %d s; its console ends \"%s\"",
                     BOOT_TIMEOUT_MS / 1000, line);
}

/* Waits in slices, so that a service that is stopping does not sit out a whole boot. */
static int await_boot(const struct rpc_call *call, struct vm *vm, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + BOOT_TIMEOUT_MS;
    while (guest_await(vm->channel, clock_now_ms() + BOOT_SLICE_MS, err) < 0) {
        if (err->kind != ERROR_DEADLINE)
            return -1;
        if (rpc_call_cancelled(call))
            return error_set(err, ERROR_CANCELLED, "the call was cancelled");
        if (clock_now_ms() > deadline_ms)
            return report_stuck_boot(vm, err);
    }
    return 0;
}

/* Goes on from wherever an earlier attempt was interrupted. */
static int bring_up(const struct host *host, const struct rpc_call *call, struct vm *vm,
                    const Berth__V1__Identity *identity, struct error *err)
{
    int64_t began_us = clock_now_us();
    if (vm->pid == 0 && spawn(host, vm, err) < 0)
        return -1;
    int64_t spawned_us = clock_now_us();
    int64_t timeout_ms = vm->vmm.snapshot_path ? RESTORE_TIMEOUT_MS : BOOT_TIMEOUT_MS;
    if (fault_point("vm.start.spawned", err) < 0 ||
        vm->driver->start(&vm->vmm, timeout_ms, err) < 0)
        return -1;
    int64_t running_us = clock_now_us();
    if (!vm->vmm.snapshot_path && await_boot(call, vm, err) < 0)
        return -1;

    uint64_t disk_bytes;
    int64_t modified_ns;
    if (vm_stat_disk(vm->vmm.disk_path, &disk_bytes, &modified_ns, err) < 0 ||
        operation_configure(vm, identity, disk_bytes, CLOCK_NEVER, err) < 0 ||
        operation_mount_drives(vm, err) < 0 || fault_point("vm.start.configured", err) < 0)
        return -1;
    log_debug("VM %s took %" PRId64 " us to spawn, %" PRId64 " to run and %" PRId64 " to answer",
              vm->id, spawned_us - began_us, running_us - spawned_us, clock_now_us() - running_us);
    LOCKED(&vm->lock);
    vm->record->started = true;
    return vm_save(vm, err);
}

/* The record goes first: a VMM or folder without one is swept when the service next starts. */
static int forget_record(struct vm *vm, struct error *err)
{
    char folder[PATH_MAX];
    LOCKED(&vm->lock);
    if (vm->destroyed)
        return 0;
    if (vm_records_folder(folder, err) < 0 || record_remove(folder, vm->id, err) < 0)
        return -1;
    vm->destroyed = true;
    guest_channel_break(vm->channel, "the VM was destroyed");
    pthread_cond_broadcast(&vm->died);
    return 0;
}

/* The caller holds the VM's turn. Once it has left the registry, its id may be another VM's. */
static int remove_remains(struct registry *registry, struct vm *vm, struct error *err)
{
    AUTO(vm_drop) struct vm *registered = registry_find(registry, vm->id, err);
    if (registered != vm)
        return 0;
    if (keeper_stop(KEEPER_ROLE_VMM, vm->id, err) < 0 || file_remove_tree(vm->vmm.folder, err) < 0)
        return -1;
    registry_remove(registry, vm);
    return 0;
}

/* Restoring again onto a disk that the guest has since written would corrupt its file system, so
 * such a VM stays, dead, until it is destroyed. */
static void abandon_start(struct registry *registry, struct vm *vm, const char *reason)
{
    struct error err;
    if (keeper_stop(KEEPER_ROLE_VMM, vm->id, &err) < 0)
        log_warn("%s", err.message);
    if (!vm_can_start_anew(vm))
        registry_report_death(registry, vm, reason);
    else if (forget_record(vm, &err) < 0 || remove_remains(registry, vm, &err) < 0)
        log_warn("%s", err.message);
}

/* A VMM that was killed from outside says nothing against the snapshot or the disk. */
static void explain_failed_start(struct vm *vm, struct error *err)
{
    (void)vm_explain_failure(vm, err);
    struct error ignored;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (vm_state(vm) == VM_STATE(DEAD) &&
        (keeper_find(KEEPER_ROLE_VMM, vm->id, &arena, &child, &ignored) < 0 ||
         child->signal == SIGKILL))
        err->kind = ERROR_UNAVAILABLE;
}

static int start_in_turn(struct node *node, const struct rpc_call *call, struct vm *vm,
                         const Berth__V1__Identity *identity, struct error *err)
{
    LOCKED(&vm->turn);
    switch (vm_state(vm)) {
    case VM_STATE(STARTING):
        if (bring_up(&node->host, call, vm, identity, err) == 0)
            return 0;
        if (err->kind == ERROR_CANCELLED)
            return -1;
        explain_failed_start(vm, err);
        abandon_start(&node->registry, vm, err->message);
        return -1;
    case VM_STATE(RUNNING):
        if (identity && operation_configure(vm, identity, 0, CLOCK_NEVER, err) < 0)
            return vm_explain_failure(vm, err);
        return 0;
    case VM_STATE(PAUSED):
        return 0;
    default:
        return vm_refuse(vm, ERROR_PRECONDITION, err);
    }
}

struct vm *lifecycle_start(struct node *node, const struct rpc_call *call, struct vm *planned,
                           const Berth__V1__Identity *identity, struct error *err)
{
    if (guest_channel_open(planned->vmm.namespace_path, &planned->channel, err) < 0)
        return NULL;
    AUTO(vm_drop) struct vm *vm = registry_add(&node->registry, planned, err);
    if (!vm)
        return NULL;
    if (!same_plan(&vm->vmm, &planned->vmm)) {
        error_record(err, ERROR_EXISTS, "VM %s was started with other settings", vm->id);
        return NULL;
    }
    return start_in_turn(node, call, vm, identity, err) < 0 ? NULL : TAKE(vm);
}

int lifecycle_destroy(struct registry *registry, struct vm *vm, struct error *err)
{
    /* With the VMM gone, whoever has the turn fails at once. It may have been about to spawn one,
     * which is why the VMM is stopped again afterwards. */
    if (forget_record(vm, err) < 0 || fault_point("vm.destroy.forgotten", err) < 0 ||
        keeper_stop(KEEPER_ROLE_VMM, vm->id, err) < 0)
        return -1;
    LOCKED(&vm->turn);
    return remove_remains(registry, vm, err);
}
