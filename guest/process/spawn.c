#include "guest/process/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/uio.h>
#include <termios.h>

#include "lib/sys/cleanup.h"

#define CHILD_STACK_SIZE (32 * KIB)
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

void streams_close(struct streams *streams)
{
    for (int i = 0; i < 3; i++) {
        drop_fd(&streams->agent[i]);
        drop_fd(&streams->child[i]);
    }
}

/* A program can open /dev/stdout and its like only if its user owns what they lead to. */
static int hand_over(int fd, const struct launch *launch)
{
    return launch->account.uid == 0 ? 0 : fchown(fd, launch->account.uid, (gid_t)-1);
}

static int open_pipes(struct streams *streams, const struct launch *launch)
{
    const Berth__V1__Command *command = launch->command;
    if (!command->open_stdin && command->stdin.len == 0)
        streams->child[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (streams->child[i] >= 0)
            continue;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        streams->agent[i] = ends[i == STDIN_FILENO];
        streams->child[i] = ends[i != STDIN_FILENO];
        if (fcntl(streams->agent[i], F_SETFL, O_NONBLOCK) < 0 || hand_over(ends[0], launch) < 0)
            return -1;
    }
    return 0;
}

static int open_terminal(struct streams *streams, const struct launch *launch)
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int master = streams->agent[STDOUT_FILENO] = open("/dev/ptmx", flags | O_NONBLOCK);
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &launch->terminal_size) < 0)
        return -1;
    streams->agent[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    for (int i = 0; i < 3; i++) {
        streams->child[i] = ioctl(master, TIOCGPTPEER, flags);
        if (streams->child[i] < 0)
            return -1;
    }
    struct termios modes;
    if (streams->agent[STDIN_FILENO] < 0 || tcgetattr(master, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    return tcsetattr(master, TCSANOW, &modes) < 0 ? -1 : hand_over(streams->child[0], launch);
}

static int fail_to_start(int errnum, const char *step, struct error *err)
{
    error_record_errno(err, errnum, "the sandbox cannot %s", step);
    if (errnum == EAGAIN || errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE)
        err->kind = ERROR_EXHAUSTED;
    return -1;
}

int streams_open(struct streams *streams, const struct launch *launch, struct error *err)
{
    if (launch->command->terminal)
        return open_terminal(streams, launch) < 0 ? fail_to_start(errno, "open a terminal", err)
                                                  : 0;
    return open_pipes(streams, launch) < 0 ? fail_to_start(errno, "open a pipe", err) : 0;
}

/* The child shares the agent's memory until it runs the program, which spares an emulated guest the
 * copying of page tables. So from here to run_child() nothing may allocate or take a lock. */
struct child {
    const struct launch *launch;
    const struct streams *streams;
    struct cgroup *cgroup;
    char **script_argv; /* room for "/bin/sh", a path and the arguments */
    int setup_errno;
    int cwd_errno;
};

static int set_up(const struct child *child)
{
    /* If this fails, the process group is all that a kill will reach. */
    if (write(child->cgroup->members_fd, "0", 1) < 0)
        child->cgroup->spoiled = true;
    if (setsid() < 0)
        return -1;
    for (int i = 0; i < 3; i++) {
        if (dup2(child->streams->child[i], i) < 0)
            return -1;
    }
    if (child->launch->command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return -1;
    /* Libraries do not all mark their descriptors. */
    (void)close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
    sigset_t no_signals;
    sigemptyset(&no_signals);
    (void)sigprocmask(SIG_SETMASK, &no_signals, NULL);
    return account_become(&child->launch->account);
}

/* Returns the errno. As in a shell, a file with no known format is taken for a script. */
static int execute_file(const struct child *child, char *path)
{
    execve(path, child->launch->argv, child->launch->env);
    if (errno != ENOEXEC)
        return errno;
    child->script_argv[1] = path;
    execve(child->script_argv[0], child->script_argv, child->launch->env);
    return ENOEXEC;
}

/* execvpe() would search the agent's PATH, not the command's. */
static int execute(const struct child *child)
{
    char *program = child->launch->argv[0];
    if (!*program || strchr(program, '/'))
        return execute_file(child, program);

    int failure = ENOENT;
    for (const char *folder = child->launch->search_path;; folder++) {
        size_t length = strcspn(folder, ":");
        char path[PATH_MAX];
        if (length + strlen(program) + 2 <= sizeof(path)) {
            (void)stpcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), program);
            /* A failed execve() costs far more than this does. */
            int errnum = access(path, F_OK) < 0 ? ENOENT : execute_file(child, path);
            if (errnum != ENOENT)
                failure = errnum;
        }
        folder += length;
        if (!*folder)
            return failure;
    }
}

static void complain(const char *program, const char *reason)
{
    /* The agent reads nothing until this child is gone, so the message must fit the pipe. */
    struct iovec parts[] = {
        {(char *)program, strnlen(program, 1024)},
        {": ", 2},
        {(char *)reason, strlen(reason)},
        {"\n", 1},
    };
    (void)!writev(STDERR_FILENO, parts, COUNT_OF(parts));
}

static int run_child(void *argument)
{
    struct child *child = argument;
    const struct launch *launch = child->launch;
    if (set_up(child) < 0) {
        child->setup_errno = errno;
        return EXIT_CANNOT_RUN;
    }
    if (chdir(launch->cwd) < 0 && (!launch->cwd_is_optional || chdir("/") < 0)) {
        child->cwd_errno = errno;
        return EXIT_CANNOT_RUN;
    }
    int errnum = execute(child);
    bool missing = errnum == ENOENT || errnum == ENOTDIR;
    complain(launch->argv[0], missing ? "command not found" : strerrordesc_np(errnum));
    return missing ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static char **make_script_argv(char *const *argv)
{
    size_t count = 0;
    while (argv[count])
        count++;
    char **script_argv = calloc(count + 2, sizeof(char *));
    if (script_argv) {
        script_argv[0] = "/bin/sh";
        memcpy(script_argv + 1, argv, count * sizeof(char *));
    }
    return script_argv;
}

int spawn(const struct launch *launch, const struct streams *streams, struct cgroup *cgroup,
          pid_t *pid, struct error *err)
{
    AUTO(drop_memory) char **script_argv = make_script_argv(launch->argv);
    if (!script_argv)
        return error_no_memory(err);
    struct child child = {
        .launch = launch,
        .streams = streams,
        .cgroup = cgroup,
        .script_argv = script_argv,
    };
    alignas(max_align_t) char stack[CHILD_STACK_SIZE];
    int flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD;
    if (clone(run_child, stack + sizeof(stack), flags, &child, pid) < 0)
        return fail_to_start(errno, "start another process", err);
    if (child.setup_errno)
        return fail_to_start(child.setup_errno, "set up a process", err);
    if (child.cwd_errno)
        return error_set(err, ERROR_INVALID, "the working directory %s cannot be entered: %s",
                         launch->cwd, strerrordesc_np(child.cwd_errno));
    return 0;
}
