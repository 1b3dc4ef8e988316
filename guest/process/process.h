#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "berth/v1/process.pb-c.h"
#include "guest/process/cgroup.h"
#include "guest/process/launch.h"
#include "guest/process/oom.h"
#include "guest/process/output.h"
#include "guest/process/table.h"
#include "lib/text/buffer.h"

/* The inside of the process table, for this folder alone. The table's mutex guards all of it. */

/* How many commands may run at once, and how many ended ones are remembered. */
#define PROCESS_RUNNING_MAX 1024
#define PROCESS_REMEMBERED_MAX 1024

/* The agent's end of one of a command's standard streams. */
struct port {
    struct process *process;
    int fd; /* -1 once closed */
    bool watched;
};

struct process {
    struct process_table *table;
    TAILQ_ENTRY(process) link;
    unsigned holds; /* by calls; it is not forgotten while there are any */
    LIST_HEAD(, waiter) waiters;

    struct arena arena;
    Berth__V1__Process info; /* but for its pid, state and exit: see process_describe() */
    const char *key;
    uint64_t argv_hash;

    pid_t pid;
    bool starting; /* spawn() has not returned */
    bool unlisted; /* no call can find it, and it is forgotten once it has ended */
    bool ended;
    bool settled;       /* it has ended, and no descendant has its output open */
    bool awaits_output; /* it is not over until it has settled */
    bool killed;        /* by the agent */
    Berth__V1__Exit exit;
    struct cgroup cgroup;
    int64_t timeout_at_ms;
    uint64_t earlier_oom_kills;

    struct port ports[3];
    struct buffer input; /* from `input_taken` on, waiting for room in the pipe */
    size_t input_taken;
    uint64_t input_total; /* all that was ever queued */
    bool input_ends;      /* close after `input` */
    bool input_mid_line;
    bool input_lost; /* the command closed its end before taking all of it */

    struct output_log output;
    uint64_t output_at_exit;
    uint64_t output_at_rewind; /* its length when the present generation began */
    int64_t held_until_ms;
};

struct process_table {
    pthread_mutex_t mutex;
    TAILQ_HEAD(process_list, process) processes; /* oldest first */
    size_t count;
    size_t settled_count;
    size_t unlisted_count;
    uint64_t generation;
    uint64_t previous_generation;
    struct output_store store;
    struct cgroup_tree cgroups;
    struct oom_counter oom;

    int epoll_fd;
    int signal_fd;
    int timer_fd;
    int64_t timer_at_ms;
};

/* Each of these takes the mutex. */

/* Starts a command, or finds the one that has its idempotency key. Either way `*out` is held. If
 * `reader` is not NULL, it is attached before there is any output. */
int process_start(struct call *call, const struct launch *launch, bool unlisted,
                  struct output_reader *reader, struct process **out, struct error *err);

/* Holds a command, or fails with ERROR_NOT_FOUND. */
int process_find(struct process_table *table, uint32_t pid, struct process **out,
                 struct error *err);

/* Lets go of one, and clears `*process`, which may be NULL. Suits AUTO. */
void process_drop(struct process **process);

/* The rest are called with the mutex held. */

bool process_is_listed(const struct process *process);

/* True once callers are told that it has ended. */
bool process_is_over(const struct process *process);

/* Valid while the process is held, or the mutex is. */
Berth__V1__Process process_describe(struct process *process);

/* Gives up the mutex until something about the process changes. Fails if the host leaves. */
int process_wait(struct process *process, struct call *call, struct error *err);
void process_notify(struct process *process);

/* Sends SIGKILL to the command and all that it started. */
void process_kill(struct process *process);

/* Records the end of the command's first process, given its status from waitpid(). */
void process_end(struct process *process, int status);

/* Frees what an ended command no longer needs. Call it when one of its ports has closed. */
void process_settle(struct process *process);

/* Has the supervisor look at the table no later than this. */
void process_table_wake_at(struct process_table *table, int64_t deadline_ms);
