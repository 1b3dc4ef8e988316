/* The fence, with stand-ins for the registry and for what is done to a VM. */

#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/fence.h"
#include "services/vm/lifecycle.h"
#include "services/vm/operations.h"
#include "tests/unit/eventually.h"
#include "tests/unit/vm/scratch_node.h"

#define VM_COUNT 3

static struct vm vms[VM_COUNT];
static struct vm *listed[VM_COUNT];
static atomic_bool paused[VM_COUNT];
static atomic_int pauses, resumes;
static pthread_mutex_t stall = PTHREAD_MUTEX_INITIALIZER;

int registry_list(struct registry *registry, struct vm_list *out, struct error *err)
{
    *out = (struct vm_list){listed, VM_COUNT};
    return 0;
}

void vm_list_free(struct vm_list *list)
{
}

int lifecycle_destroy(struct registry *registry, struct vm *vm, struct error *err)
{
    return 0;
}

Berth__V1__Vm__State vm_state(struct vm *vm)
{
    return paused[vm - vms] ? VM_STATE(PAUSED) : VM_STATE(RUNNING);
}

int operation_pause(struct vm *vm, bool sync, struct error *err)
{
    paused[vm - vms] = true;
    pauses++;
    return 0;
}

int operation_resume(struct vm *vm, struct error *err)
{
    paused[vm - vms] = false;
    resumes++;
    LOCKED(&stall);
    return 0;
}

static void a_guest_that_stalls_delays_no_other_resume(void **state)
{
    for (size_t i = 0; i < VM_COUNT; i++) {
        vms[i] = (struct vm){.id = "berthvm", .turn = PTHREAD_MUTEX_INITIALIZER};
        listed[i] = &vms[i];
    }
    struct fence *fence = NULL;
    struct error err;
    assert_ok(fence_start(NULL, &fence, &err), err);
    assert_eventually(pauses == VM_COUNT);

    pthread_mutex_lock(&stall);
    int64_t until_ms = clock_since_boot_ms() + NODE_LEASE_MAX_MS;
    assert_ok(fence_renew(fence, &(struct node_lease){until_ms, until_ms}, &err), err);
    assert_eventually(resumes == VM_COUNT);
    pthread_mutex_unlock(&stall);
    fence_stop(fence);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        node_test(a_guest_that_stalls_delays_no_other_resume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
