#include "services/vm/vm.h"

#include <errno.h>
#include <sys/stat.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/record/record.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"

/* A VMM's sockets close a little before the keeper tells of its end. */
#define DEATH_NOTICE_WAIT_MS 3000

int vm_records_folder(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/vm/records", config_node_dir());
}

int vm_files_folder(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/vm/files", config_node_dir());
}

static int fill(struct vm *vm, const Berth__V1__VmRecord *original, struct error *err)
{
    if (!original->machine || !original->machine->shape ||
        original->n_drives > VMM_PLACEHOLDER_DRIVES)
        return error_set(err, ERROR_DATA_LOSS, "the record of VM %s is incomplete", vm->id);
    vm->driver = vmm_driver_find(original->machine->vmm);
    if (!vm->driver)
        return error_set(err, ERROR_UNSUPPORTED, "VM %s runs on %s, which this release lacks",
                         vm->id, original->machine->vmm);

    char files[PATH_MAX];
    if (vm_files_folder(files, err) < 0)
        return -1;
    Berth__V1__VmRecord *record = arena_clone(&vm->arena, &original->base);
    const char *folder = arena_printf(&vm->arena, "%s/%s", files, vm->id);
    if (!record || vm->arena.failed)
        return error_no_memory(err);
    vm->record = record;
    vm->vmm = (struct vmm_vm){
        .id = vm->id,
        .folder = folder,
        .cpus = record->machine->shape->cpus,
        .memory_bytes = record->machine->shape->memory_bytes,
        .disk_path = record->disk_path,
        .namespace_path = record->namespace_path,
        .snapshot_path = *record->snapshot_path ? record->snapshot_path : NULL,
    };
    for (size_t slot = 0; slot < record->n_drives; slot++)
        vm->vmm.drive_paths[slot] = record->drives[slot]->disk_path;
    return 0;
}

struct vm *vm_new(const char *id, const Berth__V1__VmRecord *record, struct error *err)
{
    struct vm *vm = malloc(sizeof(*vm));
    if (!vm) {
        (void)error_no_memory(err);
        return NULL;
    }
    *vm = (struct vm){
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .died = PTHREAD_COND_INITIALIZER,
        .references = 1,
    };
    (void)TEXT_COPY(vm->id, id);
    if (fill(vm, record, err) < 0)
        vm_drop(&vm);
    return vm;
}

struct vm *vm_hold(struct vm *vm)
{
    atomic_fetch_add(&vm->references, 1);
    return vm;
}

void vm_drop(struct vm **vm)
{
    struct vm *dropped = TAKE(*vm);
    if (!dropped || atomic_fetch_sub(&dropped->references, 1) > 1)
        return;
    guest_channel_drop(&dropped->channel);
    arena_free(&dropped->arena);
    free(dropped);
}

int vm_save(struct vm *vm, struct error *err)
{
    char folder[PATH_MAX];
    if (vm->destroyed)
        return error_set(err, ERROR_NOT_FOUND, "VM %s was destroyed", vm->id);
    if (vm_records_folder(folder, err) < 0)
        return -1;
    return record_save(folder, vm->id, &vm->record->base, err);
}

static Berth__V1__Vm__State state_of(const struct vm *vm)
{
    if (vm->destroyed || *vm->record->death)
        return VM_STATE(DEAD);
    if (!vm->record->started)
        return VM_STATE(STARTING);
    return vm->record->paused ? VM_STATE(PAUSED) : VM_STATE(RUNNING);
}

static const char *death_of(const struct vm *vm)
{
    return vm->destroyed && !*vm->record->death ? "it was destroyed" : vm->record->death;
}

Berth__V1__Vm__State vm_state(struct vm *vm)
{
    LOCKED(&vm->lock);
    return state_of(vm);
}

void vm_describe(struct vm *vm, struct arena *arena, Berth__V1__Vm *out)
{
    LOCKED(&vm->lock);
    out->vm_id = arena_strdup(arena, vm->id);
    out->state = state_of(vm);
    out->shape = arena_copy(arena, vm->record->machine->shape, sizeof(*out->shape));
    out->pid = out->state == VM_STATE(DEAD) ? 0 : (uint32_t)vm->pid;
    out->reason = arena_strdup(arena, death_of(vm));
}

int vm_refuse(struct vm *vm, enum error_kind kind, struct error *err)
{
    LOCKED(&vm->lock);
    switch (state_of(vm)) {
    case VM_STATE(DEAD):
        return error_set(err, kind, "VM %s is dead: %s", vm->id, death_of(vm));
    case VM_STATE(STARTING):
        return error_set(err, kind, "VM %s has not finished starting", vm->id);
    case VM_STATE(PAUSED):
        return error_set(err, kind, "VM %s is paused", vm->id);
    default:
        return error_set(err, kind, "VM %s is running", vm->id);
    }
}

bool vm_mark_dead(struct vm *vm, const char *reason)
{
    LOCKED(&vm->lock);
    if (state_of(vm) == VM_STATE(DEAD))
        return false;
    char *copy = arena_strdup(&vm->arena, reason);
    vm->record->death = copy ? copy : "the reason was lost";
    log_warn("VM %s died: %s", vm->id, reason);

    struct error err;
    if (vm_save(vm, &err) < 0)
        log_warn("%s", err.message);
    guest_channel_break(vm->channel, reason);
    pthread_cond_broadcast(&vm->died);
    return true;
}

static bool dies_by(struct vm *vm, int64_t deadline_ms)
{
    LOCKED(&vm->lock);
    while (state_of(vm) != VM_STATE(DEAD))
        if (!thread_wait(&vm->died, &vm->lock, deadline_ms))
            return false;
    return true;
}

int vm_explain_failure(struct vm *vm, struct error *err)
{
    int64_t wait_ms = err->kind == ERROR_UNAVAILABLE && vm->pid != 0 ? DEATH_NOTICE_WAIT_MS : 0;
    /* A VMM may exit over a request that it refused, and the refusal says more than the exit. */
    if (err->kind != ERROR_PRECONDITION && dies_by(vm, clock_now_ms() + wait_ms))
        return vm_refuse(vm, ERROR_PRECONDITION, err);
    return error_wrap(err, "VM %s", vm->id);
}

int vm_stat_disk(const char *path, uint64_t *out_bytes, int64_t *out_modified_ns, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return error_set(err, ERROR_INVALID, "disk_path: %s is not a file", path);
    *out_bytes = (uint64_t)info.st_size;
    *out_modified_ns = info.st_mtim.tv_sec * NS_PER_SECOND + info.st_mtim.tv_nsec;
    return 0;
}

bool vm_can_start_anew(const struct vm *vm)
{
    struct error ignored;
    uint64_t bytes;
    int64_t modified_ns;
    return !vm->vmm.snapshot_path ||
           (vm->record->n_drives == 0 &&
            vm_stat_disk(vm->vmm.disk_path, &bytes, &modified_ns, &ignored) == 0 &&
            modified_ns == vm->record->disk_modified_ns);
}
