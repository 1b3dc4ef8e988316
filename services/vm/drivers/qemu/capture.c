#include "services/vm/drivers/qemu/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "services/vm/drivers/dirty.h"
#include "services/vm/drivers/snapshot.h"

#define FDSET_ID 1
#define FDSET_PATH "/dev/fdset/1"

/* Despite its name, the command needs no Xen. It writes the state of the devices and no memory. */
static int ask_for_state(struct qmp *qmp, const char *scratch_path, struct error *err)
{
    /* QEMU picks a descriptor from the set by its access mode. */
    AUTO(drop_fd) int write_fd = open(scratch_path, O_WRONLY | O_CLOEXEC);
    if (write_fd < 0)
        return error_errno(err, errno, "open %s", scratch_path);
    /* A capture that was interrupted may have left one there. */
    (void)qmp_run(qmp, "remove-fd", json_pack("{s:i}", "fdset-id", FDSET_ID), err);
    json_auto_t *added =
        qmp_ask(qmp, "add-fd", json_pack("{s:i}", "fdset-id", FDSET_ID), write_fd, err);
    if (!added || qmp_run(qmp, "xen-save-devices-state",
                          json_pack("{s:s, s:b}", "filename", FDSET_PATH, "live", false), err) < 0)
        return -1;
    return qmp_run(qmp, "remove-fd", json_pack("{s:i}", "fdset-id", FDSET_ID), err);
}

/* QEMU writes to a scratch file, as it could keep a descriptor of the snapshot's own. */
static int save_state(struct qmp *qmp, const char *folder, struct error *err)
{
    AUTO(drop_fd) int scratch_fd = memfd_create("state", MFD_CLOEXEC);
    if (scratch_fd < 0)
        return error_errno(err, errno, "memfd_create");
    char scratch_path[PATH_MAX];
    if (file_path(scratch_path, err, "/proc/self/fd/%d", scratch_fd) < 0 ||
        ask_for_state(qmp, scratch_path, err) < 0 ||
        snapshot_copy_state(scratch_path, folder, err) < 0)
        return error_wrap(err, "save the state of the devices");
    return 0;
}

/* Where QEMU has mapped the guest's memory. If it lies, it spoils only its own snapshot. */
static int find_memory(struct qmp *qmp, uint64_t *out_address, struct error *err)
{
    json_auto_t *answer = qmp_ask(qmp, "human-monitor-command",
                                  json_pack("{s:s}", "command-line", "gpa2hva 0"), -1, err);
    if (!answer)
        return -1;
    const char *marker = " is 0x";
    const char *found = json_is_string(answer) ? strstr(json_string_value(answer), marker) : NULL;
    if (!found)
        return error_set(err, ERROR_INTERNAL, "QEMU did not say where the guest's memory is");
    *out_address = strtoull(found + strlen(marker), NULL, 16);
    return 0;
}

int qemu_capture(struct qmp *qmp, const struct vmm_vm *vm, pid_t pid, const char *folder,
                 uint64_t *out_written, struct error *err)
{
    AUTO(drop_fd) int target_fd = snapshot_open_memory(vm, folder, err);
    if (target_fd < 0)
        return -1;
    /* The monitor answers after the source is opened, which proves that the pid was QEMU's. State
     * comes before memory, since saving it may write there. */
    AUTO(dirty_source_close) struct dirty_source source = DIRTY_SOURCE_CLOSED;
    uint64_t address = 0;
    if (dirty_source_open(pid, &source, err) < 0 || find_memory(qmp, &address, err) < 0 ||
        save_state(qmp, folder, err) < 0)
        return -1;
    if (dirty_copy(&source, address, vm->memory_bytes, target_fd, out_written, err) < 0)
        return error_wrap(err, "save memory in %s", folder);
    return 0;
}
