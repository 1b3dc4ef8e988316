#include "services/volume/pool/mount.h"

#include <btrfsutil.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

/* After <sys/mount.h>, with which they clash otherwise. */
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <linux/magic.h>

#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/volume/pool/loop.h"

#define IMAGE_LABEL "berth-pool"
#define IMAGE_MIN_BYTES (256 * MIB)
/* Within what ext4 allows one file. */
#define IMAGE_DEFAULT_MAX_BYTES (8 * TIB)

/* Discards punch holes in the image, and so give space back to the host. Deleted subvolumes are
 * cleared once in each commit interval. */
#define MOUNT_OPTIONS "discard=async,commit=10"
#define MOUNT_FLAGS (MS_NOATIME | MS_NODEV | MS_NOSUID | MS_NOEXEC)

#define RELEASE_WAIT_MS 5000
#define RELEASE_POLL_MS 20

struct paths {
    char image[PATH_MAX];
    char pool[PATH_MAX];
    char scratch[PATH_MAX];
};

static int find_paths(const char *node_dir, struct paths *paths, struct error *err)
{
    if (file_path(paths->image, err, "%s/pool.img", node_dir) < 0 ||
        file_path(paths->pool, err, "%s/pool", node_dir) < 0)
        return -1;
    return file_path(paths->scratch, err, "%s/volume/scratch", node_dir);
}

static bool is_btrfs_mount(const char *path)
{
    struct statx info;
    struct statfs system;
    return statx(AT_FDCWD, path, 0, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) && statfs(path, &system) == 0 &&
           system.f_type == BTRFS_SUPER_MAGIC;
}

bool mount_is_image(int pool_fd)
{
    char label[FSLABEL_MAX] = "";
    return ioctl(pool_fd, FS_IOC_GETFSLABEL, label) == 0 && text_equal(label, IMAGE_LABEL);
}

/* Returns an errno, or zero. */
static int spawn_mkfs(char *path, int output_fd, pid_t *out_pid)
{
    /* One copy of the metadata: a second in the same file would only double the writes. */
    char *argv[] = {"mkfs.btrfs", "-q", "-K", "-m", "single", "-L", IMAGE_LABEL, path, NULL};
    posix_spawn_file_actions_t actions;
    int result = posix_spawn_file_actions_init(&actions);
    if (result != 0)
        return result;
    result = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    if (result == 0)
        result = posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
    if (result == 0)
        result = posix_spawnp(out_pid, argv[0], &actions, NULL, argv, environ);
    /* Not every PATH has the system's programs. */
    if (result == ENOENT)
        result = posix_spawn(out_pid, "/sbin/mkfs.btrfs", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static int run_mkfs(char *path, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO(drop_fd) int output = ends[0];
    pid_t pid = 0;
    int spawn_errno = spawn_mkfs(path, ends[1], &pid);
    drop_fd(&ends[1]);
    if (spawn_errno != 0)
        return error_errno(err, spawn_errno, "run mkfs.btrfs, from btrfs-progs");

    char said[4096] = "";
    (void)io_read_full(output, said, sizeof(said) - 1, CLOCK_NEVER, err);
    drop_fd(&output);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, errno, "wait for mkfs.btrfs");
    if (status != 0)
        return error_set(err, ERROR_INTERNAL, "mkfs.btrfs failed: %s", text_trim(said));
    return 0;
}

static uint64_t default_size(int fd)
{
    struct statfs host = {0};
    (void)fstatfs(fd, &host);
    uint64_t share = host.f_bavail * (uint64_t)host.f_bsize / 10 * 9;
    return MAX(IMAGE_MIN_BYTES, MIN(share, IMAGE_DEFAULT_MAX_BYTES));
}

/* The image gets its name only once it is whole. Until then it has a random one, because the
 * mkfs.btrfs of a service that was killed may still be at work. */
static int make_image(const struct paths *paths, uint64_t size_bytes, struct error *err)
{
    char name[ID_SIZE];
    char draft[PATH_MAX];
    id_generate(name);
    if (file_remove_tree(paths->scratch, err) < 0 ||
        file_make_folders(paths->scratch, 0700, err) < 0 ||
        file_path(draft, err, "%s/%s", paths->scratch, name) < 0)
        return -1;
    AUTO(drop_fd) int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "create %s", draft);

    /* Spares a host that is itself btrfs a second layer of copying on write. */
    int attributes = FS_NOCOW_FL;
    (void)ioctl(fd, FS_IOC_SETFLAGS, &attributes);

    if (ftruncate(fd, (off_t)((size_bytes ? size_bytes : default_size(fd)) / MIB * MIB)) < 0)
        return error_errno(err, errno, "size %s", paths->image);
    if (fault_point("volume.pool.format", err) < 0 || run_mkfs(draft, err) < 0)
        return -1;
    if (fsync(fd) < 0 || rename(draft, paths->image) < 0)
        return error_errno(err, errno, "make %s", paths->image);
    log_info("made the pool's image %s", paths->image);
    return 0;
}

static int prepare_image(const struct paths *paths, uint64_t size_bytes, struct error *err)
{
    struct stat image;
    if (stat(paths->image, &image) < 0)
        return errno == ENOENT ? make_image(paths, size_bytes, err)
                               : error_errno(err, errno, "examine %s", paths->image);
    off_t wanted = (off_t)(size_bytes / MIB * MIB);
    if (wanted > image.st_size && truncate(paths->image, wanted) < 0)
        return error_errno(err, errno, "grow %s", paths->image);
    return 0;
}

static int fill_device(const char *pool, struct error *err)
{
    struct btrfs_ioctl_vol_args resize = {.name = "max"};
    AUTO(drop_fd) int fd = open(pool, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, BTRFS_IOC_RESIZE, &resize) < 0)
        return error_errno(err, errno, "grow %s", pool);
    return 0;
}

int mount_pool(const char *node_dir, uint64_t size_bytes, struct error *err)
{
    if (size_bytes != 0 && (size_bytes < IMAGE_MIN_BYTES || size_bytes > INT64_MAX))
        return error_set(err, ERROR_INVALID, "BERTH_POOL_SIZE must be at least %uM",
                         (unsigned)(IMAGE_MIN_BYTES / MIB));
    struct paths paths;
    if (find_paths(node_dir, &paths, err) < 0)
        return -1;
    if (is_btrfs_mount(paths.pool))
        return 0;
    if (prepare_image(&paths, size_bytes, err) < 0 || file_make_folders(paths.pool, 0755, err) < 0)
        return -1;

    char device[PATH_MAX];
    AUTO(drop_fd) int device_fd = loop_attach(paths.image, device, err);
    if (device_fd < 0 || fault_point("volume.pool.mount", err) < 0)
        return -1;
    if (mount(device, paths.pool, "btrfs", MOUNT_FLAGS, MOUNT_OPTIONS) < 0)
        return error_errno(err, errno, "mount %s as btrfs", paths.image);
    return fill_device(paths.pool, err);
}

static bool has_deleted_subvolumes(int pool_fd)
{
    AUTO(drop_memory) uint64_t *ids = NULL;
    size_t count = 0;
    return btrfs_util_deleted_subvolumes_fd(pool_fd, &ids, &count) == BTRFS_UTIL_OK && count > 0;
}

/* Unmounting forgets the discards that are still queued. A failure here costs only space. */
static void trim(int pool_fd)
{
    int64_t deadline_ms = clock_now_ms() + RELEASE_WAIT_MS;
    /* A sync also wakes the kernel's thread that clears deleted subvolumes. */
    while (btrfs_util_sync_fd(pool_fd) == BTRFS_UTIL_OK && has_deleted_subvolumes(pool_fd) &&
           clock_now_ms() < deadline_ms)
        clock_sleep_ms(RELEASE_POLL_MS);
    (void)btrfs_util_sync_fd(pool_fd);

    struct fstrim_range everything = {.len = UINT64_MAX};
    (void)ioctl(pool_fd, FITRIM, &everything);
}

static int unmount(const char *pool, struct error *err)
{
    if (umount2(pool, UMOUNT_NOFOLLOW) == 0)
        return 0;
    if (errno != EBUSY || umount2(pool, UMOUNT_NOFOLLOW | MNT_DETACH) < 0)
        return error_errno(err, errno, "unmount %s", pool);
    return 0;
}

int mount_release_pool(const char *node_dir, struct error *err)
{
    struct paths paths;
    if (find_paths(node_dir, &paths, err) < 0)
        return -1;
    if (is_btrfs_mount(paths.pool)) {
        AUTO(drop_fd) int fd = open(paths.pool, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(err, errno, "open %s", paths.pool);
        if (!mount_is_image(fd))
            return 0;
        trim(fd);
        drop_fd(&fd);
        if (unmount(paths.pool, err) < 0)
            return -1;
    }
    /* Removing the mount point also drops the copies that other mount namespaces took of it. */
    (void)rmdir(paths.pool);

    int64_t deadline_ms = clock_now_ms() + RELEASE_WAIT_MS;
    while (loop_is_attached(paths.image) && clock_now_ms() < deadline_ms)
        clock_sleep_ms(RELEASE_POLL_MS);
    if (loop_is_attached(paths.image))
        log_warn("a process still uses %s; its loop device will go when that ends", paths.image);
    return file_remove_tree(paths.scratch, err);
}
