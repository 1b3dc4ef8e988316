#include "guest/process/table.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/sysinfo.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "guest/process/ports.h"
#include "guest/process/process.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

#define OUTPUT_BUDGET_MAX (64 * MIB)
/* In a small guest, output gets one part in this many of the memory. */
#define OUTPUT_MEMORY_SHARE 6
#define EVENTS_AT_ONCE 16

/* The event's data is the address of the descriptor, which tells it from a port's. */
static int watch_own(struct process_table *table, int *fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = fd};
    return epoll_ctl(table->epoll_fd, EPOLL_CTL_ADD, *fd, &event);
}

int process_table_new(struct process_table **out, struct error *err)
{
    struct sysinfo system;
    if (sysinfo(&system) < 0)
        return error_errno(err, errno, "measure memory");
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);

    AUTO(drop_memory) struct process_table *table = malloc(sizeof(*table));
    if (!table)
        return error_no_memory(err);
    *table = (struct process_table){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .store.budget =
            MIN(OUTPUT_BUDGET_MAX, system.totalram * system.mem_unit / OUTPUT_MEMORY_SHARE),
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .signal_fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC),
        .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
        .timer_at_ms = CLOCK_NEVER,
    };
    if (watch_own(table, &table->signal_fd) < 0 || watch_own(table, &table->timer_fd) < 0)
        return error_errno(err, errno, "watch for children");
    TAILQ_INIT(&table->processes);
    cgroup_tree_open(&table->cgroups);
    oom_counter_open(&table->oom);
    *out = TAKE(table);
    return 0;
}

void process_table_set_generation(struct process_table *table, uint64_t generation)
{
    LOCKED(&table->mutex);
    if (generation == table->generation)
        return;
    table->previous_generation = table->generation;
    table->generation = generation;
    for (struct process *process = TAILQ_FIRST(&table->processes); process;
         process = TAILQ_NEXT(process, link))
        process->output_at_rewind = process->output.end;
}

void process_table_wake_at(struct process_table *table, int64_t deadline_ms)
{
    if (deadline_ms >= table->timer_at_ms)
        return;
    table->timer_at_ms = deadline_ms;
    struct itimerspec when = {.it_value = {deadline_ms / 1000, deadline_ms % 1000 * 1000000}};
    (void)timerfd_settime(table->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void forget(struct process *process)
{
    struct process_table *table = process->table;
    TAILQ_REMOVE(&table->processes, process, link);
    table->count--;
    table->settled_count--;
    table->unlisted_count -= process->unlisted;
    cgroup_release(&table->cgroups, &process->cgroup);
    output_clear(&process->output);
    arena_free(&process->arena);
    free(process);
}

/* Frees the commands that need not be remembered, the oldest first. Only the supervisor does this,
 * since it alone knows that no event still points at them. */
static void prune(struct process_table *table)
{
    struct process *next = TAILQ_FIRST(&table->processes);
    while (next && (table->unlisted_count > 0 || table->settled_count > PROCESS_REMEMBERED_MAX)) {
        struct process *process = next;
        next = TAILQ_NEXT(process, link);
        if (!process->settled || process->holds > 0)
            continue;
        /* One whose daemon lives on is kept for Kill, while there is room. */
        bool lingers = table->settled_count <= 2 * PROCESS_REMEMBERED_MAX &&
                       cgroup_is_populated(&process->cgroup);
        if (process->unlisted || (table->settled_count > PROCESS_REMEMBERED_MAX && !lingers))
            forget(process);
    }
}

static void reap(struct process_table *table)
{
    struct signalfd_siginfo notice;
    (void)!read(table->signal_fd, &notice, sizeof(notice));
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct process *process = TAILQ_LAST(&table->processes, process_list);
        while (process && (process->ended || process->pid != pid))
            process = TAILQ_PREV(process, process_list, link);
        if (process)
            process_end(process, status);
    }
}

static void check_deadlines(struct process_table *table)
{
    uint64_t expirations;
    (void)!read(table->timer_fd, &expirations, sizeof(expirations));
    table->timer_at_ms = CLOCK_NEVER;
    int64_t now_ms = clock_now_ms();
    for (struct process *process = TAILQ_FIRST(&table->processes); process;
         process = TAILQ_NEXT(process, link)) {
        if (process->timeout_at_ms <= now_ms) {
            process->timeout_at_ms = CLOCK_NEVER;
            process->exit.timed_out = true;
            process_kill(process);
        }
        process_table_wake_at(table, process->timeout_at_ms);
        if (process->held_until_ms)
            ports_update(process);
    }
}

int process_table_supervise(struct process_table *table, struct error *err)
{
    for (;;) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(table->epoll_fd, events, EVENTS_AT_ONCE, -1);
        if (count < 0 && errno != EINTR)
            return error_errno(err, errno, "wait for commands");

        LOCKED(&table->mutex);
        for (int i = 0; i < count; i++) {
            void *source = events[i].data.ptr;
            if (source == &table->signal_fd)
                reap(table);
            else if (source == &table->timer_fd)
                check_deadlines(table);
            else
                ports_serve(source);
        }
        prune(table);
    }
}
