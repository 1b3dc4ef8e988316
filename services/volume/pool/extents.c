#include "services/volume/pool/extents.h"

#include <endian.h>
#include <errno.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"

/* The tree is searched in place of FIEMAP, which also works out whether each extent is shared, and
 * which does not say where in a compressed extent a range starts. */

#define BATCH_BYTES (128 * KIB)

#define PLACE_HOLE 0
/* A small file's data lies in the tree itself, and has no address to compare. */
#define PLACE_INLINE UINT64_MAX

struct extent {
    uint64_t start;
    uint64_t end;
    uint64_t place; /* the address of the stored extent that this is a part of */
    uint64_t shift; /* a byte's offset in the stored extent, less its offset in the file */
};

static const struct extent past_the_end = {UINT64_MAX, UINT64_MAX, PLACE_HOLE, 0};

/* Walks one file's extents in order. */
struct cursor {
    int fd;
    struct stat file;
    struct btrfs_ioctl_search_args_v2 *batch;
    size_t batch_offset;
    uint32_t items_left;
    uint64_t next_key;
    struct extent extent;
};

static void cursor_close(struct cursor *cursor)
{
    free(cursor->batch);
}

static int cursor_open(int fd, struct cursor *cursor, struct error *err)
{
    if (fd < 0) {
        cursor->extent = past_the_end;
        return 0;
    }
    cursor->fd = fd;
    if (fstat(fd, &cursor->file) < 0)
        return error_errno(err, errno, "examine a file");
    cursor->batch = calloc(1, sizeof(*cursor->batch) + BATCH_BYTES);
    return cursor->batch ? 0 : error_no_memory(err);
}

static int read_batch(struct cursor *cursor, struct error *err)
{
    cursor->batch->buf_size = BATCH_BYTES;
    cursor->batch->key = (struct btrfs_ioctl_search_key){
        .min_objectid = cursor->file.st_ino,
        .max_objectid = cursor->file.st_ino,
        .min_type = BTRFS_EXTENT_DATA_KEY,
        .max_type = BTRFS_EXTENT_DATA_KEY,
        .min_offset = cursor->next_key,
        .max_offset = UINT64_MAX,
        .max_transid = UINT64_MAX,
        .nr_items = UINT32_MAX,
    };
    if (ioctl(cursor->fd, BTRFS_IOC_TREE_SEARCH_V2, cursor->batch) < 0)
        return error_errno(err, errno, "list a file's extents");
    cursor->batch_offset = 0;
    cursor->items_left = cursor->batch->key.nr_items;
    return 0;
}

static struct extent decode(const struct btrfs_file_extent_item *item, uint64_t start,
                            uint64_t file_size)
{
    struct extent extent = {.start = start, .place = PLACE_HOLE};
    uint64_t length = le64toh(item->num_bytes);
    if (item->type == BTRFS_FILE_EXTENT_INLINE) {
        extent.place = PLACE_INLINE;
        length = le64toh(item->ram_bytes);
    } else if (item->type == BTRFS_FILE_EXTENT_REG && item->disk_bytenr != 0) {
        extent.place = le64toh(item->disk_bytenr);
        extent.shift = le64toh(item->offset) - start;
    }
    extent.end = MIN(start + length, file_size);
    return extent;
}

static int cursor_advance(struct cursor *cursor, struct error *err)
{
    if (cursor->items_left == 0 && read_batch(cursor, err) < 0)
        return -1;
    if (cursor->items_left == 0) {
        cursor->extent = past_the_end;
        return 0;
    }

    const char *data = (const char *)cursor->batch->buf + cursor->batch_offset;
    struct btrfs_ioctl_search_header header;
    struct btrfs_file_extent_item item = {0};
    memcpy(&header, data, sizeof(header));
    memcpy(&item, data + sizeof(header), MIN(sizeof(item), header.len));

    cursor->extent = decode(&item, header.offset, (uint64_t)cursor->file.st_size);
    cursor->batch_offset += sizeof(header) + header.len;
    cursor->items_left--;
    cursor->next_key = header.offset + 1;
    return 0;
}

/* What is at `position`, which must not go back: an extent, or the hole before the next one. */
static int cursor_seek(struct cursor *cursor, uint64_t position, struct extent *out,
                       struct error *err)
{
    while (cursor->extent.end <= position)
        if (cursor_advance(cursor, err) < 0)
            return -1;
    if (cursor->extent.start <= position)
        *out = cursor->extent;
    else
        *out = (struct extent){position, cursor->extent.start, PLACE_HOLE, 0};
    return 0;
}

int extents_compare(int fd, int other_fd, uint64_t size, struct ranges *out, struct error *err)
{
    AUTO(cursor_close) struct cursor ours = {0};
    AUTO(cursor_close) struct cursor theirs = {0};
    if (cursor_open(fd, &ours, err) < 0 || cursor_open(other_fd, &theirs, err) < 0)
        return -1;

    for (uint64_t position = 0; position < size;) {
        struct extent a;
        struct extent b;
        if (cursor_seek(&ours, position, &a, err) < 0 ||
            cursor_seek(&theirs, position, &b, err) < 0)
            return -1;
        uint64_t end = MIN(size, MIN(a.end, b.end));
        if (a.place != b.place || a.shift != b.shift || a.place == PLACE_INLINE)
            ranges_add(out, position, end);
        position = end;
    }
    return ranges_check(out, err);
}
