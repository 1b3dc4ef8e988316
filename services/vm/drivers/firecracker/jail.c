#include "services/vm/drivers/firecracker/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/keeper/keeper.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/unix.h"
#include "lib/text/quantity.h"
#include "services/vm/drivers/taps.h"

/* The jailer makes its root in BASE/PROGRAM/ID/root. */
#define BASE "/jails"
#define PROGRAM "/firecracker"
#define SOCKET "api.sock"
#define MAX_MOUNTS (VMM_PLACEHOLDER_DRIVES + 6)
#define PLACEHOLDER_BYTES 4096

/* Beyond the guest's own: the jail, page tables and the disk's page cache; the thread that serves
 * the devices; and the API's thread and KVM's workers. */
#define MEMORY_ALLOWANCE(guest_bytes) (128 * MIB + (guest_bytes) / 32)
#define CPU_MILLIS_ALLOWANCE 1000
#define TASK_ALLOWANCE 16

/* Firecracker gives a guest no way to power off, so its kernel says this and halts. */
#define FAREWELL "] reboot: Power "

struct plan {
    const struct vmm_vm *vm;
    struct arena *arena;
    Berth__V1__ChildSpec spec;
};

static void add_mount(struct plan *plan, const char *source, char *target, bool writable)
{
    Berth__V1__ChildSpec__Mount *mount = plan->spec.mounts[plan->spec.n_mounts++];
    mount->source = (char *)source;
    mount->target = target;
    mount->writable = writable;
}

static void add_file(struct plan *plan, const char *source, const char *name, bool writable)
{
    add_mount(plan, source,
              arena_printf(plan->arena, BASE PROGRAM "/%s/root/%s", plan->vm->id, name), writable);
}

/* Firecracker gets single files and never the folder, so it can put no link in their place. */
static int add_scratch(struct plan *plan, const char *file, const char *name, off_t size,
                       struct error *err)
{
    const char *path = arena_printf(plan->arena, "%s/%s", plan->vm->folder, file);
    if (!path)
        return error_no_memory(err);
    AUTO(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || (size > 0 && ftruncate(fd, size) < 0))
        return error_errno(err, errno, "make %s", path);
    add_file(plan, path, name, true);
    return 0;
}

static int add_drives(struct plan *plan, struct error *err)
{
    add_file(plan, plan->vm->disk_path, JAIL_DISK, true);
    for (size_t slot = 0; slot < VMM_PLACEHOLDER_DRIVES; slot++) {
        const char *name = arena_printf(plan->arena, JAIL_VOLUME, slot);
        const char *file = arena_printf(plan->arena, "placeholder%zu", slot);
        if (plan->arena->failed)
            return error_no_memory(err);
        if (plan->vm->drive_paths[slot])
            add_file(plan, plan->vm->drive_paths[slot], name, true);
        else if (add_scratch(plan, file, name, PLACEHOLDER_BYTES, err) < 0)
            return -1;
    }
    return 0;
}

static int add_mounts(struct plan *plan, const struct vmm_host *host, struct error *err)
{
    const struct jail_programs *programs = host->details;
    const char *snapshot = plan->vm->snapshot_path;
    struct arena *arena = plan->arena;
    plan->spec.mounts =
        arena_messages(arena, &berth__v1__child_spec__mount__descriptor, MAX_MOUNTS);
    if (!plan->spec.mounts)
        return error_no_memory(err);

    add_mount(plan, programs->firecracker, PROGRAM, false);
    if (snapshot) {
        add_file(plan, arena_printf(arena, "%s/memory", snapshot), JAIL_MEMORY, false);
        add_file(plan, arena_printf(arena, "%s/state", snapshot), JAIL_STATE, false);
    } else {
        add_file(plan, host->kernel_path, JAIL_KERNEL, false);
        add_file(plan, host->initramfs_path, JAIL_INITRAMFS, false);
    }
    if (add_scratch(plan, JAIL_NEW_PAGES, JAIL_NEW_PAGES, 0, err) < 0 ||
        add_scratch(plan, JAIL_NEW_STATE, JAIL_NEW_STATE, 0, err) < 0 ||
        (plan->vm->disk_path && add_drives(plan, err) < 0))
        return -1;
    return arena->failed ? error_no_memory(err) : 0;
}

/* The log shares the console's pipe. Leaving out all but the module "vmm" makes the cause of a
 * failure the last line there, rather than a notice of exit. */
#define FIRECRACKER_ARGUMENTS "--api-sock", SOCKET, "--level", "Error", "--module", "vmm"

/* The keeper has made the namespaces and the cgroup by the time that the jailer runs, so the jailer
 * does not fork, and Firecracker is the keeper's own child. */
pid_t jail_spawn(const struct vmm_host *host, const struct vmm_vm *vm, struct error *err)
{
    const struct jail_programs *programs = host->details;
    char *argv[] = {
        programs->jailer,
        "--id",
        (char *)vm->id,
        "--exec-file",
        PROGRAM,
        "--chroot-base-dir",
        BASE,
        "--uid",
        KEEPER_UID_ARGUMENT,
        "--gid",
        KEEPER_UID_ARGUMENT,
        "--",
        FIRECRACKER_ARGUMENTS,
    };
    AUTO(arena_free) struct arena arena = {0};
    struct plan plan = {vm, &arena, BERTH__V1__CHILD_SPEC__INIT};
    Berth__V1__ChildSpec *spec = &plan.spec;
    spec->role = KEEPER_ROLE_VMM;
    spec->name = (char *)vm->id;
    spec->argv = argv;
    spec->n_argv = COUNT_OF(argv);
    spec->jailer = true;
    spec->farewell = FAREWELL;
    spec->network_namespace = (char *)vm->namespace_path;
    spec->memory_bytes = vm->memory_bytes + MEMORY_ALLOWANCE(vm->memory_bytes);
    spec->cpu_millis = vm->cpus * 1000 + CPU_MILLIS_ALLOWANCE;
    spec->tasks = vm->cpus + TASK_ALLOWANCE;

    Berth__V1__Child *child = NULL;
    if (add_mounts(&plan, host, err) < 0 || keeper_start(spec, NULL, 0, &arena, &child, err) < 0)
        return -1;
    return (pid_t)child->pid;
}

int jail_bare_restore(const struct vmm_host *host, const struct vmm_vm *vm, struct arena *arena,
                      char ***out_argv, size_t *out_count, struct error *err)
{
    const struct jail_programs *programs = host->details;
    char *argv[] = {programs->firecracker, FIRECRACKER_ARGUMENTS};
    *out_argv = arena_copy(arena, argv, sizeof(argv));
    *out_count = COUNT_OF(argv);
    return *out_argv ? 0 : error_no_memory(err);
}

int jail_give_taps(const struct vmm_vm *vm, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (keeper_find(KEEPER_ROLE_VMM, vm->id, &arena, &child, err) < 0)
        return -1;
    return taps_give(vm->namespace_path, child->uid, err);
}

/* The socket is in a folder of Firecracker's, so it is taken only if it is no link. Its owner shows
 * that the pid is still that Firecracker's. */
static int dial(const Berth__V1__Child *child, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "/proc/%u/root/" SOCKET, child->pid) < 0)
        return -1;
    struct stat info;
    AUTO(drop_fd) int socket_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (socket_fd < 0 && (errno == ENOENT || errno == ESRCH))
        return error_set(err, ERROR_UNAVAILABLE, "Firecracker has no socket");
    if (socket_fd < 0 || fstat(socket_fd, &info) < 0)
        return error_errno(err, errno, "open %s", path);
    if (!S_ISSOCK(info.st_mode) || info.st_uid != child->uid)
        return error_set(err, ERROR_INTERNAL, "%s is not Firecracker's socket", path);
    if (file_path(path, err, "/proc/self/fd/%d", socket_fd) < 0)
        return -1;
    return unix_connect(path, SOCK_STREAM, err);
}

/* Firecracker cannot be handed a socket, and gives no sign once it has made one. */
int jail_connect(const struct vmm_vm *vm, int64_t timeout_ms, struct fc_api *out, struct error *err)
{
    int64_t began_ms = clock_now_ms();
    out->deadline_ms = began_ms + timeout_ms;
    while (clock_now_ms() < out->deadline_ms) {
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Child *child = NULL;
        int found = keeper_find(KEEPER_ROLE_VMM, vm->id, &arena, &child, err);
        if (found < 0 && err->kind != ERROR_NOT_FOUND)
            return -1;
        if (found < 0 || child->exited)
            return error_set(err, ERROR_UNAVAILABLE, "Firecracker has ended");
        out->fd = dial(child, err);
        if (out->fd >= 0)
            return 0;
        if (err->kind != ERROR_UNAVAILABLE)
            return -1;
        clock_sleep_ms(1 + (clock_now_ms() - began_ms) / 32);
    }
    return error_set(err, ERROR_DEADLINE, "Firecracker did not open its socket in time");
}
