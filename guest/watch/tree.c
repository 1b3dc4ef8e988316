#include "guest/watch/tree.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "guest/file/draft.h"
#include "guest/file/place.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define CHANGE(type) BERTH__V1__FILE_CHANGE__TYPE__TYPE_##type
#define NOTICES                                                                                    \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_ONLYDIR | IN_EXCL_UNLINK)
#define DRAFT_MOVES 16

struct folder {
    int watch;
    char *name; /* from the root, with a slash after it; "" for the root; NULL once unwatched */
    enum {
        SETTLED,
        SOUGHT,
        UNSCANNED
    } progress; /* of a rescan */
};

/* The first half of a rename, whose second has the same cookie. */
struct move {
    uint32_t cookie;
    enum draft_kind draft;
};

struct watch_tree {
    int fd;
    char *root;
    bool recursive;
    watch_report report;
    void *context;

    struct folder *folders; /* by rising watch, which is the order that the kernel gives them in */
    size_t count;
    size_t capacity;

    struct move drafts[DRAFT_MOVES];
    unsigned draft_count;
    uint32_t leaving_cookie;
    char leaving[PATH_MAX]; /* a folder that has been moved, to where is not yet known; or "" */
};

static int by_watch(const void *watch, const void *folder)
{
    return *(const int *)watch - ((const struct folder *)folder)->watch;
}

static struct folder *find_folder(const struct watch_tree *tree, int watch)
{
    return tree->count
               ? bsearch(&watch, tree->folders, tree->count, sizeof(struct folder), by_watch)
               : NULL;
}

static int fail_to_watch(const char *path, struct error *err)
{
    if (errno == ENOSPC)
        return error_set(err, ERROR_EXHAUSTED,
                         "%s is one folder too many for the guest's fs.inotify.max_user_watches",
                         path);
    return place_fail(err, errno, "watch %s", path);
}

/* A folder that is gone, forbidden or watched already is passed over, unless it is the root. */
static int add_folder(struct watch_tree *tree, const char *name, struct error *err)
{
    char path[PATH_MAX];
    if (!text_format(path, sizeof(path), "%s/%s", tree->root, name))
        return 0;
    int watch = inotify_add_watch(tree->fd, path, NOTICES | (*name ? IN_DONT_FOLLOW : 0));
    if (watch < 0)
        return *name && errno != ENOSPC && errno != ENOMEM ? 0 : fail_to_watch(path, err);
    struct folder *known = find_folder(tree, watch);
    if (known && known->progress != SOUGHT)
        return 0;

    if (tree->count == tree->capacity && !known) {
        size_t capacity = 2 * tree->capacity + 16;
        struct folder *grown = reallocarray(tree->folders, capacity, sizeof(*grown));
        if (!grown)
            return error_no_memory(err);
        tree->folders = grown;
        tree->capacity = capacity;
    }
    char *kept;
    if (asprintf(&kept, "%s%s", name, *name ? "/" : "") < 0)
        return error_no_memory(err);
    if (known)
        free(known->name);
    *(known ?: &tree->folders[tree->count++]) = (struct folder){watch, kept, UNSCANNED};
    return 0;
}

static int scan_folder(struct watch_tree *tree, const char *folder, bool announce,
                       struct error *err)
{
    char path[PATH_MAX];
    AUTO(drop_folder)
    DIR *listing =
        text_format(path, sizeof(path), "%s/%s", tree->root, folder) ? opendir(path) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char name[PATH_MAX];
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..") ||
            draft_kind_of(entry->d_name) ||
            !text_format(name, sizeof(name), "%s%s", folder, entry->d_name))
            continue;
        if (announce)
            tree->report(tree->context, CHANGE(CREATED), name);
        struct stat status;
        if (announce && entry->d_type == DT_REG &&
            fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && status.st_size > 0)
            tree->report(tree->context, CHANGE(WRITTEN), name);
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
            add_folder(tree, name, err) < 0)
            return -1;
    }
    return 0;
}

/* A new folder may have been filled before its watch was in place, so `announce` reports what is
 * found. The list of folders is also the queue of those to scan. */
static int add_tree(struct watch_tree *tree, const char *name, bool announce, struct error *err)
{
    size_t next = tree->count;
    if (add_folder(tree, name, err) < 0)
        return -1;
    for (; tree->recursive && next < tree->count; next++) {
        if (scan_folder(tree, tree->folders[next].name, announce, err) < 0)
            return -1;
    }
    return 0;
}

/* Lost notices may have told of folders that came, went or were renamed. */
static void rescan(struct watch_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        struct folder *folder = &tree->folders[i];
        folder->progress = !folder->name ? SETTLED : *folder->name ? SOUGHT : UNSCANNED;
    }
    struct error ignored;
    bool complete = true;
    for (bool again = true; again;) { /* a folder may be listed before its parent */
        again = false;
        for (size_t i = 0; i < tree->count; i++) {
            if (tree->folders[i].progress != UNSCANNED)
                continue;
            tree->folders[i].progress = SETTLED;
            complete &= scan_folder(tree, tree->folders[i].name, false, &ignored) == 0;
            again = true;
        }
    }
    for (size_t i = 0; i < tree->count; i++) {
        struct folder *folder = &tree->folders[i];
        if (complete && folder->progress == SOUGHT) {
            (void)inotify_rm_watch(tree->fd, folder->watch);
            free(TAKE(folder->name));
        }
        folder->progress = SETTLED;
    }
}

/* Gives the folders that were leaving their new names, or with NULL stops watching them. */
static void settle_move(struct watch_tree *tree, const char *destination)
{
    for (size_t i = 0; *tree->leaving && i < tree->count; i++) {
        struct folder *folder = &tree->folders[i];
        const char *rest = folder->name ? text_after(folder->name, tree->leaving) : NULL;
        if (!rest)
            continue;
        char *renamed = NULL;
        if (!destination || asprintf(&renamed, "%s/%s", destination, rest) < 0) {
            renamed = NULL;
            (void)inotify_rm_watch(tree->fd, folder->watch);
        }
        free(folder->name);
        folder->name = renamed;
    }
    *tree->leaving = '\0';
}

static void forget_unwatched(struct watch_tree *tree)
{
    size_t kept = 0;
    for (size_t i = 0; i < tree->count; i++) {
        if (tree->folders[i].name)
            tree->folders[kept++] = tree->folders[i];
    }
    tree->count = kept;
}

static void follow_folder(struct watch_tree *tree, const struct inotify_event *notice,
                          const char *name)
{
    struct error ignored;
    if (notice->mask & IN_MOVED_FROM) {
        tree->leaving_cookie = notice->cookie;
        (void)text_format(tree->leaving, sizeof(tree->leaving), "%s/", name);
    } else if (notice->mask & (IN_CREATE | IN_MOVED_TO)) {
        /* One that was moved before its own watch was in place has only this chance. */
        bool was_watched = *tree->leaving;
        settle_move(tree, name);
        if (add_tree(tree, name, was_watched || (notice->mask & IN_CREATE), &ignored) < 0)
            tree->report(tree->context, CHANGE(OVERFLOW), name);
    }
}

static enum draft_kind draft_behind(const struct watch_tree *tree, uint32_t cookie)
{
    for (size_t i = 0; i < DRAFT_MOVES; i++) {
        if (tree->drafts[i].cookie == cookie)
            return tree->drafts[i].draft;
    }
    return DRAFT_NONE;
}

/* An upload is reported as what it amounts to, not as the rename that completes it. */
static void report_arrival(struct watch_tree *tree, uint32_t cookie, const char *name)
{
    enum draft_kind draft = draft_behind(tree, cookie);
    if (draft != DRAFT_OF_REPLACEMENT)
        tree->report(tree->context, CHANGE(CREATED), name);
    if (draft != DRAFT_NONE) {
        tree->report(tree->context, CHANGE(ATTRIBUTES), name);
        tree->report(tree->context, CHANGE(WRITTEN), name);
    }
}

static void report_notice(struct watch_tree *tree, const struct inotify_event *notice,
                          const char *name)
{
    static const struct {
        uint32_t mask;
        Berth__V1__FileChange__Type type;
    } types[] = {
        {IN_CREATE, CHANGE(CREATED)},
        {IN_ATTRIB, CHANGE(ATTRIBUTES)},
        {IN_MODIFY, CHANGE(WRITTEN)},
        {IN_DELETE | IN_DELETE_SELF, CHANGE(REMOVED)},
        {IN_MOVED_FROM | IN_MOVE_SELF, CHANGE(MOVED)},
    };
    if (notice->mask & IN_MOVED_TO)
        report_arrival(tree, notice->cookie, name);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (notice->mask & types[i].mask)
            tree->report(tree->context, types[i].type, name);
    }
}

static void take_notice(struct watch_tree *tree, const struct inotify_event *notice)
{
    if (!(notice->mask & IN_MOVED_TO) || notice->cookie != tree->leaving_cookie)
        settle_move(tree, NULL);
    if (notice->mask & IN_Q_OVERFLOW) {
        if (tree->recursive)
            rescan(tree);
        tree->report(tree->context, CHANGE(OVERFLOW), ".");
    }
    struct folder *folder = find_folder(tree, notice->wd);
    if (!folder || !folder->name)
        return;
    if (notice->mask & IN_IGNORED) {
        free(TAKE(folder->name));
        return;
    }
    if (notice->len == 0) {
        if (!*folder->name) /* any other folder's parent tells of it */
            report_notice(tree, notice, ".");
        return;
    }

    enum draft_kind draft = notice->mask & IN_ISDIR ? DRAFT_NONE : draft_kind_of(notice->name);
    if (draft && (notice->mask & IN_MOVED_FROM))
        tree->drafts[tree->draft_count++ % DRAFT_MOVES] = (struct move){notice->cookie, draft};
    char name[PATH_MAX];
    if (draft || !text_format(name, sizeof(name), "%s%s", folder->name, notice->name))
        return;
    report_notice(tree, notice, name);
    if (tree->recursive && (notice->mask & IN_ISDIR))
        follow_folder(tree, notice, name);
}

bool watch_tree_read(struct watch_tree *tree)
{
    alignas(struct inotify_event) char notices[16 * KIB];
    ssize_t size = read(tree->fd, notices, sizeof(notices));
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *notice = (const struct inotify_event *)(notices + at);
        take_notice(tree, notice);
        at += (ssize_t)(sizeof(*notice) + notice->len);
    }
    forget_unwatched(tree);
    return size > 0;
}

int watch_tree_open(const char *root, bool recursive, watch_report report, void *context,
                    struct watch_tree **out, struct error *err)
{
    struct watch_tree *tree = calloc(1, sizeof(*tree));
    if (!tree)
        return error_no_memory(err);
    tree->root = strdup(text_equal(root, "/") ? "" : root);
    tree->recursive = recursive;
    tree->report = report;
    tree->context = context;
    tree->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    int result;
    if (tree->fd < 0)
        result = error_set(err, ERROR_EXHAUSTED, "the sandbox cannot have another watch: %s",
                           strerrordesc_np(errno));
    else
        result = tree->root ? add_tree(tree, "", false, err) : error_no_memory(err);
    if (result < 0)
        watch_tree_close(tree);
    else
        *out = tree;
    return result;
}

int watch_tree_fd(const struct watch_tree *tree)
{
    return tree->fd;
}

void watch_tree_close(struct watch_tree *tree)
{
    if (!tree)
        return;
    drop_fd(&tree->fd);
    for (size_t i = 0; i < tree->count; i++)
        free(tree->folders[i].name);
    free(tree->folders);
    free(tree->root);
    free(tree);
}
