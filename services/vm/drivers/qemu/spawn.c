#include "services/vm/drivers/qemu/spawn.h"

#include <sys/socket.h>

#include "lib/guestnet/guestnet.h"
#include "lib/keeper/keeper.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/unix.h"
#include "lib/text/quantity.h"
#include "services/vm/drivers/qemu/command.h"
#include "services/vm/drivers/taps.h"

#define MAX_MOUNTS (QEMU_MAX_FIRMWARE_FOLDERS + VMM_PLACEHOLDER_DRIVES + 4)

/* Beyond the guest's own and its translated code: page tables and the disk's page cache; the main
 * loop; and a pool of up to 64 threads for the disks. */
#define MEMORY_ALLOWANCE(guest_bytes) (192 * MIB + (guest_bytes) / 32)
#define CPU_MILLIS_ALLOWANCE 1000
#define TASK_ALLOWANCE 96

/* As QEMU sees things from its own root, with the descriptors that qemu_spawn() passes. */
static const struct qemu_wiring confined = {
    .kernel = "/guest/vmlinux",
    .initramfs = "/guest/initramfs.cpio",
    .memory = "/guest/memory",
    .state = "/guest/state",
    .disk = "/guest/disk",
    .drives = (const char *const[VMM_PLACEHOLDER_DRIVES]){"/guest/volume0", "/guest/volume1",
                                                          "/guest/volume2", "/guest/volume3"},
    .console = "stdio",
    .monitor = "socket,fd=3,server=on,wait=off",
    .egress_tap = "fd=4",
    .control_tap = "fd=5",
};

static const char *in_snapshot(const struct vmm_vm *vm, const char *name, struct arena *arena)
{
    return arena_printf(arena, "%s/%s", vm->snapshot_path, name);
}

static void add_mount(Berth__V1__ChildSpec *spec, const char *source, const char *target,
                      bool writable)
{
    Berth__V1__ChildSpec__Mount *mount = spec->mounts[spec->n_mounts++];
    mount->source = (char *)source;
    mount->target = (char *)target;
    mount->writable = writable;
}

static int add_mounts(Berth__V1__ChildSpec *spec, const struct vmm_host *host,
                      const struct vmm_vm *vm, struct arena *arena, struct error *err)
{
    const struct qemu_details *details = host->details;
    spec->libraries = true;
    spec->mounts = arena_messages(arena, &berth__v1__child_spec__mount__descriptor, MAX_MOUNTS);
    if (!spec->mounts)
        return error_no_memory(err);

    for (size_t i = 0; i < details->firmware_folder_count; i++)
        add_mount(spec, details->firmware_folders[i], "", false);
    if (!host->driver->emulated)
        add_mount(spec, "/dev/kvm", "", true);
    if (vm->disk_path)
        add_mount(spec, vm->disk_path, confined.disk, true);
    for (size_t slot = 0; slot < VMM_PLACEHOLDER_DRIVES; slot++) {
        if (vm->drive_paths[slot])
            add_mount(spec, vm->drive_paths[slot], confined.drives[slot], true);
    }
    if (vm->snapshot_path) {
        add_mount(spec, in_snapshot(vm, "memory", arena), confined.memory, false);
        add_mount(spec, in_snapshot(vm, "state", arena), confined.state, false);
    } else {
        add_mount(spec, host->kernel_path, confined.kernel, false);
        add_mount(spec, host->initramfs_path, confined.initramfs, false);
    }
    return arena->failed ? error_no_memory(err) : 0;
}

static pid_t ask_keeper(const struct vmm_host *host, const struct vmm_vm *vm, const int *fds,
                        size_t fd_count, struct error *err)
{
    Berth__V1__ChildSpec spec = BERTH__V1__CHILD_SPEC__INIT;
    spec.role = KEEPER_ROLE_VMM;
    spec.name = (char *)vm->id;
    spec.network_namespace = (char *)vm->namespace_path;
    spec.memory_bytes =
        vm->memory_bytes + qemu_code_bytes(host, vm) + MEMORY_ALLOWANCE(vm->memory_bytes);
    spec.cpu_millis = vm->cpus * 1000 + CPU_MILLIS_ALLOWANCE;
    spec.tasks = vm->cpus + TASK_ALLOWANCE;

    struct qemu_wiring wiring = confined;
    if (!vm->disk_path)
        wiring.disk = NULL;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (qemu_command(host, vm, &wiring, &arena, &spec.argv, &spec.n_argv, err) < 0 ||
        add_mounts(&spec, host, vm, &arena, err) < 0 ||
        keeper_start(&spec, fds, fd_count, &arena, &child, err) < 0)
        return -1;
    return (pid_t)child->pid;
}

/* The monitor's socket listens before QEMU starts, so that nothing polls for it. */
pid_t qemu_spawn(const struct vmm_host *host, const struct vmm_vm *vm, struct error *err)
{
    char path[PATH_MAX];
    AUTO(drop_fd) int egress_fd = -1;
    AUTO(drop_fd) int control_fd = -1;
    if (qemu_monitor_path(vm, path, err) < 0 ||
        (vm->disk_path && taps_open(vm->namespace_path, &egress_fd, &control_fd, err) < 0))
        return -1;
    AUTO(drop_fd) int monitor_fd = unix_listen(path, SOCK_STREAM, err);
    if (monitor_fd < 0)
        return -1;
    int fds[] = {monitor_fd, egress_fd, control_fd};
    return ask_keeper(host, vm, fds, vm->disk_path ? COUNT_OF(fds) : 1, err);
}

int qemu_bare_restore(const struct vmm_host *host, const struct vmm_vm *vm, struct arena *arena,
                      char ***out_argv, size_t *out_count, struct error *err)
{
    struct qemu_wiring bare = {
        .memory = in_snapshot(vm, "memory", arena),
        .state = in_snapshot(vm, "state", arena),
        .disk = vm->disk_path,
        .drives = vm->drive_paths,
        .console = "null",
        .monitor = "stdio",
        .egress_tap = "script=no,downscript=no,ifname=" GUESTNET_EGRESS_TAP,
        .control_tap = "script=no,downscript=no,ifname=" GUESTNET_CONTROL_TAP,
    };
    if (arena->failed)
        return error_no_memory(err);
    return qemu_command(host, vm, &bare, arena, out_argv, out_count, err);
}

int qemu_monitor_path(const struct vmm_vm *vm, char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/qmp.sock", vm->folder);
}
