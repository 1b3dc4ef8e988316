#include "guest/watch/watcher.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/statfs.h>

#include "guest/file/place.h"
#include "guest/watch/tree.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define OVERFLOW BERTH__V1__FILE_CHANGE__TYPE__TYPE_OVERFLOW
/* For the changes that wait in one watcher, and in all of them. */
#define QUEUE_BYTES_MAX (4 * MIB)
#define ALL_QUEUES_BYTES_MAX (16 * MIB)
/* What a watcher may queue whatever the others hold, since they may have been abandoned. */
#define QUEUE_BYTES_ASSURED (64 * KIB)
#define PAGE_CHANGES_MAX 1000
/* Enough for all that the kernel queues, but an end even if a writer never stops. */
#define BATCHES_MAX 64

/* A FileChange, packed. */
struct waiting {
    TAILQ_ENTRY(waiting) link;
    bool is_overflow;
    size_t size;
    uint8_t data[];
};

struct watcher {
    pthread_mutex_t mutex;
    struct watch_tree *tree;
    struct arena arena;
    const char *root;
    struct account account;
    bool elevated;
    bool details;

    TAILQ_HEAD(waiting_list, waiting) queue;
    size_t queued_bytes;

    /* For one gathering. */
    struct arena scratch;
    struct owner_names names;
};

static _Atomic size_t all_queued_bytes;

static size_t cost_of(const struct waiting *change)
{
    return sizeof(*change) + change->size;
}

static void remove_oldest(struct watcher *watcher)
{
    struct waiting *oldest = TAILQ_FIRST(&watcher->queue);
    TAILQ_REMOVE(&watcher->queue, oldest, link);
    watcher->queued_bytes -= cost_of(oldest);
    all_queued_bytes -= cost_of(oldest);
    free(oldest);
}

/* A change that only repeats the last one says nothing new. */
static void enqueue(struct watcher *watcher, const Berth__V1__FileChange *change)
{
    size_t size = protobuf_c_message_get_packed_size(&change->base);
    AUTO(drop_memory) struct waiting *added = malloc(sizeof(*added) + size);
    if (!added)
        return;
    added->is_overflow = change->type == OVERFLOW;
    added->size = protobuf_c_message_pack(&change->base, added->data);

    const struct waiting *last = TAILQ_LAST(&watcher->queue, waiting_list);
    if (last && ((last->is_overflow && added->is_overflow) ||
                 (last->size == size && memcmp(last->data, added->data, size) == 0)))
        return;
    watcher->queued_bytes += cost_of(added);
    all_queued_bytes += cost_of(added);
    TAILQ_INSERT_TAIL(&watcher->queue, added, link);
    added = NULL;
}

static Berth__V1__FileInfo *describe(struct watcher *watcher, const char *name)
{
    const char *path = arena_printf(&watcher->scratch, "%s/%s", watcher->root, name);
    struct stat status;
    if (!path || lstat(path, &status) < 0)
        return NULL;
    return details_describe(&watcher->scratch, path, &status, &watcher->names);
}

static void on_change(void *context, Berth__V1__FileChange__Type type, const char *name)
{
    struct watcher *watcher = context;
    size_t limit = all_queued_bytes < ALL_QUEUES_BYTES_MAX ? QUEUE_BYTES_MAX : QUEUE_BYTES_ASSURED;
    bool full = watcher->queued_bytes >= limit;
    Berth__V1__FileChange change = BERTH__V1__FILE_CHANGE__INIT;
    change.type = full ? OVERFLOW : type;
    change.name = call_bytes(full ? "." : name);
    if (watcher->details && change.type != OVERFLOW &&
        type != BERTH__V1__FILE_CHANGE__TYPE__TYPE_REMOVED &&
        type != BERTH__V1__FILE_CHANGE__TYPE__TYPE_MOVED)
        change.info = describe(watcher, name);
    enqueue(watcher, &change);
}

void watcher_gather(struct watcher *watcher)
{
    LOCKED(&watcher->mutex);
    struct error ignored;
    if (account_borrow(&watcher->account, watcher->elevated, &ignored) < 0)
        return;
    for (int i = 0; i < BATCHES_MAX && watch_tree_read(watcher->tree); i++) {
        arena_free(&watcher->scratch);
        watcher->names = (struct owner_names){0};
    }
    account_return();
}

int watcher_take(struct watcher *watcher, struct arena *arena, Berth__V1__FileChanges *out,
                 struct error *err)
{
    LOCKED(&watcher->mutex);
    if (TAILQ_EMPTY(&watcher->queue))
        return 0;
    out->changes = arena_alloc(arena, PAGE_CHANGES_MAX, sizeof(Berth__V1__FileChange *));
    if (!out->changes)
        return error_no_memory(err);
    for (size_t bytes = 0; !TAILQ_EMPTY(&watcher->queue) && out->n_changes < PAGE_CHANGES_MAX &&
                           bytes < CALL_PAGE_BYTES / 4;) {
        const struct waiting *oldest = TAILQ_FIRST(&watcher->queue);
        Berth__V1__FileChange *change =
            arena_unpack(arena, &berth__v1__file_change__descriptor, oldest->data, oldest->size);
        if (!change)
            return error_no_memory(err);
        out->changes[out->n_changes++] = change;
        bytes += oldest->size;
        remove_oldest(watcher);
    }
    out->more = !TAILQ_EMPTY(&watcher->queue);
    return 0;
}

static int require_local(const char *path, struct error *err)
{
    static const uint32_t remote[] = {NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB_SUPER_MAGIC,
                                      SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC};
    struct statfs system;
    if (statfs(path, &system) < 0)
        return place_fail(err, errno, "watch %s", path);
    for (size_t i = 0; i < COUNT_OF(remote); i++) {
        if ((uint32_t)system.f_type == remote[i])
            return error_set(err, ERROR_INVALID,
                             "%s is on a network file system, where changes may go unseen", path);
    }
    return 0;
}

int watcher_open(struct call *call, const Berth__V1__WatchFilesRequest *request,
                 struct watcher **out, struct error *err)
{
    AUTO(place_close)
    struct place place = {.elevated = request->elevated};
    if (place_open(&place, call, request->path, request->user, err) < 0 ||
        (!request->allow_remote && require_local(place.path, err) < 0))
        return -1;
    if (place.outer_root_fd >= 0)
        return error_set(err, ERROR_UNSUPPORTED, "a volume cannot be watched by itself");

    AUTO(watcher_drop) struct watcher *watcher = calloc(1, sizeof(*watcher));
    if (!watcher)
        return error_no_memory(err);
    pthread_mutex_init(&watcher->mutex, NULL);
    TAILQ_INIT(&watcher->queue);
    watcher->elevated = request->elevated;
    watcher->details = request->details;
    watcher->root = arena_strdup(&watcher->arena, text_equal(place.path, "/") ? "" : place.path);
    watcher->account = (struct account){
        .uid = place.account.uid,
        .gid = place.account.gid,
        .groups = arena_copy(&watcher->arena, place.account.groups,
                             place.account.group_count * sizeof(gid_t)),
        .group_count = place.account.group_count,
        .name = arena_strdup(&watcher->arena, place.account.name),
    };
    if (watcher->arena.failed)
        return error_no_memory(err);
    if (watch_tree_open(place.path, request->recursive, on_change, watcher, &watcher->tree, err) <
        0)
        return -1;
    *out = TAKE(watcher);
    return 0;
}

int watcher_fd(const struct watcher *watcher)
{
    return watch_tree_fd(watcher->tree);
}

void watcher_drop(struct watcher **watcher)
{
    struct watcher *dropped = TAKE(*watcher);
    if (!dropped)
        return;
    watch_tree_close(dropped->tree);
    while (!TAILQ_EMPTY(&dropped->queue))
        remove_oldest(dropped);
    arena_free(&dropped->arena);
    free(dropped);
}
