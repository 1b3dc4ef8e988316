#include "services/volume/pool/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/volume/pool/disk.h"
#include "services/volume/pool/draft.h"
#include "services/volume/pool/extents.h"
#include "services/volume/pool/subvolume.h"

#define MEMORY_FILE "memory"
#define COPY_STEP_BYTES ((off_t)(16 * MIB))

bool snapshot_exists(const struct pool *pool, const char *id)
{
    return faccessat(pool_shelf_fd(pool, POOL_SNAPSHOTS), id, F_OK, 0) == 0;
}

static int not_here(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "snapshot %s is not on this node", id);
}

int snapshot_open(const struct pool *pool, const char *id, struct error *err)
{
    int fd = subvolume_open(pool_shelf_fd(pool, POOL_SNAPSHOTS), id, err);
    return fd < 0 && err->kind == ERROR_NOT_FOUND ? not_here(id, err) : fd;
}

int snapshot_open_sealed(const struct pool *pool, const char *id, struct error *err)
{
    AUTO(drop_fd) int fd = snapshot_open(pool, id, err);
    if (fd >= 0 && !subvolume_is_sealed(fd))
        return error_set(err, ERROR_PRECONDITION, "snapshot %s is not sealed", id);
    return take_fd(&fd);
}

/* ERROR_NOT_FOUND if it was evicted before the lock came. */
static int lock(const struct pool *pool, const char *id, int fd, int mode, struct error *err)
{
    if (TEMP_FAILURE_RETRY(flock(fd, mode)) < 0)
        return error_errno(err, errno, "lock snapshot %s", id);
    return snapshot_exists(pool, id) ? 0 : not_here(id, err);
}

int snapshot_open_held(const struct pool *pool, const char *id, struct error *err)
{
    AUTO(drop_fd) int fd = snapshot_open_sealed(pool, id, err);
    return fd < 0 || lock(pool, id, fd, LOCK_SH, err) < 0 ? -1 : take_fd(&fd);
}

/* Returns 1 if a disk was made from the snapshot, or 0. */
static int is_cloned(const struct pool *pool, const char *id, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct names disks;
    if (subvolume_list(pool_shelf_fd(pool, POOL_DISKS), &arena, &disks, err) < 0)
        return -1;
    for (size_t i = 0; i < disks.count; i++) {
        AUTO(drop_fd) int disk = disk_open(pool, disks.items[i], err);
        if (disk < 0 && err->kind != ERROR_NOT_FOUND)
            return -1;
        if (disk >= 0 && draft_was_published_as(disk, id))
            return 1;
    }
    return 0;
}

int snapshot_evict(const struct pool *pool, const char *id, bool unless_cloned, struct error *err)
{
    AUTO(drop_fd) int fd = snapshot_open(pool, id, err);
    if (fd < 0 || lock(pool, id, fd, LOCK_EX, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    int stays = unless_cloned ? is_cloned(pool, id, err) : 0;
    if (stays != 0)
        return stays < 0 ? -1 : 0;
    return subvolume_delete(pool_shelf_fd(pool, POOL_SNAPSHOTS), id, err);
}

int snapshot_seal(const struct pool *pool, const char *id, struct error *err)
{
    AUTO(drop_fd) int fd = snapshot_open(pool, id, err);
    if (fd < 0)
        return -1;
    if (!subvolume_is_sealed(fd) && subvolume_seal(fd, err) < 0)
        return error_wrap(err, "seal snapshot %s", id);
    return 0;
}

static int open_memory(const struct pool *pool, const char *id, struct error *err)
{
    AUTO(drop_fd) int folder = snapshot_open_sealed(pool, id, err);
    if (folder < 0)
        return -1;
    int fd = openat(folder, MEMORY_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_PRECONDITION, "snapshot %s has no memory", id);
    return fd < 0 ? error_errno(err, errno, "open the memory of snapshot %s", id) : fd;
}

static int clone_differences(int source, int target, uint64_t size, struct error *err)
{
    AUTO(ranges_free) struct ranges differences = {0};
    if (extents_compare(source, target, size, &differences, err) < 0)
        return -1;
    for (size_t i = 0; i < differences.count; i++) {
        const struct range *range = &differences.items[i];
        struct file_clone_range request = {
            .src_fd = source,
            .src_offset = range->start,
            .src_length = range->end - range->start,
            .dest_offset = range->start,
        };
        if (ioctl(target, FICLONERANGE, &request) < 0)
            return error_errno(err, errno, "clone memory");
    }
    return 0;
}

/* Cloning costs time for each extent, while the guest stands still. The draft already has the
 * memory that its disk's source had, so only what has changed since then is cloned. */
static int clone_memory(int source, const struct draft *draft, struct error *err)
{
    struct stat wanted;
    struct stat present;
    AUTO(drop_fd)
    int target = openat(draft->fd, MEMORY_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (target < 0 || fstat(source, &wanted) < 0 || fstat(target, &present) < 0 ||
        fchmod(target, wanted.st_mode & ACCESSPERMS) < 0)
        return error_errno(err, errno, "open the snapshot's memory");

    if (present.st_size == wanted.st_size && wanted.st_size % wanted.st_blksize == 0)
        return clone_differences(source, target, (uint64_t)wanted.st_size, err);
    if (ftruncate(target, 0) < 0 || ioctl(target, FICLONE, source) < 0)
        return error_errno(err, errno, "clone memory");
    return 0;
}

static bool is_inherited(const char *name, const void *has_memory)
{
    return text_equal(name, POOL_DISK_FILE) ||
           (*(const bool *)has_memory && text_equal(name, MEMORY_FILE));
}

int snapshot_create(const struct pool *pool, const char *id, const char *disk_id,
                    const char *memory_from_id, struct error *err)
{
    if (snapshot_exists(pool, id))
        return 0;
    AUTO(drop_fd) int disk = disk_open(pool, disk_id, err);
    if (disk < 0)
        return -1;
    bool has_memory = *memory_from_id != '\0';
    AUTO(drop_fd) int memory = has_memory ? open_memory(pool, memory_from_id, err) : -1;
    if (has_memory && memory < 0)
        return -1;

    AUTO(draft_drop) struct draft draft = {0};
    if (draft_begin(pool, disk, &draft, err) < 0 ||
        draft_prune(&draft, is_inherited, &has_memory, err) < 0 ||
        (has_memory && clone_memory(memory, &draft, err) < 0))
        return -1;
    /* The image may have been handed to its VMM's user, who must not own its descendants. */
    if (fchownat(draft.fd, POOL_DISK_FILE, geteuid(), getegid(), AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, errno, "take the snapshot's disk");
    return draft_publish(&draft, id, false, err);
}

static int copy_range(int source, int target, off_t start, off_t end, const struct cancel *cancel,
                      struct error *err)
{
    if (lseek(target, start, SEEK_SET) < 0)
        return error_errno(err, errno, "seek");
    for (off_t position = start; position < end;) {
        if (cancel_check(cancel, err) < 0)
            return -1;
        size_t step = (size_t)MIN(end - position, COPY_STEP_BYTES);
        ssize_t count = TEMP_FAILURE_RETRY(sendfile(target, source, &position, step));
        if (count <= 0)
            return error_errno(err, count < 0 ? errno : ENODATA, "copy");
        /* Writing out as we go leaves little for the seal to wait for. */
        (void)sync_file_range(target, position - count, count, SYNC_FILE_RANGE_WRITE);
    }
    return 0;
}

static int copy_sparse(int source, int target, off_t size, const struct cancel *cancel,
                       struct error *err)
{
    if (ftruncate(target, size) < 0)
        return error_errno(err, errno, "size the copy");
    for (off_t end = 0; end < size;) {
        off_t start = lseek(source, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        end = start < 0 ? -1 : lseek(source, start, SEEK_HOLE);
        if (end < 0)
            return error_errno(err, errno, "look for holes");
        if (copy_range(source, target, start, end, cancel, err) < 0)
            return -1;
    }
    return 0;
}

int snapshot_import(const struct pool *pool, const char *id, const char *path,
                    const struct cancel *cancel, struct error *err)
{
    if (snapshot_exists(pool, id))
        return 0;
    struct stat info;
    AUTO(drop_fd) int source = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "the image %s is not installed", path);
    if (source < 0 || fstat(source, &info) < 0)
        return error_errno(err, errno, "open %s", path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file", path);

    AUTO(draft_drop) struct draft draft = {0};
    if (pool_check_room(pool, (uint64_t)info.st_blocks * S_BLKSIZE, err) < 0 ||
        draft_begin(pool, -1, &draft, err) < 0)
        return -1;
    AUTO(drop_fd)
    int target = openat(draft.fd, POOL_DISK_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (target < 0)
        return error_errno(err, errno, "create the snapshot's disk");
    if (copy_sparse(source, target, info.st_size, cancel, err) < 0)
        return error_wrap(err, "import %s", path);
    return draft_publish(&draft, id, true, err);
}
