#include "services/vm/drivers/qemu/qemu.h"

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/vm/drivers/qemu/capture.h"
#include "services/vm/drivers/qemu/command.h"
#include "services/vm/drivers/qemu/probe.h"
#include "services/vm/drivers/qemu/spawn.h"

/* Wide, because stopping the guest waits for its disk to be flushed. */
#define MONITOR_TIMEOUT_MS 45000

static int open_monitor_for(struct qmp *qmp, const struct vmm_vm *vm, int64_t timeout_ms,
                            struct error *err)
{
    char path[PATH_MAX];
    if (qemu_monitor_path(vm, path, err) < 0)
        return -1;
    return qmp_open(qmp, path, clock_now_ms() + timeout_ms, err);
}

static int open_monitor(struct qmp *qmp, const struct vmm_vm *vm, struct error *err)
{
    return open_monitor_for(qmp, vm, MONITOR_TIMEOUT_MS, err);
}

/* QEMU loads a snapshot and runs the guest by itself. A frame sent before then would be lost. */
static int start(const struct vmm_vm *vm, int64_t timeout_ms, struct error *err)
{
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    if (open_monitor_for(&qmp, vm, timeout_ms, err) < 0)
        return -1;
    /* The event can overtake an answer that says the guest is not yet running. */
    qmp_expect(&qmp, "RESUME");
    json_auto_t *result = qmp_ask(&qmp, "query-status", NULL, -1, err);
    if (!result)
        return -1;
    if (json_is_true(json_object_get(result, "running")))
        return 0;
    return qmp_await(&qmp, err);
}

static int pause_vm(const struct vmm_vm *vm, struct error *err)
{
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    return open_monitor(&qmp, vm, err) < 0 ? -1 : qmp_run(&qmp, "stop", NULL, err);
}

static int resume(const struct vmm_vm *vm, struct error *err)
{
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    return open_monitor(&qmp, vm, err) < 0 ? -1 : qmp_run(&qmp, "cont", NULL, err);
}

/* QEMU interrupts the guest even if the size is no news to itself. */
static int resize(const struct vmm_vm *vm, const char *node, uint64_t bytes, struct error *err)
{
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    if (open_monitor(&qmp, vm, err) < 0)
        return -1;
    return qmp_run(&qmp, "block_resize",
                   json_pack("{s:s, s:I}", "node-name", node, "size", (json_int_t)bytes), err);
}

static int grow_disk(const struct vmm_vm *vm, uint64_t bytes, struct error *err)
{
    return resize(vm, QEMU_ROOT_NODE, bytes, err);
}

static int grow_drive(const struct vmm_vm *vm, size_t slot, uint64_t bytes, struct error *err)
{
    char node[32];
    (void)text_format(node, sizeof(node), QEMU_DRIVE_NODE_FORMAT, slot);
    return resize(vm, node, bytes, err);
}

static int capture(const struct vmm_vm *vm, pid_t pid, const char *folder, uint64_t *out_written,
                   struct error *err)
{
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    /* A Pause that was interrupted may have been recorded and not done. */
    if (open_monitor(&qmp, vm, err) < 0 || qmp_run(&qmp, "stop", NULL, err) < 0)
        return -1;
    return qemu_capture(&qmp, vm, pid, folder, out_written, err);
}

#define OPERATIONS                                                                                 \
    .probe = qemu_probe, .spawn = qemu_spawn, .start = start, .pause = pause_vm, .resume = resume, \
    .grow_disk = grow_disk, .grow_drive = grow_drive, .capture = capture,                          \
    .bare_restore = qemu_bare_restore, .signal_notice = "terminating on signal "

const struct vmm_driver qemu_kvm_driver = {.name = "qemu", OPERATIONS};
const struct vmm_driver qemu_tcg_driver = {.name = "qemu-tcg", .emulated = true, OPERATIONS};
