#include "guest/process/process.h"

#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "guest/agent.h"
#include "guest/process/ports.h"
#include "guest/process/spawn.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/fnv.h"
#include "lib/text/text.h"

/* How much of a command line, and of its variables, is kept for the process list. */
#define SHOWN_ARGUMENTS_MAX 128
#define SHOWN_BYTES_MAX (4 * KIB)

#define TIMEOUT_MAX_MS (INT64_MAX / 2)
#define SHELL_SIGNAL_BASE 128

struct waiter {
    LIST_ENTRY(waiter) link;
    int wake_fd;
    bool woken;
};

int process_wait(struct process *process, struct call *call, struct error *err)
{
    struct waiter waiter = {.wake_fd = call->wake_fd};
    LIST_INSERT_HEAD(&process->waiters, &waiter, link);
    pthread_mutex_unlock(&process->table->mutex);
    int result = call_wait(call, err);
    pthread_mutex_lock(&process->table->mutex);
    LIST_REMOVE(&waiter, link);
    return result;
}

void process_notify(struct process *process)
{
    for (struct waiter *waiter = LIST_FIRST(&process->waiters); waiter;
         waiter = LIST_NEXT(waiter, link)) {
        if (!waiter->woken)
            (void)eventfd_write(waiter->wake_fd, 1);
        waiter->woken = true;
    }
}

bool process_is_listed(const struct process *process)
{
    return !process->starting && !process->unlisted;
}

bool process_is_over(const struct process *process)
{
    return process->awaits_output ? process->settled : process->ended;
}

Berth__V1__Process process_describe(struct process *process)
{
    Berth__V1__Process info = process->info;
    info.pid = (uint32_t)process->pid;
    bool over = process_is_over(process);
    info.state =
        over ? BERTH__V1__PROCESS__STATE__STATE_EXITED : BERTH__V1__PROCESS__STATE__STATE_RUNNING;
    info.exit = over ? &process->exit : NULL;
    return info;
}

void process_kill(struct process *process)
{
    process->killed = true;
    cgroup_kill(&process->table->cgroups, &process->cgroup);
    if (!process->ended && process->pid > 0)
        (void)kill(-process->pid, SIGKILL);

    /* Its output may be held by what no kill reaches, so it is no longer waited for. */
    if (process->ended && !process_is_over(process)) {
        process->output_at_exit = process->output.end;
        process_notify(process);
    }
    process->awaits_output = false;
}

void process_settle(struct process *process)
{
    if (!process->ended || process->starting)
        return;
    if (!cgroup_is_populated(&process->cgroup))
        cgroup_release(&process->table->cgroups, &process->cgroup);
    if (!process->settled && process->ports[STDOUT_FILENO].fd < 0 &&
        process->ports[STDERR_FILENO].fd < 0) {
        process->settled = true;
        process->table->settled_count++;
        if (process->awaits_output) {
            process->output_at_exit = process->output.end;
            process_notify(process);
        }
    }
}

void process_end(struct process *process, int status)
{
    Berth__V1__Exit *exit = &process->exit;
    exit->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    exit->code = exit->signal ? SHELL_SIGNAL_BASE + exit->signal : WEXITSTATUS(status);
    exit->timed_out = exit->timed_out && exit->signal == SIGKILL;
    /* By the code, so that it holds too for a shell whose last command was the victim. */
    exit->out_of_memory = exit->code == SHELL_SIGNAL_BASE + SIGKILL && !process->killed &&
                          oom_counter_read(&process->table->oom) > process->earlier_oom_kills;
    process->ended = true;
    process->timeout_at_ms = CLOCK_NEVER;
    ports_finish(process);
    process->output_at_exit = process->output.end;
    process_settle(process);
    process_notify(process);
}

/* It only tells a retry from a key that was reused by mistake. */
static uint64_t hash_argv(char *const *argv)
{
    uint64_t hash = FNV_START;
    for (; *argv; argv++)
        hash = fnv_add(hash, *argv, strlen(*argv) + 1);
    return hash;
}

static void record_variables(struct process *process, const Berth__V1__Command *command)
{
    Berth__V1__Process *info = &process->info;
    size_t count = MIN(command->n_env, SHOWN_ARGUMENTS_MAX);
    info->env = count ? arena_alloc(&process->arena, count, sizeof(*info->env)) : NULL;
    size_t room = SHOWN_BYTES_MAX;
    for (size_t i = 0; info->env && i < count; i++) {
        const char *name = command->env[i]->key;
        const char *value = command->env[i]->value;
        size_t size = strlen(name) + 1 + strlen(value);
        if (size > room)
            continue;
        info->env[info->n_env++] = call_bytes(arena_printf(&process->arena, "%s=%s", name, value));
        room -= size;
    }
}

static void record_launch(struct process *process, const struct launch *launch)
{
    struct arena *arena = &process->arena;
    Berth__V1__Process *info = &process->info;
    size_t count = 0;
    while (launch->argv[count] && count < SHOWN_ARGUMENTS_MAX)
        count++;
    info->argv = arena_alloc(arena, count, sizeof(*info->argv));
    for (size_t room = SHOWN_BYTES_MAX; info->argv && info->n_argv < count && room > 0;) {
        const char *argument = launch->argv[info->n_argv];
        size_t size = strnlen(argument, room);
        info->argv[info->n_argv++] = (ProtobufCBinaryData){size, arena_copy(arena, argument, size)};
        room -= size;
    }

    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    info->started_at = arena_strdup(arena, now);
    info->user = arena_strdup(arena, launch->account.name);
    if (info->user)
        text_make_utf8(info->user);
    info->terminal = launch->command->terminal != NULL;
    info->label = arena_strdup(arena, launch->command->label);
    size_t cwd_size = strnlen(launch->cwd, SHOWN_BYTES_MAX);
    info->cwd = (ProtobufCBinaryData){cwd_size, arena_copy(arena, launch->cwd, cwd_size)};
    record_variables(process, launch->command);
    process->key = arena_strdup(arena, launch->command->idempotency_key);
    if (*launch->command->idempotency_key)
        process->argv_hash = hash_argv(launch->argv);
}

/* Adds a held process that is yet to be spawned, and takes the agent's ends of `streams`. */
static struct process *add_process(struct process_table *table, const struct launch *launch,
                                   struct streams *streams)
{
    struct process *process = malloc(sizeof(*process));
    if (!process)
        return NULL;
    *process = (struct process){
        .table = table,
        .holds = 1,
        .info = BERTH__V1__PROCESS__INIT,
        .starting = true,
        .awaits_output = launch->command->await_output,
        .exit = BERTH__V1__EXIT__INIT,
        .timeout_at_ms = CLOCK_NEVER,
        .earlier_oom_kills = oom_counter_read(&table->oom),
        .output.store = &table->store,
    };
    record_launch(process, launch);
    if (process->arena.failed) {
        arena_free(&process->arena);
        free(process);
        return NULL;
    }
    for (int i = 0; i < 3; i++)
        process->ports[i] = (struct port){.process = process, .fd = take_fd(&streams->agent[i])};
    process->cgroup = cgroup_take(&table->cgroups);
    TAILQ_INSERT_TAIL(&table->processes, process, link);
    table->count++;
    return process;
}

static void unlist(struct process *process)
{
    if (!process->unlisted)
        process->table->unlisted_count++;
    process->unlisted = true;
}

static int open_input(struct process *process, const Berth__V1__Command *command, struct error *err)
{
    if (process->ports[STDIN_FILENO].fd < 0)
        return 0;
    return ports_feed(process, command->stdin, !command->open_stdin && !command->terminal, err);
}

/* Gives up the mutex while the program loads, since that waits for the disk. No other thread
 * touches the cgroup of a process that is starting. */
static int run(struct process *process, const struct launch *launch, struct streams *streams,
               struct error *err)
{
    struct process_table *table = process->table;
    pthread_mutex_unlock(&table->mutex);
    int result = spawn(launch, streams, &process->cgroup, &process->pid, err);
    streams_close(streams);
    pthread_mutex_lock(&table->mutex);

    process->starting = false;
    if (result == 0)
        result = open_input(process, launch->command, err);
    if (result < 0) {
        unlist(process);
        process_kill(process);
        if (process->pid == 0)
            process_end(process, 0);
    } else if (launch->command->timeout_ms > 0 && !process->ended) {
        uint64_t timeout_ms = MIN(launch->command->timeout_ms, TIMEOUT_MAX_MS);
        process->timeout_at_ms = clock_now_ms() + (int64_t)timeout_ms;
        process_table_wake_at(table, process->timeout_at_ms);
    }
    ports_update(process);
    process_settle(process);
    process_notify(process);
    return result;
}

static struct process *find_by_key(struct process_table *table, const char *key)
{
    struct process *process = *key ? TAILQ_FIRST(&table->processes) : NULL;
    while (process && (process->unlisted || !text_equal(process->key, key)))
        process = TAILQ_NEXT(process, link);
    return process;
}

/* Returns 1 with the earlier command of this key held, or 0 if there is none. */
static int rejoin(struct call *call, const struct launch *launch, struct process **out,
                  struct error *err)
{
    struct process *earlier;
    const char *key = launch->command->idempotency_key;
    while ((earlier = find_by_key(call->agent->processes, key)) && earlier->starting) {
        earlier->holds++;
        int result = process_wait(earlier, call, err);
        earlier->holds--;
        if (result < 0)
            return -1;
    }
    if (!earlier)
        return 0;
    if (earlier->argv_hash != hash_argv(launch->argv))
        return error_set(err, ERROR_PRECONDITION,
                         "the idempotency key was used for another command");
    earlier->holds++;
    *out = earlier;
    return 1;
}

int process_start(struct call *call, const struct launch *launch, bool unlisted,
                  struct output_reader *reader, struct process **out, struct error *err)
{
    struct process_table *table = call->agent->processes;
    AUTO(streams_close) struct streams streams = STREAMS_CLOSED;
    if (streams_open(&streams, launch, err) < 0)
        return -1;

    LOCKED(&table->mutex);
    struct process *process;
    int rejoined = rejoin(call, launch, &process, err);
    if (rejoined < 0)
        return -1;
    if (!rejoined) {
        if (table->count - table->settled_count >= PROCESS_RUNNING_MAX)
            return error_set(err, ERROR_EXHAUSTED, "the sandbox already runs %d commands",
                             PROCESS_RUNNING_MAX);
        process = add_process(table, launch, &streams);
        if (!process)
            return error_no_memory(err);
        if (unlisted)
            unlist(process);
    }
    if (reader)
        output_attach(reader, &process->output, 0, clock_now_ms());
    if (!rejoined && run(process, launch, &streams, err) < 0) {
        if (reader)
            output_detach(reader);
        process->holds--;
        return -1;
    }
    *out = process;
    return 0;
}

/* From the newest, in case a pid has come round. */
int process_find(struct process_table *table, uint32_t pid, struct process **out, struct error *err)
{
    LOCKED(&table->mutex);
    for (struct process *process = TAILQ_LAST(&table->processes, process_list); process;
         process = TAILQ_PREV(process, process_list, link)) {
        if (process_is_listed(process) && (uint32_t)process->pid == pid) {
            process->holds++;
            *out = process;
            return 0;
        }
    }
    return error_set(err, ERROR_NOT_FOUND, "the sandbox has no command with the pid %u", pid);
}

void process_drop(struct process **process)
{
    struct process *dropped = TAKE(*process);
    if (!dropped)
        return;
    LOCKED(&dropped->table->mutex);
    dropped->holds--;
    if (dropped->unlisted)
        process_table_wake_at(dropped->table, clock_now_ms());
}
