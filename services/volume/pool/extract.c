#include "services/volume/pool/extract.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "lib/sys/cleanup.h"
#include "services/volume/pool/disk.h"
#include "services/volume/pool/draft.h"
#include "services/volume/pool/snapshot.h"

#define BLOCK_BYTES 4096
#define EXTENTS_MAX 65536

static bool fits(uint64_t offset, uint64_t length, uint64_t size)
{
    return offset % BLOCK_BYTES == 0 && offset <= size && length <= size - offset;
}

static int check_extents(const Berth__V1__ExtractImageRequest *request, uint64_t disk_bytes,
                         struct error *err)
{
    if (request->size_bytes == 0 || request->size_bytes > disk_bytes ||
        request->size_bytes % BLOCK_BYTES != 0)
        return error_set(err, ERROR_INVALID,
                         "size_bytes must be a multiple of %d, up to the disk's size", BLOCK_BYTES);
    if (request->n_extents > EXTENTS_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d extents", EXTENTS_MAX);
    uint64_t end = 0;
    for (size_t i = 0; i < request->n_extents; i++) {
        const Berth__V1__Extent *extent = request->extents[i];
        if (extent->length == 0 || extent->length % BLOCK_BYTES != 0 || extent->offset < end ||
            !fits(extent->offset, extent->length, request->size_bytes) ||
            !fits(extent->disk_offset, extent->length, disk_bytes))
            return error_set(err, ERROR_INVALID,
                             "extent %zu is not whole blocks, in order, within the image and disk",
                             i);
        end = extent->offset + extent->length;
    }
    return 0;
}

int extract_image(const struct pool *pool, const Berth__V1__ExtractImageRequest *request,
                  struct error *err)
{
    if (snapshot_exists(pool, request->snapshot_id))
        return 0;
    uint64_t disk_bytes;
    AUTO(drop_fd) int disk = disk_open(pool, request->disk_id, err);
    AUTO(draft_drop) struct draft draft = {0};
    if (disk < 0 || disk_size(disk, &disk_bytes, err) < 0 ||
        check_extents(request, disk_bytes, err) < 0 || draft_begin(pool, -1, &draft, err) < 0)
        return -1;

    AUTO(drop_fd) int source = openat(disk, POOL_DISK_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0)
        return error_errno(err, errno, "open disk %s", request->disk_id);
    AUTO(drop_fd)
    int target = openat(draft.fd, POOL_DISK_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (target < 0 || ftruncate(target, (off_t)request->size_bytes) < 0)
        return error_errno(err, errno, "create the snapshot's disk");
    for (size_t i = 0; i < request->n_extents; i++) {
        const Berth__V1__Extent *extent = request->extents[i];
        struct file_clone_range range = {
            .src_fd = source,
            .src_offset = extent->disk_offset,
            .src_length = extent->length,
            .dest_offset = extent->offset,
        };
        if (ioctl(target, FICLONERANGE, &range) < 0)
            return error_errno(err, errno, "clone extent %zu", i);
    }
    return draft_publish(&draft, request->snapshot_id, true, err);
}
