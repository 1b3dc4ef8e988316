#include "services/vm/drivers/firecracker/firecracker.h"

#include <errno.h>
#include <fcntl.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/drivers/dirty.h"
#include "services/vm/drivers/firecracker/jail.h"
#include "services/vm/drivers/firecracker/probe.h"
#include "services/vm/drivers/firecracker/setup.h"
#include "services/vm/drivers/snapshot.h"

#define API_TIMEOUT_MS 45000
/* A capture may have to write all of the guest's memory to a slow disk. */
#define CAPTURE_MS_PER_MIB 50

static int set_state(struct fc_api *api, const char *state, struct error *err)
{
    return fc_api_send(api, "PATCH", "/vm", json_pack("{s:s}", "state", state), err);
}

static int start(const struct vmm_vm *vm, int64_t timeout_ms, struct error *err)
{
    AUTO(fc_api_close) struct fc_api api = FC_API_CLOSED;
    if ((vm->disk_path && jail_give_taps(vm, err) < 0) ||
        jail_connect(vm, timeout_ms, &api, err) < 0)
        return -1;
    json_auto_t *instance = fc_api_get(&api, "/", err);
    if (!instance)
        return -1;
    const char *state = json_string_value(json_object_get(instance, "state"));
    bool running = state && text_equal(state, "Running");
    if (!running && (vm->snapshot_path ? setup_restore(&api, err) : setup_boot(&api, vm, err)) < 0)
        return -1;
    return vm->disk_path ? setup_limit(&api, err) : 0;
}

/* Drives are served by the thread that answers this, one request at a time, so none is in flight.
 */
static int pause_vm(const struct vmm_vm *vm, struct error *err)
{
    AUTO(fc_api_close) struct fc_api api = FC_API_CLOSED;
    return jail_connect(vm, API_TIMEOUT_MS, &api, err) < 0 ? -1 : set_state(&api, "Paused", err);
}

static int resume(const struct vmm_vm *vm, struct error *err)
{
    AUTO(fc_api_close) struct fc_api api = FC_API_CLOSED;
    return jail_connect(vm, API_TIMEOUT_MS, &api, err) < 0 ? -1 : set_state(&api, "Resumed", err);
}

static int refresh_drive(const struct vmm_vm *vm, size_t number, struct error *err)
{
    AUTO(fc_api_close) struct fc_api api = FC_API_CLOSED;
    if (jail_connect(vm, API_TIMEOUT_MS, &api, err) < 0)
        return -1;
    return setup_refresh_drive(&api, number, err);
}

static int grow_disk(const struct vmm_vm *vm, uint64_t bytes, struct error *err)
{
    return refresh_drive(vm, 0, err);
}

static int grow_drive(const struct vmm_vm *vm, size_t slot, uint64_t bytes, struct error *err)
{
    return refresh_drive(vm, 1 + slot, err);
}

/* Firecracker writes the pages changed since it last did, and then forgets them. It always writes
 * to the same file, which so gathers all that changed since the restore: a capture can be repeated,
 * and suits a clone of any of the VM's snapshots. */
static int write_changes(const struct vmm_vm *vm, struct error *err)
{
    int64_t timeout_ms = API_TIMEOUT_MS + (int64_t)(vm->memory_bytes / MIB) * CAPTURE_MS_PER_MIB;
    AUTO(fc_api_close) struct fc_api api = FC_API_CLOSED;
    /* A Pause that was interrupted may have been recorded and not done. */
    if (jail_connect(vm, timeout_ms, &api, err) < 0 || set_state(&api, "Paused", err) < 0)
        return -1;
    json_t *body = json_pack("{s:s, s:s, s:s}", "snapshot_type", "Diff", "snapshot_path",
                             JAIL_NEW_STATE, "mem_file_path", JAIL_NEW_PAGES);
    return fc_api_send(&api, "PUT", "/snapshot/create", body, err);
}

static int capture(const struct vmm_vm *vm, pid_t pid, const char *folder, uint64_t *out_written,
                   struct error *err)
{
    char pages[PATH_MAX];
    char state[PATH_MAX];
    AUTO(drop_fd) int target_fd = snapshot_open_memory(vm, folder, err);
    if (target_fd < 0 || file_path(pages, err, "%s/" JAIL_NEW_PAGES, vm->folder) < 0 ||
        file_path(state, err, "%s/" JAIL_NEW_STATE, vm->folder) < 0 || write_changes(vm, err) < 0 ||
        snapshot_copy_state(state, folder, err) < 0)
        return -1;
    AUTO(drop_fd) int pages_fd = open(pages, O_RDONLY | O_CLOEXEC);
    if (pages_fd < 0)
        return error_errno(err, errno, "open %s", pages);
    if (dirty_merge(pages_fd, vm->memory_bytes, target_fd, out_written, err) < 0)
        return error_wrap(err, "save memory in %s", folder);
    return 0;
}

const struct vmm_driver firecracker_driver = {
    .name = "firecracker",
    /* The thread that does what its API asks also serves the devices, so the guest is stuck too. */
    .deadline_is_fatal = true,
    .probe = firecracker_probe,
    .spawn = jail_spawn,
    .start = start,
    .pause = pause_vm,
    .resume = resume,
    .grow_disk = grow_disk,
    .grow_drive = grow_drive,
    .capture = capture,
    .bare_restore = jail_bare_restore,
};
