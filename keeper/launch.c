#include "keeper/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "keeper/root.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define HOSTNAME "berth"
#define STANDARD_FDS 3
#define FIRST_SPARE_FD (STANDARD_FDS + KEEPER_MAX_FDS)

/* To change root, make devices and give them away, and change uid. */
#define JAILER_CAPABILITIES                                                                        \
    (1U << CAP_SYS_ADMIN | 1U << CAP_MKNOD | 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE |            \
     1U << CAP_SETUID | 1U << CAP_SETGID)

static int join_network(const char *path, struct error *err)
{
    if (!*path)
        return 0;
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) < 0)
        return error_errno(err, errno, "enter the network namespace %s", path);
    return 0;
}

/* Returns the child's standard input, on which nothing ever comes. A jailer's is the lifeline,
 * opened anew so that it can have an owner of its own to signal when the keeper's end closes. */
static int open_input(const struct launch *launch, struct error *err)
{
    char path[PATH_MAX] = "/dev/null";
    bool jailer = launch->spec->jailer;
    if (jailer && file_path(path, err, "/proc/self/fd/%d", launch->lifeline_fd) < 0)
        return -1;
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);
    if (jailer && (fcntl(fd, F_SETOWN, getpid()) < 0 || fcntl(fd, F_SETSIG, SIGHUP) < 0 ||
                   fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK) < 0))
        return error_errno(err, errno, "ask for a signal at the keeper's end");
    return take_fd(&fd);
}

static int arrange_descriptors(const struct launch *launch, int input_fd, struct error *err)
{
    int fds[FIRST_SPARE_FD] = {input_fd, launch->output_fd, launch->output_fd};
    int count = STANDARD_FDS + (int)launch->fds->count;
    memcpy(fds + STANDARD_FDS, launch->fds->fds, launch->fds->count * sizeof(int));

    /* All go out of the way first, since one may have the number that another is to get. */
    for (int i = 0; i < count; i++) {
        fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
        if (fds[i] < 0)
            return error_errno(err, errno, "copy a descriptor");
    }
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], i) < 0)
            return error_errno(err, errno, "place a descriptor");
    if (close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(err, errno, "close the keeper's descriptors");
    return 0;
}

static int reset_process(struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0 ||
        sethostname(HOSTNAME, strlen(HOSTNAME)) < 0)
        return error_errno(err, errno, "leave the keeper's session");

    /* A core would hold a guest's memory. A limit of one byte also stops those piped to a handler,
     * which zero does not; but the hard limit may be zero already. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0 &&
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return error_errno(err, errno, "forbid core dumps");
    return 0;
}

/* `kept` is a mask of capabilities, and is of use only to root. */
static int drop_privileges(uid_t uid, uint32_t kept, struct error *err)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (!((uint64_t)kept >> capability & 1) && prctl(PR_CAPBSET_DROP, capability) < 0)
            return error_errno(err, errno, "empty the bounding set");
    if (setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0)
        return error_errno(err, errno, "become uid %u", uid);

    /* Changing uid leaves the inheritable set. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{.permitted = kept}};
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
        return error_errno(err, errno, "drop capabilities");
    return 0;
}

/* Comes after the change of uid, which would undo it. */
static int die_with_keeper(int report_fd, struct error *err)
{
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0)
        return error_errno(err, errno, "set the parent-death signal");
    struct pollfd reader = {.fd = report_fd};
    if (poll(&reader, 1, 0) != 0)
        return error_set(err, ERROR_UNAVAILABLE, "the keeper has gone");
    return 0;
}

static char **terminated(char **items, size_t count)
{
    char **copy = calloc(count + 1, sizeof(*copy));
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = items[i];
    return copy;
}

/* Returns only on failure. */
static int confine_and_run(const struct launch *launch, int report_fd, struct error *err)
{
    const Berth__V1__ChildSpec *spec = launch->spec;
    char program[PATH_MAX];
    int input_fd = open_input(launch, err);
    if (input_fd < 0 || cgroup_join(launch->cgroups, launch->group, err) < 0 ||
        join_network(spec->network_namespace, err) < 0 ||
        root_enter(launch->empty_namespace_fd, spec, launch->uid, program, err) < 0 ||
        arrange_descriptors(launch, input_fd, err) < 0 || reset_process(err) < 0 ||
        drop_privileges(spec->jailer ? 0 : launch->uid, spec->jailer ? JAILER_CAPABILITIES : 0,
                        err) < 0 ||
        die_with_keeper(report_fd, err) < 0)
        return -1;

    AUTO(drop_memory) char **argv = terminated(spec->argv, spec->n_argv);
    AUTO(drop_memory) char **env = terminated(spec->env, spec->n_env);
    if (!argv || !env)
        return error_no_memory(err);
    argv[0] = program;
    char uid[QUANTITY_TEXT_SIZE];
    (void)text_format(uid, sizeof(uid), "%u", launch->uid);
    for (size_t i = 1; spec->jailer && i < spec->n_argv; i++)
        if (text_equal(spec->argv[i], KEEPER_UID_ARGUMENT))
            argv[i] = uid;
    execve(program, argv, env);
    return error_errno(err, errno, "run %s", spec->argv[0]);
}

/* The child reports a failure on a pipe, which a successful execve() closes. */
static int open_report_pipe(int *out_read_fd, int *out_write_fd, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO(drop_fd) int low_fd = ends[1];
    *out_read_fd = ends[0];
    *out_write_fd = fcntl(low_fd, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    return *out_write_fd < 0 ? error_errno(err, errno, "make a pipe") : 0;
}

pid_t launch_child(const struct launch *launch, struct error *err)
{
    AUTO(drop_fd) int read_fd = -1;
    AUTO(drop_fd) int write_fd = -1;
    AUTO(drop_fd) int cgroup_fd = -1;
    if (open_report_pipe(&read_fd, &write_fd, err) < 0 ||
        cgroup_open_for_clone(launch->cgroups, launch->group, &cgroup_fd, err) < 0)
        return -1;

    struct clone_args args = {
        .flags = CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
        .exit_signal = SIGCHLD,
    };
    if (cgroup_fd >= 0) {
        args.flags |= CLONE_INTO_CGROUP;
        args.cgroup = (uint64_t)cgroup_fd;
    }
    pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
    if (pid < 0)
        return error_errno(err, errno, "clone");
    if (pid == 0) {
        drop_fd(&read_fd);
        (void)confine_and_run(launch, write_fd, err);
        _exit(write(write_fd, err, sizeof(*err)) < 0 ? 126 : 127);
    }

    drop_fd(&write_fd);
    struct error report;
    ssize_t size = io_read_full(read_fd, &report, sizeof(report), CLOCK_NEVER, err);
    if (size == 0)
        return pid;
    if (size > 0)
        *err = report; /* smaller than PIPE_BUF, so it is whole */
    (void)kill(pid, SIGKILL);
    (void)waitpid(pid, NULL, 0);
    return -1;
}
