#include "guest/control/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#include "guest/boot/system.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

/* From the kernel's fs/ext4/ext4.h, which older systems do not install. */
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)

#define SECTOR_SIZE 512
#define GROWTH_WAIT_MS 10000

/* The kernel learns of a larger disk by an interrupt, which may trail the host's call. */
int disk_await_size(const char *device, uint64_t least_bytes, uint64_t *out_bytes,
                    struct error *err)
{
    AUTO(drop_fd) int fd = open(device, O_RDONLY | O_CLOEXEC);
    int64_t deadline_ms = clock_now_ms() + GROWTH_WAIT_MS;
    for (;;) {
        if (fd < 0 || ioctl(fd, BLKGETSIZE64, out_bytes) < 0)
            return error_errno(err, errno, "measure %s", device);
        if (*out_bytes >= least_bytes)
            return 0;
        if (clock_now_ms() > deadline_ms)
            return error_set(err, ERROR_INTERNAL, "%s has %" PRIu64 " bytes, not %" PRIu64, device,
                             *out_bytes, least_bytes);
        clock_sleep_ms(2);
    }
}

static void set_option(int root, const char *option)
{
    AUTO(drop_fd) int fd = fspick(root, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    if (fd >= 0 && fsconfig(fd, FSCONFIG_SET_FLAG, option, NULL, 0) == 0)
        (void)fsconfig(fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* The new part of the disk reads as zeros, so ext4 need not zero its inode tables. It would do so
 * on the spot under noinit_itable, and otherwise in the background, which that option then stops.
 */
int disk_grow(const char *folder, uint64_t bytes, struct error *err)
{
    struct statfs info;
    AUTO(drop_fd) int root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || fstatfs(root, &info) < 0)
        return error_errno(err, errno, "open %s", folder);

    uint64_t blocks = bytes / (uint64_t)info.f_bsize;
    set_option(root, "init_itable");
    int failure = ioctl(root, EXT4_IOC_RESIZE_FS, &blocks) < 0 ? errno : 0;
    set_option(root, "noinit_itable");
    return failure ? error_errno(err, failure, "grow the file system at %s", folder) : 0;
}

int disk_fill(_Atomic uint64_t *filled_bytes, uint64_t least_bytes, struct error *err)
{
    least_bytes -= least_bytes % SECTOR_SIZE;
    if (*filled_bytes > 0 && *filled_bytes >= least_bytes)
        return 0;
    uint64_t bytes;
    if (disk_await_size(SYSTEM_ROOT_DEVICE, least_bytes, &bytes, err) < 0 ||
        disk_grow("/", bytes, err) < 0)
        return -1;
    *filled_bytes = bytes;
    return 0;
}
