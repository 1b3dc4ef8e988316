#include "guest/control/drive.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "guest/account/account.h"
#include "guest/agent.h"
#include "guest/boot/system.h"
#include "guest/control/disk.h"
#include "guest/control/identity.h"
#include "guest/file/place.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"

/* A volume starts as zeros, so its inode tables need no clearing. */
#define MOUNT_OPTIONS SYSTEM_EXT4_OPTIONS ",noinit_itable"

static const char *const devices[AGENT_DRIVES] = {"/dev/vdb", "/dev/vdc", "/dev/vdd", "/dev/vde"};

/* Only after mounting, which may have to replay the journal. It makes a remount for writing fail,
 * where the writes would otherwise be lost without a word. */
static int forbid_writes(const char *device, struct error *err)
{
    int yes = 1;
    AUTO(drop_fd) int fd = open(device, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, BLKROSET, &yes) < 0)
        return error_errno(err, errno, "make %s read-only", device);
    return 0;
}

static bool is_empty(const char *path)
{
    AUTO(drop_folder) DIR *folder = opendir(path);
    if (!folder)
        return false;
    int entries = 0;
    while (entries <= 2 && readdir(folder))
        entries++;
    return entries <= 2; /* "." and ".." */
}

/* Or a template whose user is not root could do nothing with a new volume. */
static void give_to_default_user(struct call *call, const char *path)
{
    struct error err;
    struct defaults defaults;
    struct account account;
    if (identity_defaults(call->agent->identity, &call->arena, &defaults, &err) < 0 ||
        account_find("", defaults.command->user, &call->arena, &account, &err) < 0)
        log_warn("%s", err.message);
    else if (account.uid != 0 && is_empty(path) && chown(path, account.uid, account.gid) < 0)
        log_warn("change the owner of %s: %s", path, strerrordesc_np(errno));
}

static int mount_device(struct call *call, const char *device, const Berth__V1__DriveMount *where,
                        struct error *err)
{
    if (place_make_folders(where->path, err) < 0)
        return error_wrap(err, "mount a volume at %s", where->path);
    if (mount(device, where->path, "ext4", MS_NOATIME | (where->read_only ? MS_RDONLY : 0),
              MOUNT_OPTIONS) < 0)
        return place_fail(err, errno, "mount a volume at %s", where->path);

    if (where->file_root) {
        char *root = strdup(where->path);
        if (!root)
            return error_no_memory(err);
        call->agent->file_root = root;
    }
    if (where->read_only)
        return forbid_writes(device, err);
    give_to_default_user(call, where->path);
    return 0;
}

static int fill(struct drive *drive, const Berth__V1__AgentDrive *request, struct error *err)
{
    const Berth__V1__DriveMount *where = request->mount;
    if (!where || where->read_only || drive->filled_bytes >= request->size_bytes)
        return 0;
    struct stat device, folder;
    if (stat(devices[request->slot], &device) < 0 || stat(where->path, &folder) < 0 ||
        folder.st_dev != device.st_rdev)
        return error_set(err, ERROR_PRECONDITION, "the volume is no longer mounted at %s",
                         where->path);
    if (disk_grow(where->path, request->size_bytes, err) < 0)
        return -1;
    drive->filled_bytes = request->size_bytes;
    return 0;
}

/* Returns the drive once the kernel knows its size, or NULL. */
static struct drive *await_drive(struct call *call, const Berth__V1__AgentDrive *request,
                                 struct error *err)
{
    if (request->slot >= AGENT_DRIVES) {
        error_record(err, ERROR_INVALID, "slot must be below %d", AGENT_DRIVES);
        return NULL;
    }
    struct drive *drive = &call->agent->drives[request->slot];
    uint64_t bytes;
    if (drive->filled_bytes < request->size_bytes &&
        disk_await_size(devices[request->slot], request->size_bytes, &bytes, err) < 0)
        return NULL;
    return drive;
}

int drive_mount(struct call *call, const Berth__V1__AgentDrive *request, struct error *err)
{
    struct drive *drive = await_drive(call, request, err);
    if (!drive)
        return -1;
    if (request->mount && !drive->mounted) {
        if (mount_device(call, devices[request->slot], request->mount, err) < 0)
            return -1;
        drive->mounted = true;
    }
    /* A volume that cannot grow is still worth having. */
    if (fill(drive, request, err) < 0)
        log_warn("%s", err->message);
    return call_reply_empty(call, err);
}

int drive_grow(struct call *call, const Berth__V1__AgentDrive *request, struct error *err)
{
    struct drive *drive = await_drive(call, request, err);
    return !drive || fill(drive, request, err) < 0 ? -1 : call_reply_empty(call, err);
}
