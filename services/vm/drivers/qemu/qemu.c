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

/* Neither the firmware nor the kernel sets up the emulated 8259, so it delivers the 8254's first
 * tick as vector 0. The firmware shrugs that off, but a fast host has reached the kernel by then,
 * which dies of it. The chips cannot be left out, as snapshots hold their state. */
static int silence_legacy_chips(struct qmp *qmp, struct error *err)
{
    static const char *const writes[] = {
        "o /b 0x21 0xff", /* the 8259 masks every line */
        "o /b 0x43 0x30", /* the 8254 counts down once, from 1, and then wakes QEMU no more */
        "o /b 0x40 1",
        "o /b 0x40 0",
    };
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        if (qmp_run(qmp, "human-monitor-command", json_pack("{s:s}", "command-line", writes[i]),
                    err) < 0)
            return -1;
    }
    return 0;
}

/* An emulated guest that is to boot waits at its first instruction. */
static int start_emulated(const struct vmm_vm *vm, int64_t timeout_ms, struct error *err)
{
    if (vm->snapshot_path)
        return start(vm, timeout_ms, err);
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    if (open_monitor_for(&qmp, vm, timeout_ms, err) < 0 || silence_legacy_chips(&qmp, err) < 0)
        return -1;
    return qmp_run(&qmp, "cont", NULL, err);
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
    .probe = qemu_probe, .spawn = qemu_spawn, .pause = pause_vm, .resume = resume,                 \
    .grow_disk = grow_disk, .grow_drive = grow_drive, .capture = capture,                          \
    .bare_restore = qemu_bare_restore, .signal_notice = "terminating on signal "

const struct vmm_driver qemu_kvm_driver = {.name = "qemu", .start = start, OPERATIONS};
const struct vmm_driver qemu_tcg_driver = {
    .name = "qemu-tcg", .emulated = true, .start = start_emulated, OPERATIONS};
