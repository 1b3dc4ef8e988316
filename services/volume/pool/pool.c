#include "services/volume/pool/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/volume/pool/mount.h"
#include "services/volume/pool/subvolume.h"

#define LAYOUT_VERSION "1\n"

#define RESERVE_MIN_BYTES (64 * MIB)
#define RESERVE_MAX_BYTES (2 * GIB)
#define RESERVE_DIVISOR 20

struct pool {
    int lock_fd;
    bool is_image;
    char node_dir[PATH_MAX];
    char root[PATH_MAX];
    struct {
        int fd;
        char path[PATH_MAX];
    } shelves[POOL_SHELF_COUNT];
};

static const char *const shelf_names[POOL_SHELF_COUNT] = {
    [POOL_DISKS] = "disks",
    [POOL_SNAPSHOTS] = "snapshots",
};

static int lock_node(const char *node_dir, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/volume", node_dir) < 0 || file_make_folders(path, 0700, err) < 0 ||
        file_path(path, err, "%s/volume/lock", node_dir) < 0)
        return -1;
    int fd = file_lock(path, false, err);
    return fd < 0 ? error_wrap(err, "take the node's pool") : fd;
}

static int check_layout(const struct pool *pool, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer version = {0};
    if (file_path(path, err, "%s/version", pool->root) < 0)
        return -1;
    if (access(path, F_OK) < 0)
        return file_replace(path, LAYOUT_VERSION, sizeof(LAYOUT_VERSION) - 1, 0644, true, err);
    if (file_read(path, 64, &version, err) < 0)
        return -1;
    if (!text_equal(version.data, LAYOUT_VERSION))
        return error_set(err, ERROR_PRECONDITION, "%s was laid out by a later release", pool->root);
    return 0;
}

static int open_shelves(struct pool *pool, struct error *err)
{
    for (size_t i = 0; i < POOL_SHELF_COUNT; i++) {
        char *path = pool->shelves[i].path;
        if (file_path(path, err, "%s/%s", pool->root, shelf_names[i]) < 0 ||
            file_make_folders(path, 0711, err) < 0)
            return -1;
        pool->shelves[i].fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (pool->shelves[i].fd < 0)
            return error_errno(err, errno, "open %s", path);
    }
    return 0;
}

/* Removes drafts, whose names are not ids, and if asked to, unsealed snapshots. */
static int sweep(const struct pool *pool, bool unsealed_too, struct error *err)
{
    int shelf = pool_shelf_fd(pool, POOL_SNAPSHOTS);
    AUTO(arena_free) struct arena arena = {0};
    struct names names;
    if (subvolume_list(shelf, &arena, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO(drop_fd) int fd = subvolume_open(shelf, name, err);
        if (fd < 0)
            return -1;
        if (id_is_valid(name) && (!unsealed_too || subvolume_is_sealed(fd)))
            continue;
        log_info("removing the unfinished snapshot %s", name);
        if (subvolume_delete(shelf, name, err) < 0)
            return -1;
    }
    return 0;
}

/* An unsealed snapshot outlives the service, so that its caller can go on. It must not outlive the
 * kernel, which may have taken some of its writes along. */
static int reconcile(const struct pool *pool, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer boot = {0};
    AUTO(buffer_free) struct buffer last_boot = {0};
    if (file_read_boot_id(&boot, err) < 0 || file_path(path, err, "%s/boot", pool->root) < 0)
        return -1;
    bool rebooted =
        file_read(path, 64, &last_boot, err) < 0 || !text_equal(last_boot.data, boot.data);
    if (sweep(pool, rebooted, err) < 0)
        return -1;
    return rebooted ? file_replace(path, boot.data, boot.size, 0644, false, err) : 0;
}

static int set_up(struct pool *pool, const char *node_dir, uint64_t size_bytes, struct error *err)
{
    if (file_path(pool->node_dir, err, "%s", node_dir) < 0 ||
        file_path(pool->root, err, "%s/pool", node_dir) < 0)
        return -1;
    pool->lock_fd = lock_node(node_dir, err);
    if (pool->lock_fd < 0 || mount_pool(node_dir, size_bytes, err) < 0 ||
        check_layout(pool, err) < 0 || open_shelves(pool, err) < 0)
        return -1;
    pool->is_image = mount_is_image(pool_shelf_fd(pool, POOL_DISKS));
    return reconcile(pool, err);
}

int pool_open(const char *node_dir, uint64_t size_bytes, struct pool **out, struct error *err)
{
    struct pool *pool = calloc(1, sizeof(*pool));
    if (!pool)
        return error_no_memory(err);
    pool->lock_fd = -1;
    for (size_t i = 0; i < POOL_SHELF_COUNT; i++)
        pool->shelves[i].fd = -1;

    if (set_up(pool, node_dir, size_bytes, err) < 0) {
        pool_close(pool);
        return -1;
    }
    *out = pool;
    return 0;
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    for (size_t i = 0; i < POOL_SHELF_COUNT; i++)
        drop_fd(&pool->shelves[i].fd);
    drop_fd(&pool->lock_fd);
    free(pool);
}

int pool_clean(const char *node_dir, struct error *err)
{
    if (access(node_dir, F_OK) < 0 && errno == ENOENT)
        return 0;
    AUTO(drop_fd) int lock_fd = lock_node(node_dir, err);
    return lock_fd < 0 ? -1 : mount_release_pool(node_dir, err);
}

int pool_shelf_fd(const struct pool *pool, enum pool_shelf shelf)
{
    return pool->shelves[shelf].fd;
}

const char *pool_shelf_path(const struct pool *pool, enum pool_shelf shelf)
{
    return pool->shelves[shelf].path;
}

int pool_measure(const struct pool *pool, struct pool_space *out, struct error *err)
{
    struct statvfs inside;
    struct statvfs host;
    if (statvfs(pool->root, &inside) < 0 || statvfs(pool->node_dir, &host) < 0)
        return error_errno(err, errno, "measure %s", pool->root);
    out->total_bytes = inside.f_blocks * inside.f_frsize;
    out->free_bytes = inside.f_bavail * inside.f_frsize;
    if (pool->is_image)
        out->free_bytes = MIN(out->free_bytes, host.f_bavail * host.f_frsize);
    return 0;
}

int pool_check_room(const struct pool *pool, uint64_t bytes, struct error *err)
{
    struct pool_space space;
    if (pool_measure(pool, &space, err) < 0)
        return -1;
    uint64_t reserve =
        MAX(RESERVE_MIN_BYTES, MIN(space.total_bytes / RESERVE_DIVISOR, RESERVE_MAX_BYTES));
    if (space.free_bytes >= reserve + bytes)
        return 0;

    char free_text[QUANTITY_TEXT_SIZE];
    char needed_text[QUANTITY_TEXT_SIZE];
    return error_set(err, ERROR_UNAVAILABLE,
                     "the node's storage pool is nearly full: it has %s free and needs %s",
                     quantity_format_bytes(space.free_bytes, free_text),
                     quantity_format_bytes(reserve + bytes, needed_text));
}
