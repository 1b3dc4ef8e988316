#include "services/volume/pool/subvolume.h"

#include <btrfsutil.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

int subvolume_open(int parent_fd, const char *name, struct error *err)
{
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "%s is not on this node", name);
    return fd < 0 ? error_errno(err, errno, "open %s", name) : fd;
}

int subvolume_create(int parent_fd, const char *name, int source_fd, struct error *err)
{
    enum btrfs_util_error result =
        source_fd < 0 ? btrfs_util_create_subvolume_fd(parent_fd, name, 0, NULL, NULL)
                      : btrfs_util_create_snapshot_fd2(source_fd, parent_fd, name, 0, NULL, NULL);
    if (result == BTRFS_UTIL_OK)
        return 0;
    if (errno == EEXIST)
        return error_set(err, ERROR_EXISTS, "%s exists already", name);
    if (errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "the source of %s has left this node", name);
    return error_errno(err, errno, "make the subvolume %s", name);
}

int subvolume_delete(int parent_fd, const char *name, struct error *err)
{
    if (btrfs_util_delete_subvolume_fd(parent_fd, name, 0) != BTRFS_UTIL_OK && errno != ENOENT)
        return error_errno(err, errno, "delete the subvolume %s", name);
    return 0;
}

int subvolume_seal(int fd, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct names files;
    if (subvolume_list(fd, &arena, &files, err) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++) {
        AUTO(drop_fd)
        int file = openat(fd, files.items[i], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (file < 0 || fsync(file) < 0)
            return error_errno(err, errno, "sync %s", files.items[i]);
    }
    /* This commits a transaction, which waits until the synced extents are in the tree. */
    if (btrfs_util_set_subvolume_read_only_fd(fd, true) != BTRFS_UTIL_OK)
        return error_errno(err, errno, "make a subvolume read-only");
    return 0;
}

bool subvolume_is_sealed(int fd)
{
    bool read_only = false;
    return btrfs_util_get_subvolume_read_only_fd(fd, &read_only) == BTRFS_UTIL_OK && read_only;
}

int subvolume_uuid(int fd, unsigned char out[SUBVOLUME_UUID_SIZE], struct error *err)
{
    struct btrfs_util_subvolume_info info;
    if (btrfs_util_subvolume_info_fd(fd, 0, &info) != BTRFS_UTIL_OK)
        return error_errno(err, errno, "examine a subvolume");
    memcpy(out, info.uuid, SUBVOLUME_UUID_SIZE);
    return 0;
}

static int is_child(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

int subvolume_list(int fd, struct arena *arena, struct names *out, struct error *err)
{
    AUTO(drop_memory) struct dirent **entries = NULL;
    int count = scandirat(fd, ".", &entries, is_child, by_name);
    if (count < 0)
        return error_errno(err, errno, "list a folder of the pool");

    char **items = arena_alloc(arena, (size_t)count, sizeof(*items));
    for (int i = 0; i < count; i++) {
        if (items)
            items[i] = arena_strdup(arena, entries[i]->d_name);
        free(entries[i]);
    }
    if (!items || arena->failed)
        return error_no_memory(err);
    *out = (struct names){items, (size_t)count};
    return 0;
}
