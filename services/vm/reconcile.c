#include "services/vm/reconcile.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "lib/keeper/keeper.h"
#include "lib/log/log.h"
#include "lib/record/record.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/sys/thread.h"
#include "services/vm/death.h"

#define RETRY_MS 200
#define KEEPER_GONE "the keeper was stopped or restarted, and its VMs end with it"

struct reconciler {
    struct registry *registry;
    int stop_fd;
    pthread_t thread;
};

static void report_exit(struct registry *registry, struct vm *vm, const Berth__V1__Child *child)
{
    char reason[DEATH_REASON_SIZE];
    death_explain(child, vm->driver->signal_notice, reason);
    registry_report_death(registry, vm, reason);
}

static bool was_spawned(struct vm *vm)
{
    LOCKED(&vm->lock);
    return vm->pid != 0;
}

/* Asks the keeper after a VM, and reports its death if it has died. */
static void reconcile_check(struct registry *registry, struct vm *vm)
{
    bool spawned = was_spawned(vm); /* before asking, as it may be spawned meanwhile */
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (keeper_find(KEEPER_ROLE_VMM, vm->id, &arena, &child, &err) == 0) {
        if (child->exited)
            report_exit(registry, vm, child);
    } else if (spawned && (err.kind == ERROR_NOT_FOUND || keeper_is_absent(&err))) {
        registry_report_death(registry, vm, KEEPER_GONE);
    }
}

/* Gives an adopted VM its process and channel, or the reason that it has none. */
static int attach(struct registry *registry, struct vm *vm, const Berth__V1__Child *child,
                  struct error *err)
{
    if (*vm->record->death) {
        const char *reason = vm->record->death;
        vm->record->death = ""; /* so that the watches hear of it */
        registry_report_death(registry, vm, reason);
    } else if (!child) {
        registry_report_death(registry, vm, KEEPER_GONE);
    } else if (child->exited) {
        report_exit(registry, vm, child);
    } else if (guest_channel_open(vm->vmm.namespace_path, &vm->channel, err) == 0) {
        vm->pid = (pid_t)child->pid;
    } else {
        return -1;
    }
    return 0;
}

static int adopt(struct registry *registry, const char *folder, const char *id, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child = NULL;
    if (keeper_find(KEEPER_ROLE_VMM, id, &arena, &child, err) < 0 && err->kind != ERROR_NOT_FOUND)
        return -1;
    const Berth__V1__VmRecord *record =
        record_load(folder, id, &berth__v1__vm_record__descriptor, &arena, err);
    /* A record is cut short only by a crash of the host, which no VMM outlives. */
    AUTO(vm_drop) struct vm *vm = record ? vm_new(id, record, err) : NULL;
    if (!vm && child)
        return -1;
    if (!vm || (!record->started && !child && vm_can_start_anew(vm)))
        return record_remove(folder, id, err);

    AUTO(vm_drop) struct vm *added = registry_add(registry, vm, err);
    if (!added)
        return -1;
    if (attach(registry, vm, child, err) == 0)
        return 0;
    error_prefix(err, "its network was lost");
    registry_report_death(registry, vm, err->message);
    return keeper_stop(KEEPER_ROLE_VMM, id, err);
}

static bool is_known(struct registry *registry, const char *id)
{
    struct error ignored;
    AUTO(vm_drop) struct vm *vm = registry_find(registry, id, &ignored);
    return vm != NULL;
}

static int sweep(struct registry *registry, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child **children = NULL;
    size_t count = 0;
    if (keeper_list(KEEPER_ROLE_VMM, &arena, &children, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (!is_known(registry, children[i]->name) &&
            keeper_stop(KEEPER_ROLE_VMM, children[i]->name, err) < 0)
            return -1;

    char files[PATH_MAX];
    char path[PATH_MAX];
    char **ids = NULL;
    if (vm_files_folder(files, err) < 0 || file_make_folders(files, 0700, err) < 0 ||
        record_list(files, &arena, &ids, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (!is_known(registry, ids[i]) &&
            (file_path(path, err, "%s/%s", files, ids[i]) < 0 || file_remove_tree(path, err) < 0))
            return -1;
    return 0;
}

int reconcile_adopt(struct registry *registry, struct error *err)
{
    char folder[PATH_MAX];
    AUTO(arena_free) struct arena arena = {0};
    char **ids = NULL;
    size_t count = 0;
    if (vm_records_folder(folder, err) < 0 || file_make_folders(folder, 0700, err) < 0 ||
        record_list(folder, &arena, &ids, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (adopt(registry, folder, ids[i], err) < 0)
            return error_wrap(err, "adopt VM %s", ids[i]);
    return sweep(registry, err);
}

static void check_all(struct registry *registry)
{
    struct error err;
    AUTO(vm_list_free) struct vm_list vms = {0};
    if (registry_list(registry, &vms, &err) < 0)
        log_warn("%s", err.message);
    for (size_t i = 0; i < vms.count; i++)
        if (vm_state(vms.items[i]) != VM_STATE(DEAD))
            reconcile_check(registry, vms.items[i]);
}

/* Returns once the watch is lost or the thread is to stop. */
static void follow_exits(const struct reconciler *reconciler, int watch_fd)
{
    struct pollfd watched[] = {{watch_fd, POLLIN, 0}, {reconciler->stop_fd, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) > 0 && !watched[1].revents) {
        struct error err;
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Child *child = NULL;
        if (keeper_next_exit(watch_fd, clock_now_ms(), &arena, &child, &err) <= 0)
            return;
        /* The news may be of an earlier VM with this id, so ask again. */
        AUTO(vm_drop) struct vm *vm = registry_find(reconciler->registry, child->name, &err);
        if (vm)
            reconcile_check(reconciler->registry, vm);
    }
}

static void *run(void *argument)
{
    const struct reconciler *reconciler = argument;
    struct error err;
    do {
        AUTO(drop_fd) int watch_fd = keeper_watch(KEEPER_ROLE_VMM, &err);
        check_all(reconciler->registry);
        if (watch_fd >= 0)
            follow_exits(reconciler, watch_fd);
    } while (io_wait(reconciler->stop_fd, POLLIN, clock_now_ms() + RETRY_MS, &err) < 0);
    return NULL;
}

int reconciler_start(struct registry *registry, struct reconciler **out, struct error *err)
{
    AUTO(drop_memory) struct reconciler *reconciler = calloc(1, sizeof(*reconciler));
    if (!reconciler)
        return error_no_memory(err);
    AUTO(drop_fd) int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return error_errno(err, errno, "eventfd");
    reconciler->registry = registry;
    reconciler->stop_fd = stop_fd;
    if (thread_start(run, reconciler, &reconciler->thread, err) < 0)
        return -1;
    (void)take_fd(&stop_fd);
    *out = TAKE(reconciler);
    return 0;
}

void reconciler_stop(struct reconciler *reconciler)
{
    if (!reconciler)
        return;
    (void)eventfd_write(reconciler->stop_fd, 1);
    pthread_join(reconciler->thread, NULL);
    drop_fd(&reconciler->stop_fd);
    free(reconciler);
}
