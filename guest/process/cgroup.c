#include "guest/process/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/boot/system.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define PARENT "berth"
#define NAME_SIZE 64
#define THREADS_MAX_PATH "/proc/sys/kernel/threads-max"
/* Kept free for the kernel's threads, and for the agent's one for each call. */
#define RESERVED_TASKS 2048

static const struct cgroup none = {.members_fd = -1, .events_fd = -1};

static const char *path_of(uint64_t serial, const char *file, char out[NAME_SIZE])
{
    (void)text_format(out, NAME_SIZE, PARENT "/%" PRIu64 "/%s", serial, file);
    return out;
}

static bool set(const struct cgroup_tree *tree, const char *path, const char *value)
{
    AUTO(drop_fd) int fd = openat(tree->root_fd, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, value, strlen(value)) > 0;
}

static void set_limit(const struct cgroup_tree *tree, const char *path, uint64_t limit)
{
    char text[24];
    (void)text_format(text, sizeof(text), "%" PRIu64, limit);
    if (limit > 0)
        (void)set(tree, path, text);
}

static void make_parent(const struct cgroup_tree *tree)
{
    (void)mkdirat(tree->root_fd, PARENT, 0755);
    if (set(tree, "cgroup.subtree_control", "+pids") &&
        set(tree, PARENT "/cgroup.subtree_control", "+pids"))
        set_limit(tree, PARENT "/pids.max", tree->all_tasks_max);
}

/* Commands get the limit that the kernel chose for this much memory, and the reserve is added. */
static int divide_tasks(struct cgroup_tree *tree, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(THREADS_MAX_PATH, 64, &text, err) < 0)
        return -1;
    tree->all_tasks_max = strtoull(text.data, NULL, 10);
    tree->command_tasks_max = tree->all_tasks_max / 2;
    char raised[24];
    (void)text_format(raised, sizeof(raised), "%" PRIu64, tree->all_tasks_max + RESERVED_TASKS);
    return file_write_text(THREADS_MAX_PATH, raised, err);
}

void cgroup_tree_open(struct cgroup_tree *tree)
{
    *tree = (struct cgroup_tree){
        .root_fd = open(SYSTEM_CGROUP_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC),
        .spare = none,
    };
    struct error err;
    if (divide_tasks(tree, &err) < 0)
        log_warn("%s", err.message);
    make_parent(tree);
}

static void destroy(const struct cgroup_tree *tree, struct cgroup *cgroup)
{
    char path[NAME_SIZE];
    drop_fd(&cgroup->members_fd);
    drop_fd(&cgroup->events_fd);
    if (cgroup->serial)
        (void)unlinkat(tree->root_fd, path_of(cgroup->serial, "", path), AT_REMOVEDIR);
    *cgroup = none;
}

static struct cgroup make(struct cgroup_tree *tree)
{
    char path[NAME_SIZE];
    uint64_t serial = ++tree->last_serial;
    if (mkdirat(tree->root_fd, path_of(serial, "", path), 0755) < 0) {
        make_parent(tree);
        if (mkdirat(tree->root_fd, path, 0755) < 0)
            return none;
    }
    set_limit(tree, path_of(serial, "pids.max", path), tree->command_tasks_max);
    struct cgroup cgroup = {.serial = serial};
    cgroup.members_fd =
        openat(tree->root_fd, path_of(serial, "cgroup.procs", path), O_WRONLY | O_CLOEXEC);
    cgroup.events_fd =
        openat(tree->root_fd, path_of(serial, "cgroup.events", path), O_RDONLY | O_CLOEXEC);
    return cgroup;
}

static bool says(int events_fd, const char *state)
{
    char text[64] = "";
    return events_fd >= 0 && pread(events_fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, state);
}

struct cgroup cgroup_take(struct cgroup_tree *tree)
{
    struct cgroup spare = tree->spare;
    tree->spare = none;
    /* The guest's root may have removed, filled or frozen it. */
    if (says(spare.events_fd, "populated 0\nfrozen 0"))
        return spare;
    destroy(tree, &spare);
    return make(tree);
}

bool cgroup_is_populated(const struct cgroup *cgroup)
{
    return says(cgroup->events_fd, "populated 1");
}

void cgroup_kill(struct cgroup_tree *tree, struct cgroup *cgroup)
{
    char path[NAME_SIZE];
    cgroup->spoiled = true;
    if (cgroup->serial)
        (void)set(tree, path_of(cgroup->serial, "cgroup.kill", path), "1");
}

void cgroup_release(struct cgroup_tree *tree, struct cgroup *cgroup)
{
    if (!tree->spare.serial && !cgroup->spoiled) {
        tree->spare = *cgroup;
        *cgroup = none;
    }
    destroy(tree, cgroup);
}

int cgroup_watch(const struct cgroup_tree *tree, const struct cgroup *cgroup)
{
    char path[NAME_SIZE];
    return openat(tree->root_fd, path_of(cgroup->serial, "cgroup.events", path),
                  O_RDONLY | O_CLOEXEC);
}

int cgroup_await_empty(int watch_fd, int64_t deadline_ms, struct error *err)
{
    /* Removing a cgroup cancels its notice of having emptied, so each wait is a short one. */
    while (says(watch_fd, "populated 1")) {
        if (clock_now_ms() > deadline_ms)
            return error_set(err, ERROR_PRECONDITION, "a killed process is stuck in the kernel");
        (void)io_wait(watch_fd, POLLPRI, clock_now_ms() + 20, err);
    }
    return 0;
}
