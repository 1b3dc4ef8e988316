#include "services/volume/pool/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define CONTROL_PATH "/dev/loop-control"
#define CONTROL_MINOR 237
#define BLOCK_BYTES 4096
#define ATTACH_TIMEOUT_MS 10000
#define ATTACH_RETRY_MS 10

/* A container's /dev lacks the devices that appeared after it started. */
static int open_node(const char *path, mode_t type, dev_t number, int access_mode,
                     struct error *err)
{
    if (access(path, F_OK) < 0 && mknod(path, type | 0600, number) < 0 && errno != EEXIST)
        return error_errno(err, errno, "make %s", path);
    int fd = open(path, access_mode | O_CLOEXEC);
    return fd < 0 ? error_errno(err, errno, "open %s", path) : fd;
}

static int open_device(unsigned long index, int access_mode, char out_path[PATH_MAX],
                       struct error *err)
{
    /* The minor number is not the index where the loop driver leaves room for partitions. */
    char number_path[PATH_MAX];
    AUTO(buffer_free) struct buffer number = {0};
    if (file_path(number_path, err, "/sys/block/loop%lu/dev", index) < 0 ||
        file_read(number_path, 32, &number, err) < 0 ||
        file_path(out_path, err, "/dev/loop%lu", index) < 0)
        return -1;
    const char *colon = strchr(number.data, ':');
    if (!colon)
        return error_set(err, ERROR_INTERNAL, "%s holds no device number", number_path);
    dev_t device = makedev(LOOP_MAJOR, strtoul(colon + 1, NULL, 10));
    return open_node(out_path, S_IFBLK, device, access_mode, err);
}

static int open_attached(int image_fd, char out_device[PATH_MAX], struct error *err)
{
    struct stat image;
    if (fstat(image_fd, &image) < 0)
        return error_errno(err, errno, "examine the image");

    AUTO(globfree) glob_t attached = {0};
    (void)glob("/sys/block/loop*/loop", 0, NULL, &attached);
    for (size_t i = 0; i < attached.gl_pathc; i++) {
        unsigned long index =
            strtoul(text_after(attached.gl_pathv[i], "/sys/block/loop"), NULL, 10);
        AUTO(drop_fd) int fd = open_device(index, O_RDONLY, out_device, err);
        struct loop_info64 info = {0};
        if (fd >= 0 && ioctl(fd, LOOP_GET_STATUS64, &info) == 0 && info.lo_inode == image.st_ino &&
            info.lo_device == image.st_dev)
            return take_fd(&fd);
    }
    return error_set(err, ERROR_CONFLICT, "it is locked, but by no loop device that shows here");
}

static int attach_free_device(int image_fd, char out_device[PATH_MAX], struct error *err)
{
    AUTO(drop_fd)
    int control = open_node(CONTROL_PATH, S_IFCHR, makedev(MISC_MAJOR, CONTROL_MINOR), O_RDWR, err);
    if (control < 0)
        return -1;
    int index = ioctl(control, LOOP_CTL_GET_FREE);
    if (index < 0)
        return error_errno(err, errno, "find a free loop device");
    AUTO(drop_fd) int fd = open_device((unsigned long)index, O_RDWR, out_device, err);
    if (fd < 0)
        return -1;

    /* Direct I/O keeps data from being cached twice, and each btrfs commit from waiting for all
     * that the host has cached of the image. The kernel drops the flag where it cannot work. */
    struct loop_config config = {
        .fd = (uint32_t)image_fd,
        .block_size = BLOCK_BYTES,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
    };
    if (ioctl(fd, LOOP_CONFIGURE, &config) == 0)
        return take_fd(&fd);
    if (errno == EBUSY)
        return error_set(err, ERROR_CONFLICT, "another program took %s first", out_device);
    return error_errno(err, errno, "set up %s", out_device);
}

int loop_attach(const char *image, char out_device[PATH_MAX], struct error *err)
{
    AUTO(drop_fd) int image_fd = open(image, O_RDWR | O_CLOEXEC);
    if (image_fd < 0)
        return error_errno(err, errno, "open %s", image);

    int64_t deadline_ms = clock_now_ms() + ATTACH_TIMEOUT_MS;
    for (;;) {
        /* A device keeps the open file, and with it this lock, for as long as it is attached. */
        int fd = flock(image_fd, LOCK_EX | LOCK_NB) == 0
                     ? attach_free_device(image_fd, out_device, err)
                     : open_attached(image_fd, out_device, err);
        if (fd >= 0)
            return fd;
        if (err->kind != ERROR_CONFLICT || clock_now_ms() >= deadline_ms)
            return error_wrap(err, "attach %s", image);
        clock_sleep_ms(ATTACH_RETRY_MS);
    }
}

bool loop_is_attached(const char *image)
{
    AUTO(drop_fd) int fd = open(image, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
}
