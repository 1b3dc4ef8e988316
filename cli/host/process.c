#include "cli/host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

/* Above those that process_lend_folder() may replace. */
#define REPORT_FD_LEAST 5
#define PROC_FILE_MAX 4096
#define START_TIME_FIELD 22

static int redirect(int target, const char *path, int flags, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);
    int moved = fd == target ? fcntl(take_fd(&fd), F_SETFD, 0) : dup2(fd, target);
    return moved < 0 ? error_errno(err, errno, "redirect to %s", path) : 0;
}

static int detach(const char *output_path, struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(err, errno, "detach a child");
    umask(022);

    if (redirect(STDIN_FILENO, "/dev/null", O_RDONLY, err) < 0 ||
        redirect(STDOUT_FILENO, output_path, O_WRONLY | O_CREAT | O_APPEND, err) < 0)
        return -1;
    return redirect(STDERR_FILENO, output_path, O_WRONLY | O_APPEND, err);
}

pid_t process_spawn(process_body *body, const void *context, const char *output_path,
                    struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO(drop_fd) int reader = ends[0];
    AUTO(drop_fd) int writer = fcntl(ends[1], F_DUPFD_CLOEXEC, REPORT_FD_LEAST);
    drop_fd(&ends[1]);

    pid_t pid = writer < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(err, errno, "start a process");
    if (pid == 0) {
        struct error failure = {0};
        if (detach(output_path, &failure) == 0)
            (void)body(context, &failure);
        (void)io_write_all(writer, &failure, sizeof(failure), CLOCK_NEVER, err);
        _exit(127);
    }

    /* A successful exec closes the pipe with nothing in it. */
    drop_fd(&writer);
    struct error failure;
    if (io_read_full(reader, &failure, sizeof(failure), CLOCK_NEVER, err) != sizeof(failure))
        return pid;
    (void)waitpid(pid, NULL, 0);
    *err = failure;
    return -1;
}

int process_finish(pid_t pid, int64_t deadline_ms, struct error *err)
{
    AUTO(drop_fd) int pidfd = pidfd_open(pid, 0);
    bool late = pidfd >= 0 && !process_await(pidfd, deadline_ms);
    if (late)
        (void)kill(pid, SIGKILL);

    int status;
    if (waitpid(pid, &status, 0) < 0)
        return error_errno(err, errno, "wait for process %d", pid);
    if (late)
        return error_set(err, ERROR_DEADLINE, "it took too long");
    if (WIFSIGNALED(status))
        return error_set(err, ERROR_INTERNAL, "it was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return error_set(err, ERROR_INTERNAL, "it exited with status %d", WEXITSTATUS(status));
    return 0;
}

static const struct passwd *find_user(const char *name, struct error *err)
{
    const struct passwd *user = getpwnam(name);
    if (!user)
        error_record(err, ERROR_PRECONDITION, "this host has no user \"%s\"", name);
    return user;
}

int process_become(const char *user, struct error *err)
{
    const struct passwd *entry = find_user(user, err);
    if (!entry)
        return -1;
    if (chdir("/") < 0 || clearenv() != 0 || setenv("PATH", "/usr/bin:/bin", 1) < 0 ||
        initgroups(user, entry->pw_gid) < 0 || setgid(entry->pw_gid) < 0 ||
        setuid(entry->pw_uid) < 0)
        return error_errno(err, errno, "become the user %s", user);
    return 0;
}

int process_lend_folder(const char *path, const char *user, int fd, struct error *err)
{
    const struct passwd *entry = find_user(user, err);
    if (!entry || file_make_folders(path, 0700, err) < 0 ||
        redirect(fd, path, O_RDONLY | O_DIRECTORY, err) < 0)
        return -1;
    if (fchown(fd, entry->pw_uid, entry->pw_gid) < 0 || fchmod(fd, 0700) < 0)
        return error_errno(err, errno, "give %s to %s", path, user);
    return 0;
}

int process_exec(const char *const *argv, struct error *err)
{
    execvp(argv[0], (char *const *)argv);
    return error_errno(err, errno, "run %s", argv[0]);
}

/* Appends "PID START_TIME BOOT_ID", which no other process ever has. */
static int identify(pid_t pid, struct buffer *out, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer stat = {0};
    if (file_path(path, err, "/proc/%d/stat", pid) < 0 ||
        file_read(path, PROC_FILE_MAX, &stat, err) < 0)
        return -1;

    /* The second field is the program's name, which may hold anything. */
    const char *field = strrchr(stat.data, ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return error_set(err, ERROR_INTERNAL, "%s is too short", path);
    buffer_printf(out, "%d %.*s ", pid, (int)strcspn(field + 1, " "), field + 1);
    return file_read_boot_id(out, err);
}

int process_record(const char *path, struct error *err)
{
    AUTO(buffer_free) struct buffer identity = {0};
    if (identify(getpid(), &identity, err) < 0)
        return -1;
    return file_replace(path, identity.data, identity.size, 0644, false, err);
}

int process_find(const char *path, pid_t *out_pid)
{
    struct error ignored;
    AUTO(buffer_free) struct buffer recorded = {0};
    if (file_read(path, PROC_FILE_MAX, &recorded, &ignored) < 0)
        return -1;

    /* Opened before it is compared, so that the pid cannot change hands in between. */
    pid_t pid = (pid_t)strtol(recorded.data, NULL, 10);
    AUTO(drop_fd) int pidfd = pidfd_open(pid, 0);
    AUTO(buffer_free) struct buffer actual = {0};
    if (pidfd < 0 || identify(pid, &actual, &ignored) < 0 ||
        !text_equal(actual.data, recorded.data) || process_await(pidfd, clock_now_ms()))
        return -1;
    *out_pid = pid;
    return take_fd(&pidfd);
}

bool process_await(int pidfd, int64_t deadline_ms)
{
    struct error ignored;
    return io_wait(pidfd, POLLIN, deadline_ms, &ignored) >= 0;
}
