#include "services/vm/operations.h"

#include <inttypes.h>

#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/vm/guest/control.h"
#include "services/vm/machine.h"

/* For what a guest must do. */
#define GUEST_TIMEOUT_MS 120000
/* For what it may fail to do, without stopping the operation. */
#define SYNC_TIMEOUT_MS 20000
#define DRIVES_SYNC_TIMEOUT_MS 70000 /* a drive outlives the memory that caches it */
#define CLOCK_TIMEOUT_MS 10000

static int announce_disk(struct vm *vm, uint64_t disk_bytes, struct error *err)
{
    uint64_t file_bytes;
    int64_t modified_ns;
    if (vm_stat_disk(vm->vmm.disk_path, &file_bytes, &modified_ns, err) < 0)
        return -1;
    /* The VMM would cut or stretch the file to whatever it was told. */
    if (disk_bytes != file_bytes)
        return error_set(err, ERROR_INVALID, "disk_bytes: the disk's file has %" PRIu64 " bytes",
                         file_bytes);
    return vm->driver->grow_disk(&vm->vmm, disk_bytes, err);
}

int operation_configure(struct vm *vm, const Berth__V1__Identity *identity, uint64_t disk_bytes,
                        int64_t deadline_ms, struct error *err)
{
    Berth__V1__Shape *shape = vm->record->machine->shape;
    bool grow = disk_bytes != 0 && disk_bytes != shape->disk_bytes;
    if (grow && disk_bytes < shape->disk_bytes)
        return error_set(err, ERROR_INVALID, "disk_bytes: a disk cannot shrink");
    if (grow && announce_disk(vm, disk_bytes, err) < 0)
        return -1;
    int64_t latest_ms = clock_now_ms() + GUEST_TIMEOUT_MS;
    bool just_restored = vm->vmm.snapshot_path && !vm->record->started;
    if ((just_restored ? guest_configure_restored : guest_configure)(
            vm->channel, identity, grow ? disk_bytes : 0,
            deadline_ms < latest_ms ? deadline_ms : latest_ms, err) < 0)
        return -1;
    if (!grow)
        return 0;
    LOCKED(&vm->lock);
    shape->disk_bytes = disk_bytes;
    return vm_save(vm, err);
}

/* Has the VMM tell the guest each drive's size, and then calls on the agent. */
static int announce_drives(struct vm *vm, typeof(guest_mount_drive) *ask_agent, struct error *err)
{
    for (size_t slot = 0; slot < vm->record->n_drives; slot++) {
        Berth__V1__AgentDrive drive = BERTH__V1__AGENT_DRIVE__INIT;
        drive.slot = (uint32_t)slot;
        drive.mount = vm->record->drives[slot]->mount;
        int64_t modified_ns;
        if (vm_stat_disk(vm->vmm.drive_paths[slot], &drive.size_bytes, &modified_ns, err) < 0 ||
            vm->driver->grow_drive(&vm->vmm, slot, drive.size_bytes, err) < 0 ||
            ask_agent(vm->channel, &drive, clock_now_ms() + GUEST_TIMEOUT_MS, err) < 0)
            return -1;
    }
    return 0;
}

int operation_mount_drives(struct vm *vm, struct error *err)
{
    return announce_drives(vm, guest_mount_drive, err);
}

int operation_grow_drives(struct vm *vm, struct error *err)
{
    return announce_drives(vm, guest_grow_drive, err);
}

int operation_exercise(struct vm *vm, struct error *err)
{
    return guest_exercise(vm->channel, clock_now_ms() + GUEST_TIMEOUT_MS, err);
}

/* The record says "paused" whenever the vCPUs may be stopped, so after a crash or a timeout no
 * caller waits on a guest that cannot answer, and repeating either call puts things right. */
static int record_paused(struct vm *vm, bool paused, struct error *err)
{
    LOCKED(&vm->lock);
    bool before = vm->record->paused;
    vm->record->paused = paused;
    if (paused == before || vm_save(vm, err) == 0)
        return 0;
    vm->record->paused = before;
    return -1;
}

int operation_pause(struct vm *vm, bool sync, struct error *err)
{
    int64_t sync_ms = vm->record->n_drives > 0 ? DRIVES_SYNC_TIMEOUT_MS : SYNC_TIMEOUT_MS;
    if (sync && !vm->record->paused && guest_sync(vm->channel, clock_now_ms() + sync_ms, err) < 0)
        log_warn("VM %s is paused without a sync: %s", vm->id, err->message);
    if (record_paused(vm, true, err) < 0 || fault_point("vm.pause.recorded", err) < 0)
        return -1;
    return vm->driver->pause(&vm->vmm, err);
}

int operation_resume(struct vm *vm, struct error *err)
{
    if (!vm->record->paused)
        return 0;
    if (vm->driver->resume(&vm->vmm, err) < 0 || fault_point("vm.resume.running", err) < 0)
        return -1;
    if (guest_set_clock(vm->channel, clock_now_ms() + CLOCK_TIMEOUT_MS, err) < 0)
        log_warn("VM %s runs with its clock behind: %s", vm->id, err->message);
    return record_paused(vm, false, err);
}

int operation_capture(struct vm *vm, const char *snapshot_path, uint64_t *out_written,
                      struct error *err)
{
    if (snapshot_path[0] != '/')
        return error_set(err, ERROR_INVALID, "snapshot_path must be an absolute path");
    if (text_equal(snapshot_path, vm->record->snapshot_path))
        return error_set(err, ERROR_INVALID, "snapshot_path is the snapshot that the VM runs from");
    /* The description comes last, so a folder that has it is whole. */
    if (vm->driver->capture(&vm->vmm, vm->pid, snapshot_path, out_written, err) < 0 ||
        fault_point("vm.capture.written", err) < 0)
        return -1;
    return machine_save(snapshot_path, vm->record->machine, err);
}
