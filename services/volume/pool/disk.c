#include "services/volume/pool/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/fault/fault.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "services/volume/pool/draft.h"
#include "services/volume/pool/snapshot.h"
#include "services/volume/pool/subvolume.h"

#define SECTOR_BYTES 512
#define DISK_MAX_BYTES TIB

/* Keeps two calls that grow a disk from undoing one another. */
static pthread_mutex_t growth_mutex = PTHREAD_MUTEX_INITIALIZER;

int disk_open(const struct pool *pool, const char *id, struct error *err)
{
    int fd = subvolume_open(pool_shelf_fd(pool, POOL_DISKS), id, err);
    if (fd < 0 && err->kind == ERROR_NOT_FOUND)
        return error_set(err, ERROR_NOT_FOUND, "disk %s is not on this node", id);
    return fd;
}

int disk_size(int subvolume_fd, uint64_t *out_bytes, struct error *err)
{
    struct stat info;
    if (fstatat(subvolume_fd, POOL_DISK_FILE, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, errno, "examine a disk's image");
    *out_bytes = (uint64_t)info.st_size;
    return 0;
}

static int check_bounds(uint64_t size_bytes, struct error *err)
{
    if (size_bytes > DISK_MAX_BYTES || size_bytes % SECTOR_BYTES != 0)
        return error_set(err, ERROR_INVALID, "size_bytes must be a multiple of %d, up to 1 TiB",
                         SECTOR_BYTES);
    return 0;
}

static int check_size(int subvolume_fd, uint64_t size_bytes, struct error *err)
{
    uint64_t present;
    if (check_bounds(size_bytes, err) < 0 || disk_size(subvolume_fd, &present, err) < 0)
        return -1;
    if (size_bytes < present)
        return error_set(err, ERROR_INVALID,
                         "a disk cannot shrink: size_bytes must be at least %" PRIu64, present);
    return 0;
}

static int grow_to_at_least(int subvolume_fd, uint64_t size_bytes, struct error *err)
{
    LOCKED(&growth_mutex);
    uint64_t present;
    if (disk_size(subvolume_fd, &present, err) < 0)
        return -1;
    if (present >= size_bytes)
        return 0;
    AUTO(drop_fd) int fd = openat(subvolume_fd, POOL_DISK_FILE, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size_bytes) < 0)
        return error_errno(err, errno, "grow a disk");
    return 0;
}

/* The snapshot's other files come along. They take no space of their own, removing them would take
 * time, and the disk's next snapshot starts from the memory among them. */
static int clone_snapshot(const struct pool *pool, const char *id, const char *snapshot_id,
                          uint64_t size_bytes, struct error *err)
{
    AUTO(drop_fd) int source = snapshot_open_held(pool, snapshot_id, err);
    if (source < 0 || (size_bytes != 0 && check_size(source, size_bytes, err) < 0) ||
        pool_check_room(pool, 0, err) < 0)
        return -1;
    if (subvolume_create(pool_shelf_fd(pool, POOL_DISKS), id, source, err) < 0 &&
        err->kind != ERROR_EXISTS)
        return -1;
    return fault_point("volume.disk.grow", err);
}

int disk_create(const struct pool *pool, const char *id, const char *snapshot_id,
                uint64_t size_bytes, struct error *err)
{
    bool exists = faccessat(pool_shelf_fd(pool, POOL_DISKS), id, F_OK, 0) == 0;
    if (!exists && clone_snapshot(pool, id, snapshot_id, size_bytes, err) < 0)
        return -1;

    AUTO(drop_fd) int fd = disk_open(pool, id, err);
    uint64_t present;
    if (fd < 0 || disk_size(fd, &present, err) < 0)
        return -1;
    if (!draft_was_published_as(fd, snapshot_id))
        return error_set(err, ERROR_EXISTS, "disk %s was made from another snapshot", id);
    if (size_bytes <= present)
        return 0;
    return check_size(fd, size_bytes, err) < 0 ? -1 : grow_to_at_least(fd, size_bytes, err);
}

int disk_create_blank(const struct pool *pool, const char *id, uint64_t size_bytes,
                      struct error *err)
{
    if (check_bounds(size_bytes, err) < 0 || pool_check_room(pool, 0, err) < 0 ||
        (subvolume_create(pool_shelf_fd(pool, POOL_DISKS), id, -1, err) < 0 &&
         err->kind != ERROR_EXISTS))
        return -1;
    AUTO(drop_fd) int fd = disk_open(pool, id, err);
    if (fd < 0)
        return -1;
    if (mknodat(fd, POOL_DISK_FILE, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, errno, "create disk %s", id);
    return grow_to_at_least(fd, size_bytes, err);
}

int disk_grow(const struct pool *pool, const char *id, uint64_t size_bytes, struct error *err)
{
    AUTO(drop_fd) int fd = disk_open(pool, id, err);
    if (fd < 0 || check_size(fd, size_bytes, err) < 0)
        return -1;
    return grow_to_at_least(fd, size_bytes, err);
}
