#include "services/vm/fence.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/sys/thread.h"
#include "services/vm/lifecycle.h"
#include "services/vm/operations.h"

#define CHECK_MS 200

struct fence {
    struct registry *registry;
    _Atomic int64_t pause_at_ms;
    int stop_fd;
    pthread_t thread;
};

static bool is_closed(const struct fence *fence)
{
    return clock_since_boot_ms() >= fence->pause_at_ms;
}

/* Returns false if the VM is busy, or failed to follow. */
static bool bring_in_line(const struct fence *fence, struct vm *vm)
{
    if (pthread_mutex_trylock(&vm->turn) != 0)
        return false;
    struct error err;
    int result = 0;
    bool closed = is_closed(fence);
    if (closed && vm_state(vm) == VM_STATE(RUNNING)) {
        vm->fenced = true;
        result = operation_pause(vm, false, &err);
    } else if (!closed && vm->fenced) {
        vm->fenced = false; /* if this fails, the api finds it paused and resumes it */
        result = vm_state(vm) == VM_STATE(PAUSED) ? operation_resume(vm, &err) : 0;
    }
    pthread_mutex_unlock(&vm->turn);
    if (result < 0)
        log_warn("%s VM %s: %s", closed ? "pause" : "resume", vm->id, err.message);
    return result == 0;
}

struct errand {
    const struct fence *fence;
    struct vm *vm;
    pthread_t thread;
    bool has_thread;
    bool in_line;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->in_line =
        !node_lease_covers(errand->vm->id) || bring_in_line(errand->fence, errand->vm);
    return NULL;
}

/* A resume waits on its guest, so each has a thread, and one that stalls delays no other. */
static bool bring_all_in_line(const struct fence *fence)
{
    struct error ignored;
    AUTO(vm_list_free) struct vm_list vms = {0};
    if (registry_list(fence->registry, &vms, &ignored) < 0)
        return false;
    AUTO(drop_memory) struct errand *errands = calloc(vms.count + 1, sizeof(*errands));
    if (!errands)
        return false;
    for (size_t i = 0; i < vms.count; i++) {
        struct errand *errand = &errands[i];
        *errand = (struct errand){.fence = fence, .vm = vms.items[i]};
        errand->has_thread = errand->vm->fenced && !is_closed(fence) &&
                             thread_start(run_errand, errand, &errand->thread, &ignored) == 0;
        if (!errand->has_thread)
            (void)run_errand(errand);
    }
    bool all = true;
    for (size_t i = 0; i < vms.count; i++) {
        if (errands[i].has_thread)
            pthread_join(errands[i].thread, NULL);
        all &= errands[i].in_line;
    }
    return all;
}

static void *run(void *argument)
{
    const struct fence *fence = argument;
    bool was_closed = is_closed(fence), settled = true;
    struct error err;
    do {
        bool closed = is_closed(fence);
        if (closed && !was_closed)
            log_warn("no api has answered within the lease, so the VMs are paused until one does");
        was_closed = closed;
        if (closed || !settled)
            settled = bring_all_in_line(fence) && !closed && !is_closed(fence);
    } while (io_wait(fence->stop_fd, POLLIN, clock_now_ms() + CHECK_MS, &err) < 0);
    return NULL;
}

int fence_start(struct registry *registry, struct fence **out, struct error *err)
{
    AUTO(drop_memory) struct fence *fence = calloc(1, sizeof(*fence));
    if (!fence)
        return error_no_memory(err);
    AUTO(drop_fd) int stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return error_errno(err, errno, "eventfd");
    struct node_lease lease;
    (void)node_lease_read(&lease);
    fence->registry = registry;
    fence->pause_at_ms = lease.pause_at_ms;
    fence->stop_fd = stop_fd;
    if (thread_start(run, fence, &fence->thread, err) < 0)
        return -1;
    (void)take_fd(&stop_fd);
    *out = TAKE(fence);
    return 0;
}

void fence_stop(struct fence *fence)
{
    if (!fence)
        return;
    (void)eventfd_write(fence->stop_fd, 1);
    pthread_join(fence->thread, NULL);
    drop_fd(&fence->stop_fd);
    free(fence);
}

int fence_renew(struct fence *fence, const struct node_lease *lease, struct error *err)
{
    if (node_lease_write(lease, err) < 0)
        return -1;
    fence->pause_at_ms = lease->pause_at_ms;
    return 0;
}

int fence_clear_node(struct fence *fence, struct error *err)
{
    fence->pause_at_ms = 0;
    AUTO(vm_list_free) struct vm_list vms = {0};
    if (registry_list(fence->registry, &vms, err) < 0)
        return -1;
    for (size_t i = 0; i < vms.count; i++) {
        if (!node_lease_covers(vms.items[i]->id))
            continue;
        log_warn("ending VM %s, which the api has given up", vms.items[i]->id);
        if (lifecycle_destroy(fence->registry, vms.items[i], err) < 0)
            return -1;
    }
    return 0;
}

int fence_check(const struct fence *fence, const char *vm_id, struct error *err)
{
    if (fence && is_closed(fence) && node_lease_covers(vm_id))
        return error_set(err, ERROR_UNAVAILABLE, "the node has no lease from the api");
    return 0;
}
