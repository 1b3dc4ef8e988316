/* berth-supervisor, which `berth up` starts: keeps each unit running and each log bounded. On
 * SIGTERM it stops them all. If it is killed they run on, and the next one adopts them. */

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cli/host/logfile.h"
#include "cli/host/unit.h"
#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"

#define BACKOFF_FIRST_MS 100
#define BACKOFF_MOST_MS 5000
/* A unit that has run this long has started properly, and its failures are forgotten. */
#define STEADY_MS 10000
#define TICK_MS 2000

struct slot {
    const struct unit *unit;
    pid_t pid;      /* 0 while it is not running */
    int adopted_fd; /* a pidfd for one that is not our child, or -1 */
    int failures;
    int64_t start_ms; /* when it started, or will */
};

static void set_failures(struct slot *slot, int count)
{
    if (count != slot->failures)
        unit_set_failures(slot->unit, count);
    slot->failures = count;
}

static void schedule_restart(struct slot *slot, bool failed)
{
    set_failures(slot, failed ? slot->failures + 1 : 0);
    int64_t delay = BACKOFF_FIRST_MS;
    for (int i = 1; i < slot->failures && delay < BACKOFF_MOST_MS; i++)
        delay *= 2;
    slot->start_ms = clock_now_ms() + (delay < BACKOFF_MOST_MS ? delay : BACKOFF_MOST_MS);
    slot->pid = 0;
    drop_fd(&slot->adopted_fd);
}

static void start_or_adopt(struct slot *slot)
{
    slot->start_ms = clock_now_ms();
    slot->adopted_fd = unit_find(slot->unit, &slot->pid);
    if (slot->adopted_fd >= 0) {
        log_info("adopted %s (pid %d)", slot->unit->name, slot->pid);
        return;
    }
    struct error err;
    slot->pid = unit_start(slot->unit, &err);
    if (slot->pid > 0) {
        log_info("started %s (pid %d)", slot->unit->name, slot->pid);
        return;
    }
    log_error("cannot start %s: %s", slot->unit->name, err.message);
    schedule_restart(slot, true);
}

static void note_exit(struct slot *slot, int status)
{
    if (WIFSIGNALED(status))
        log_warn("%s was killed by signal %d", slot->unit->name, WTERMSIG(status));
    else
        log_warn("%s exited with status %d", slot->unit->name, WEXITSTATUS(status));
    /* These come from outside, and say nothing about whether it can start. */
    bool was_stopped = status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    schedule_restart(slot, !was_stopped);
}

/* Also reaps the units' orphans, such as a dead PostgreSQL's backends. */
static void reap(struct slot *slots, size_t count)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (size_t i = 0; i < count; i++) {
            if (slots[i].pid == pid)
                note_exit(&slots[i], status);
        }
    }
}

static void trim_log(const struct unit *unit)
{
    char path[PATH_MAX];
    unit_log_path(unit, path);
    struct error err;
    if (logfile_trim(path, &err) < 0)
        log_warn("%s", err.message);
}

/* Does what is due, and returns when to look again. */
static int64_t tend(struct slot *slots, size_t count)
{
    int64_t next = clock_now_ms() + TICK_MS;
    trim_log(&supervisor_unit);
    for (struct slot *slot = slots; slot < slots + count; slot++) {
        trim_log(slot->unit);
        if (!slot->pid && slot->start_ms <= clock_now_ms())
            start_or_adopt(slot);
        if (slot->pid && clock_now_ms() - slot->start_ms >= STEADY_MS)
            set_failures(slot, 0);
        if (!slot->pid && slot->start_ms < next)
            next = slot->start_ms;
    }
    return next;
}

/* Waits for something to happen. Returns false once it is time to stop. */
static bool await_events(struct slot *slots, size_t count, int signals, int64_t deadline_ms)
{
    struct pollfd watched[UNIT_COUNT + 1];
    for (size_t i = 0; i <= count; i++)
        watched[i] = (struct pollfd){i < count ? slots[i].adopted_fd : signals, POLLIN, 0};
    (void)poll(watched, count + 1, clock_poll_timeout(deadline_ms));

    struct signalfd_siginfo received;
    while (read(signals, &received, sizeof(received)) == sizeof(received)) {
        if (received.ssi_signo != SIGCHLD)
            return false;
    }
    reap(slots, count);
    for (size_t i = 0; i < count; i++) {
        if (watched[i].revents) {
            log_warn("%s ended", slots[i].unit->name);
            schedule_restart(&slots[i], false);
        }
    }
    return true;
}

static int open_signals(struct error *err)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigprocmask(SIG_BLOCK, &set, NULL) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_errno(err, errno, "take charge of children");
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return fd < 0 ? error_errno(err, errno, "watch signals") : fd;
}

static int supervise(struct error *err)
{
    char path[PATH_MAX];
    if (units_load(err) < 0 || units_make_folders(err) < 0 ||
        file_path(path, err, "%s/supervisor/supervisor.lock", config_home()) < 0)
        return -1;
    AUTO(drop_fd) int lock = file_lock(path, false, err);
    AUTO(drop_fd) int signals = lock < 0 ? -1 : open_signals(err);
    if (signals < 0)
        return -1;

    struct slot slots[UNIT_COUNT];
    size_t count = 0;
    for (size_t i = UNIT_COUNT; i-- > 0;) {
        if (unit_is_wanted(&units[i]))
            slots[count++] = (struct slot){.unit = &units[i], .adopted_fd = -1};
    }
    while (await_events(slots, count, signals, tend(slots, count)))
        continue;

    log_info("stopping");
    int result = units_stop(err);
    reap(slots, 0);
    return result;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        fprintf(stderr, "berth-supervisor takes no arguments; `berth up` starts it\n");
        return 2;
    }
    struct error err;
    if (log_init("supervisor", "info", &err) == 0 && supervise(&err) == 0)
        return 0;
    log_error("%s", err.message);
    return 1;
}
