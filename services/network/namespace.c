#include "services/network/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "lib/fault/fault.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"
#include "services/network/guest_filter.h"
#include "services/network/links.h"

static const struct {
    const char *name;
    char value;
} settings[] = {
    /* A new namespace copies this one from the host. */
    {"sys/net/ipv4/ip_forward", '0'},
    /* Every refusal is answered, so that no client waits for a timeout. */
    {"sys/net/ipv4/icmp_ratemask", '0'},
    {"sys/net/ipv6/conf/default/disable_ipv6", '1'},
    {"sys/net/ipv6/conf/lo/disable_ipv6", '1'},
};

/* Containers mount /proc/sys read-only, so this is a mount of our own, attached nowhere. It is
 * kept for good, because dropping a mount waits out an RCU grace period. */
static int open_proc(struct error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int proc_fd = -1;
    LOCKED(&mutex);
    if (proc_fd >= 0)
        return proc_fd;
    AUTO(drop_fd) int context = fsopen("proc", FSOPEN_CLOEXEC);
    if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        proc_fd = fsmount(context, FSMOUNT_CLOEXEC, 0);
    return proc_fd < 0 ? error_errno(err, errno, "mount proc") : proc_fd;
}

static int apply_settings(struct error *err)
{
    int proc_fd = open_proc(err);
    if (proc_fd < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        AUTO(drop_fd) int fd = openat(proc_fd, settings[i].name, O_WRONLY | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT)
            continue; /* a kernel without IPv6 */
        if (fd < 0 || write(fd, &settings[i].value, 1) < 0)
            return error_errno(err, errno, "set %s", settings[i].name);
    }
    return 0;
}

struct visit {
    const char *path;
    int (*run)(void *context, struct error *err); /* NULL to make the namespace */
    void *context;
    struct error *err;
    int result;
};

static int make_and_pin(const char *path, struct error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return error_errno(err, errno, "make a network namespace");
    if (apply_settings(err) < 0 || guest_filter_install(err) < 0 || links_create(err) < 0 ||
        fault_point("network.pin", err) < 0)
        return -1;
    if (mount("/proc/thread-self/ns/net", path, NULL, MS_BIND, NULL) < 0)
        return error_errno(err, errno, "pin a namespace at %s", path);
    return 0;
}

static int join_and_run(const struct visit *visit)
{
    AUTO(drop_fd) int fd = open(visit->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) < 0)
        return error_errno(visit->err, errno, "enter %s", visit->path);
    return visit->run(visit->context, visit->err);
}

static void *run_visit(void *argument)
{
    struct visit *visit = argument;
    visit->result = visit->run ? join_and_run(visit) : make_and_pin(visit->path, visit->err);
    return NULL;
}

/* The thread ends inside the namespace, so no failure can leave a lasting thread in it. */
static int visit_on_thread(struct visit *visit)
{
    pthread_t thread;
    if (thread_start(run_visit, visit, &thread, visit->err) < 0)
        return -1;
    pthread_join(thread, NULL);
    return visit->result;
}

int namespace_create(const char *path, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0400);
    if (fd < 0)
        return error_errno(err, errno, "create %s", path);
    if (visit_on_thread(&(struct visit){.path = path, .err = err}) == 0)
        return 0;
    (void)unlink(path);
    return -1;
}

bool namespace_exists(const char *path)
{
    struct statfs info;
    return statfs(path, &info) == 0 && info.f_type == NSFS_MAGIC;
}

int namespace_enter(const char *path, int (*run)(void *context, struct error *err), void *context,
                    struct error *err)
{
    return visit_on_thread(
        &(struct visit){.path = path, .run = run, .context = context, .err = err});
}

int namespace_remove(const char *path, struct error *err)
{
    if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0 && errno != EINVAL && errno != ENOENT)
        return error_errno(err, errno, "unmount %s", path);
    if (unlink(path) < 0 && errno != ENOENT)
        return error_errno(err, errno, "remove %s", path);
    return 0;
}
