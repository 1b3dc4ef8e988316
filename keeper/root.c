#include "keeper/root.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"

/* The one folder in the empty namespace. A process whose root is not its namespace's cannot make a
 * user namespace, and so cannot regain capabilities there. */
#define JAIL "/jail"

static const char *const library_paths[] = {
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache",
};

/* Something of the host's, on its way into the child's root. */
struct graft {
    const char *target;
    int tree_fd; /* a detached mount, or -1 for a device that is made anew */
    struct stat info;
};

struct grafts {
    struct graft items[ROOT_MAX_MOUNTS + COUNT_OF(library_paths) + 1];
    size_t count;
};

static int enter_empty_namespace(const char *scratch, struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, errno, "make a mount namespace");
    if (mount("empty", scratch, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") < 0 ||
        chdir(scratch) < 0 || mkdir("." JAIL, 0755) < 0)
        return error_errno(err, errno, "mount a tmpfs");
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return error_errno(err, errno, "pivot_root");
    return 0;
}

int root_make_empty_namespace(const char *scratch, struct error *err)
{
    AUTO(drop_fd) int proc_fd = open("/proc/self", O_PATH | O_CLOEXEC);
    AUTO(drop_fd) int own_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO(drop_fd) int root_fd = open("/", O_PATH | O_CLOEXEC);
    if (proc_fd < 0 || own_fd < 0 || root_fd < 0)
        return error_errno(err, errno, "open the keeper's mount namespace");
    if (enter_empty_namespace(scratch, err) < 0)
        return -1;

    AUTO(drop_fd) int empty_fd = openat(proc_fd, "ns/mnt", O_RDONLY | O_CLOEXEC);
    if (empty_fd < 0 || setns(own_fd, CLONE_NEWNS) < 0 || fchdir(root_fd) < 0 || chroot(".") < 0)
        return error_errno(err, errno, "return to the keeper's mount namespace");
    return take_fd(&empty_fd);
}

static int take(struct grafts *grafts, const char *source, const char *target, bool writable,
                uid_t uid, struct error *err)
{
    struct graft *graft = &grafts->items[grafts->count++];
    *graft = (struct graft){.target = target, .tree_fd = -1};
    if (stat(source, &graft->info) < 0)
        return error_errno(err, errno, "find %s", source);
    bool device = S_ISCHR(graft->info.st_mode);
    if (device && writable)
        return 0;

    if (writable && chown(source, uid, uid) < 0)
        return error_errno(err, errno, "change the owner of %s", source);
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_NOSUID | (device ? 0 : MOUNT_ATTR_NODEV) |
                    (writable ? MOUNT_ATTR_NOEXEC : MOUNT_ATTR_RDONLY),
        .propagation = MS_PRIVATE,
    };
    graft->tree_fd = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (graft->tree_fd < 0 ||
        mount_setattr(graft->tree_fd, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
        return error_errno(err, errno, "bind %s", source);
    return 0;
}

static int take_all(struct grafts *grafts, const Berth__V1__ChildSpec *spec, const char *program,
                    uid_t uid, struct error *err)
{
    for (size_t i = 0; spec->libraries && i < COUNT_OF(library_paths); i++)
        if (access(library_paths[i], F_OK) == 0 &&
            take(grafts, library_paths[i], library_paths[i], false, uid, err) < 0)
            return -1;
    for (size_t i = 0; i < spec->n_mounts; i++) {
        const Berth__V1__ChildSpec__Mount *wanted = spec->mounts[i];
        const char *target = *wanted->target ? wanted->target : wanted->source;
        if (take(grafts, wanted->source, target, wanted->writable, uid, err) < 0)
            return -1;
    }
    return take(grafts, spec->argv[0], program, false, uid, err);
}

static int place(const struct graft *graft, uid_t uid, struct error *err)
{
    const char *target = graft->target;
    char parent[PATH_MAX];
    if (file_path(parent, err, "%s", target) < 0 ||
        file_make_folders(dirname(parent), 0755, err) < 0)
        return -1;

    if (graft->tree_fd < 0) {
        if (mknod(target, S_IFCHR | 0600, graft->info.st_rdev) < 0 || chown(target, uid, uid) < 0)
            return error_errno(err, errno, "make the device %s", target);
        return 0;
    }
    int made = S_ISDIR(graft->info.st_mode) ? mkdir(target, 0755) : mknod(target, S_IFREG, 0);
    if ((made < 0 && errno != EEXIST) ||
        move_mount(graft->tree_fd, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, errno, "mount %s", target);
    (void)close(graft->tree_fd);
    return 0;
}

int root_enter(int empty_namespace_fd, const Berth__V1__ChildSpec *spec, uid_t uid,
               char out_program[PATH_MAX], struct error *err)
{
    struct grafts grafts = {0};
    if (file_path(out_program, err, "/bin%s", strrchr(spec->argv[0], '/')) < 0 ||
        take_all(&grafts, spec, out_program, uid, err) < 0)
        return -1;

    /* A jailer copies a program into the root, and runs it from there. */
    unsigned long flags = MS_NOSUID | (spec->jailer ? 0 : MS_NOEXEC);
    const char *options = spec->jailer ? "mode=755,size=64m,nr_inodes=256" : "mode=755,size=64k";
    (void)umask(022);
    if (setns(empty_namespace_fd, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount("jail", JAIL, "tmpfs", flags, options) < 0 || chroot(JAIL) < 0 || chdir("/") < 0)
        return error_errno(err, errno, "make a root");
    for (size_t i = 0; i < grafts.count; i++)
        if (place(&grafts.items[i], uid, err) < 0)
            return -1;

    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (!spec->jailer && mount_setattr(AT_FDCWD, "/", 0, &read_only, sizeof(read_only)) < 0)
        return error_errno(err, errno, "make the root read-only");
    return 0;
}
