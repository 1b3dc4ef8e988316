#include "services/volume/pool/draft.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/volume/pool/subvolume.h"

#define ID_ATTRIBUTE "user.berth.snapshot"

int draft_begin(const struct pool *pool, int source_fd, struct draft *draft, struct error *err)
{
    /* Drafts share the snapshots' folder, because a read-only subvolume cannot change folders. */
    int shelf = pool_shelf_fd(pool, POOL_SNAPSHOTS);
    char unique[ID_SIZE];
    id_generate(unique);
    (void)text_format(draft->name, sizeof(draft->name), "draft-%s", unique);
    if (subvolume_create(shelf, draft->name, source_fd, err) < 0)
        return -1;
    draft->pool = pool;
    draft->fd = subvolume_open(shelf, draft->name, err);
    return draft->fd < 0 ? -1 : 0;
}

int draft_prune(const struct draft *draft, bool (*keep)(const char *name, const void *context),
                const void *context, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct names files;
    if (subvolume_list(draft->fd, &arena, &files, err) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++)
        if (!keep(files.items[i], context) && unlinkat(draft->fd, files.items[i], 0) < 0)
            return error_errno(err, errno, "remove %s", files.items[i]);
    return 0;
}

int draft_publish(struct draft *draft, const char *id, bool seal, struct error *err)
{
    if (fsetxattr(draft->fd, ID_ATTRIBUTE, id, strlen(id), 0) < 0)
        return error_errno(err, errno, "label snapshot %s", id);
    if ((seal && subvolume_seal(draft->fd, err) < 0) || fault_point("volume.publish", err) < 0)
        return -1;

    int shelf = pool_shelf_fd(draft->pool, POOL_SNAPSHOTS);
    if (renameat2(shelf, draft->name, shelf, id, RENAME_NOREPLACE) < 0)
        return errno == EEXIST ? 0 : error_errno(err, errno, "name snapshot %s", id);
    drop_fd(&draft->fd);
    draft->pool = NULL;
    return 0;
}

void draft_drop(struct draft *draft)
{
    const struct pool *pool = TAKE(draft->pool);
    if (!pool)
        return;
    struct error err;
    drop_fd(&draft->fd);
    if (subvolume_delete(pool_shelf_fd(pool, POOL_SNAPSHOTS), draft->name, &err) < 0)
        log_warn("%s", err.message);
}

bool draft_was_published_as(int fd, const char *id)
{
    char label[ID_SIZE] = "";
    return fgetxattr(fd, ID_ATTRIBUTE, label, sizeof(label) - 1) > 0 && text_equal(label, id);
}
