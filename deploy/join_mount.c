/* berth-join-mount FOLDER PROGRAM [ARGUMENT...]
 *
 * Mounts FOLDER as process 1 sees it, and runs the program. If that mount is shared, whatever is
 * later mounted below it in either container shows in both. An rshared bind from the host would do
 * the same, but needs a shared mount there, and leaves the node's mounts behind on the host. */

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "lib/error/error.h"
#include "lib/sys/cleanup.h"

static int join(const char *folder, struct error *err)
{
    AUTO(drop_fd) int own = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO(drop_fd) int first = open("/proc/1/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (own < 0 || first < 0 || setns(first, CLONE_NEWNS) < 0)
        return error_errno(err, errno, "enter the mount namespace of process 1");

    AUTO(drop_fd)
    int tree = open_tree(AT_FDCWD, folder, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0 || setns(own, CLONE_NEWNS) < 0 ||
        move_mount(tree, "", AT_FDCWD, folder, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, errno, "mount %s", folder);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "Usage: berth-join-mount FOLDER PROGRAM [ARGUMENT...]\n");
        return 2;
    }
    struct error err;
    if (join(argv[1], &err) == 0) {
        execvp(argv[2], argv + 2);
        error_record_errno(&err, errno, "run %s", argv[2]);
    }
    fprintf(stderr, "berth-join-mount: %s\n", err.message);
    return 1;
}
