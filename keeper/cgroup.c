#include "keeper/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/keeper/wire.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define MOUNT "/sys/fs/cgroup"
#define LEDGER_HEADER "berth-cgroups 1\n"
#define CONTROLLERS_ON "+memory +cpu +pids"
#define CPU_PERIOD_US 100000 /* the kernel's default */
#define CLEAN_TIMEOUT_MS 30000

enum controller {
    MEMORY,
    CPU,
    PIDS,
    CONTROLLER_COUNT
};

static const char *const controller_names[] = {"memory", "cpu", "pids"};

struct cgroups {
    bool unified;
    size_t folder_count; /* one if unified, or else one for each controller */
    char folders[CONTROLLER_COUNT][PATH_MAX];
};

static int write_file(const char *folder, const char *name, const char *text, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", folder, name) < 0)
        return -1;
    return file_write_text(path, text, err);
}

static int read_file(const char *folder, const char *name, struct buffer *out, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", folder, name) < 0)
        return -1;
    return file_read(path, MIB, out, err);
}

static int group_folder(const struct cgroups *cgroups, size_t controller, const char *group,
                        char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/%s", cgroups->folders[cgroups->unified ? 0 : controller], group);
}

/* The keeper's own group in a version 1 hierarchy, so that limits on the keeper bind its children
 * too. A container has that group mounted as the top, and then its path leads nowhere. */
static int find_own_group(const char *controller, char out[PATH_MAX], struct error *err)
{
    AUTO(buffer_free) struct buffer table = {0};
    if (file_read("/proc/self/cgroup", MIB, &table, err) < 0)
        return -1;
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
        (void)strsep(&line, ":");
        char *names = strsep(&line, ":");
        for (const char *name; line && (name = strsep(&names, ","));)
            if (text_equal(name, controller) &&
                text_format(out, PATH_MAX, MOUNT "/%s%s", controller, line) &&
                access(out, F_OK) == 0)
                return 0;
    }
    return file_path(out, err, MOUNT "/%s", controller);
}

/* Version 2 gives controllers only to the children of a group with no process in it. The host's
 * top is exempt, but a container's is not: there its processes move to a group of their own. */
static int enable_controllers_at_top(struct error *err)
{
    for (int attempt = 0; write_file(MOUNT, "cgroup.subtree_control", CONTROLLERS_ON, err) < 0;
         attempt++) {
        if (err->errnum != EBUSY || attempt == 10)
            return -1;
        AUTO(buffer_free) struct buffer pids = {0};
        if (file_make_folders(MOUNT "/init", 0755, err) < 0 ||
            read_file(MOUNT, "cgroup.procs", &pids, err) < 0)
            return -1;
        for (char *rest = pids.data, *pid; (pid = strsep(&rest, "\n")) && *pid;)
            (void)write_file(MOUNT "/init", "cgroup.procs", pid, err); /* it may have exited */
    }
    return 0;
}

static int name_folder(const char *parent, char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/berth-%016" PRIx64, parent, keeper_node_hash());
}

static int choose_folders(struct cgroups *cgroups, struct error *err)
{
    cgroups->unified = access(MOUNT "/cgroup.controllers", F_OK) == 0;
    cgroups->folder_count = cgroups->unified ? 1 : CONTROLLER_COUNT;
    if (cgroups->unified)
        return name_folder(MOUNT, cgroups->folders[0], err);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        char parent[PATH_MAX];
        if (find_own_group(controller_names[i], parent, err) < 0 ||
            name_folder(parent, cgroups->folders[i], err) < 0)
            return -1;
    }
    return 0;
}

static int make_folders(const struct cgroups *cgroups, const char *ledger, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_append_text(&text, LEDGER_HEADER);
    for (size_t i = 0; i < cgroups->folder_count; i++)
        buffer_printf(&text, "%s\n", cgroups->folders[i]);
    if (buffer_check(&text, err) < 0 ||
        file_replace(ledger, text.data, text.size, 0600, false, err) < 0)
        return -1;

    for (size_t i = 0; i < cgroups->folder_count; i++)
        if (mkdir(cgroups->folders[i], 0755) < 0 && errno != EEXIST)
            return error_errno(err, errno, "make %s", cgroups->folders[i]);
    if (!cgroups->unified)
        return 0;
    if (enable_controllers_at_top(err) < 0)
        return -1;
    return write_file(cgroups->folders[0], "cgroup.subtree_control", CONTROLLERS_ON, err);
}

int cgroups_open(const char *ledger, struct cgroups **out, struct error *err)
{
    AUTO(drop_memory) struct cgroups *cgroups = calloc(1, sizeof(*cgroups));
    if (!cgroups)
        return error_no_memory(err);
    if (choose_folders(cgroups, err) < 0 || make_folders(cgroups, ledger, err) < 0)
        return error_wrap(err, "the memory, cpu and pids cgroups must be writable");
    *out = TAKE(cgroups);
    return 0;
}

void cgroups_free(struct cgroups *cgroups)
{
    free(cgroups);
}

static int empty_and_remove(const char *folder, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + CLEAN_TIMEOUT_MS;
    while (rmdir(folder) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_now_ms() > deadline_ms)
            return error_errno(err, errno, "remove %s", folder);
        AUTO(buffer_free) struct buffer pids = {0};
        if (read_file(folder, "cgroup.procs", &pids, err) < 0)
            return -1;
        for (char *rest = pids.data, *line; (line = strsep(&rest, "\n"));) {
            uint64_t pid = 0; /* as a process of another pid namespace is listed */
            if (quantity_parse_count(line, &pid, err) == 0 && pid > 0)
                (void)kill((pid_t)pid, SIGKILL);
        }
        clock_sleep_ms(10); /* version 1 has no event for a group that empties */
    }
    return 0;
}

static int clean_folder(const char *folder, struct error *err)
{
    AUTO(drop_folder) DIR *groups = opendir(folder);
    if (!groups)
        return errno == ENOENT ? 0 : error_errno(err, errno, "open %s", folder);
    for (const struct dirent *entry; (entry = readdir(groups));) {
        char path[PATH_MAX];
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.' &&
            (file_path(path, err, "%s/%s", folder, entry->d_name) < 0 ||
             empty_and_remove(path, err) < 0))
            return -1;
    }
    return empty_and_remove(folder, err);
}

int cgroups_clean(const char *ledger, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(ledger, MIB, &text, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (!text_after(text.data, LEDGER_HEADER))
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged, or from a later version", ledger);
    for (char *rest = text.data + strlen(LEDGER_HEADER), *folder;
         (folder = strsep(&rest, "\n")) && *folder;)
        if (clean_folder(folder, err) < 0)
            return -1;
    return file_remove_tree(ledger, err);
}

static int set_limit(const struct cgroups *cgroups, const char *group, enum controller controller,
                     uint64_t value, struct error *err)
{
    static const char *const files[][CONTROLLER_COUNT] = {
        {"memory.limit_in_bytes", "cpu.cfs_quota_us", "pids.max"},
        {"memory.max", "cpu.max", "pids.max"},
    };
    if (value == 0)
        return 0;
    char folder[PATH_MAX];
    char text[QUANTITY_TEXT_SIZE];
    (void)text_format(text, sizeof(text), "%" PRIu64, value);
    if (group_folder(cgroups, controller, group, folder, err) < 0)
        return -1;
    if (write_file(folder, files[cgroups->unified][controller], text, err) == 0)
        return 0;
    /* Version 1 refuses a quota above an ancestor's, which then binds the child anyway. */
    return controller == CPU && !cgroups->unified && err->errnum == EINVAL ? 0 : -1;
}

int cgroup_create(const struct cgroups *cgroups, const char *group,
                  const Berth__V1__ChildSpec *spec, struct error *err)
{
    for (size_t i = 0; i < cgroups->folder_count; i++) {
        char folder[PATH_MAX];
        if (group_folder(cgroups, i, group, folder, err) < 0)
            return -1;
        if (mkdir(folder, 0755) < 0 && errno != EEXIST)
            return error_errno(err, errno, "make %s", folder);
    }
    uint64_t quota_us = (uint64_t)spec->cpu_millis * CPU_PERIOD_US / 1000;
    if (quota_us > 0 && quota_us < 1000)
        quota_us = 1000; /* the least that the kernel takes */
    if (set_limit(cgroups, group, MEMORY, spec->memory_bytes, err) < 0 ||
        set_limit(cgroups, group, CPU, quota_us, err) < 0)
        return -1;
    return set_limit(cgroups, group, PIDS, spec->tasks, err);
}

int cgroup_open_for_clone(const struct cgroups *cgroups, const char *group, int *out_fd,
                          struct error *err)
{
    *out_fd = -1;
    if (!cgroups->unified)
        return 0;
    char folder[PATH_MAX];
    if (group_folder(cgroups, 0, group, folder, err) < 0)
        return -1;
    *out_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *out_fd < 0 ? error_errno(err, errno, "open %s", folder) : 0;
}

int cgroup_join(const struct cgroups *cgroups, const char *group, struct error *err)
{
    for (size_t i = 0; !cgroups->unified && i < cgroups->folder_count; i++) {
        char folder[PATH_MAX];
        /* "0" in "tasks" is the calling thread: the one move that needs no global lock. */
        if (group_folder(cgroups, i, group, folder, err) < 0 ||
            write_file(folder, "tasks", "0", err) < 0)
            return -1;
    }
    return 0;
}

bool cgroup_saw_oom_kill(const struct cgroups *cgroups, const char *group)
{
    const char *name = cgroups->unified ? "memory.events" : "memory.oom_control";
    struct error ignored;
    char folder[PATH_MAX];
    AUTO(buffer_free) struct buffer events = {0};
    return group_folder(cgroups, MEMORY, group, folder, &ignored) == 0 &&
           read_file(folder, name, &events, &ignored) == 0 && strstr(events.data, "\noom_kill ") &&
           !strstr(events.data, "\noom_kill 0\n");
}

int cgroup_remove(const struct cgroups *cgroups, const char *group, struct error *err)
{
    for (size_t i = 0; i < cgroups->folder_count; i++) {
        char folder[PATH_MAX];
        if (group_folder(cgroups, i, group, folder, err) < 0 || empty_and_remove(folder, err) < 0)
            return -1;
    }
    return 0;
}
