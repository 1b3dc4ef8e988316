#include "guest/process/service.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "guest/agent.h"
#include "guest/metrics/metrics.h"
#include "guest/process/follow.h"
#include "guest/process/ports.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

#define KILL_WAIT_MS 60000

static int prepare(struct call *call, const Berth__V1__Command *command, struct launch *launch,
                   struct error *err)
{
    struct defaults defaults;
    if (identity_defaults(call->agent->identity, &call->arena, &defaults, err) < 0)
        return -1;
    return launch_prepare(call, command, &defaults, launch, err);
}

static int start_detached(struct call *call, const struct launch *launch, struct error *err)
{
    AUTO(process_drop) struct process *process = NULL;
    if (process_start(call, launch, false, NULL, &process, err) < 0)
        return -1;
    Berth__V1__CommandResult result = BERTH__V1__COMMAND_RESULT__INIT;
    result.pid = (uint32_t)process->pid;
    result.state = BERTH__V1__PROCESS__STATE__STATE_RUNNING;
    return call_reply(call, &result.base, err);
}

static int run(struct call *call, const Berth__V1__Command *command, struct error *err)
{
    struct launch launch;
    if (prepare(call, command, &launch, err) < 0)
        return -1;
    if (command->detach)
        return start_detached(call, &launch, err);
    AUTO(follower_close) struct follower follower = {.call = call};
    if (follower_start(&follower, &launch, false, err) < 0)
        return -1;
    return follower_send_result(&follower, err);
}

static int start_and_follow(struct call *call, const struct launch *launch, bool unlisted,
                            struct error *err)
{
    AUTO(follower_close) struct follower follower = {.call = call};
    if (follower_start(&follower, launch, unlisted, err) < 0)
        return -1;
    return follower_send_events(&follower, err);
}

static int start(struct call *call, const Berth__V1__Command *command, struct error *err)
{
    struct launch launch;
    if (prepare(call, command, &launch, err) < 0)
        return -1;
    return start_and_follow(call, &launch, false, err);
}

int process_run_unlisted(struct call *call, const char *script, bool follow, struct error *err)
{
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    command.shell = call_bytes(script);
    command.user = "0";
    command.cwd = call_bytes("/");
    struct launch launch;
    if (prepare(call, &command, &launch, err) < 0)
        return -1;
    if (follow)
        return start_and_follow(call, &launch, true, err);
    AUTO(process_drop) struct process *process = NULL;
    return process_start(call, &launch, true, NULL, &process, err);
}

static int attach(struct call *call, const Berth__V1__AttachRequest *request, struct error *err)
{
    AUTO(follower_close) struct follower follower = {.call = call};
    if (follower_attach(&follower, request, err) < 0)
        return -1;
    return follower_send_events(&follower, err);
}

/* Sending may wait, so it is done without the mutex. */
static int reply_with(struct call *call, struct process *process, struct error *err)
{
    Berth__V1__Process info;
    {
        LOCKED(&process->table->mutex);
        info = process_describe(process);
    }
    return call_reply(call, &info.base, err);
}

static int get_process(struct call *call, const Berth__V1__ProcessRef *request, struct error *err)
{
    AUTO(process_drop) struct process *process = NULL;
    if (process_find(call->agent->processes, request->pid, &process, err) < 0)
        return -1;
    return reply_with(call, process, err);
}

static int by_pid(const void *a, const void *b)
{
    return (*(struct process *const *)a)->pid - (*(struct process *const *)b)->pid;
}

/* Copies what it lists into the call's arena, as the supervisor may forget any of it. */
static int fill_page(struct call *call, uint64_t after_pid, size_t page_size,
                     Berth__V1__ListProcessesResponse *page, struct error *err)
{
    struct process_table *table = call->agent->processes;
    struct arena *arena = &call->arena;
    LOCKED(&table->mutex);
    struct process **found = arena_alloc(arena, table->count, sizeof(struct process *));
    page->processes = arena_alloc(arena, page_size, sizeof(Berth__V1__Process *));
    if (!found || !page->processes)
        return error_no_memory(err);
    size_t count = 0;
    for (struct process *process = TAILQ_FIRST(&table->processes); process;
         process = TAILQ_NEXT(process, link)) {
        if (process_is_listed(process) && (uint64_t)process->pid > after_pid)
            found[count++] = process;
    }
    qsort(found, count, sizeof(struct process *), by_pid);

    size_t listed = 0;
    for (size_t bytes = 0; listed < count && listed < page_size && bytes < CALL_PAGE_BYTES;) {
        Berth__V1__Process info = process_describe(found[listed]);
        ProtobufCBinaryData packed = arena_pack(arena, &info.base);
        page->processes[listed++] =
            arena_unpack(arena, info.base.descriptor, packed.data, packed.len);
        /* Each argument costs the host more to decode than its bytes. */
        bytes += packed.len + 32 * (info.n_argv + info.n_env);
    }
    page->n_processes = listed;
    if (listed < count)
        page->next_page_token = arena_printf(arena, "%d", found[listed - 1]->pid);
    return arena->failed ? error_no_memory(err) : 0;
}

static int list_processes(struct call *call, const Berth__V1__ListProcessesRequest *request,
                          struct error *err)
{
    uint64_t after_pid = 0;
    if (*request->page_token && quantity_parse_count(request->page_token, &after_pid, err) < 0)
        return error_set(err, ERROR_INVALID, "page_token is not from this list");
    int page_size = call_page_size(request->page_size, err);
    Berth__V1__ListProcessesResponse page = BERTH__V1__LIST_PROCESSES_RESPONSE__INIT;
    if (page_size < 0 || fill_page(call, after_pid, (size_t)page_size, &page, err) < 0)
        return -1;
    return call_reply(call, &page.base, err);
}

static int parse_signal(const char *text, struct error *err)
{
    uint64_t number;
    if (quantity_parse_count(text, &number, err) == 0 && number > 0 && number < NSIG)
        return (int)number;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int candidate = 1; candidate < NSIG; candidate++) {
        const char *known = sigabbrev_np(candidate);
        if (known && strcasecmp(known, name) == 0)
            return candidate;
    }
    return error_set(err, ERROR_INVALID, "\"%s\" is not a signal", text);
}

/* The group of an ended command may live on in its children. Without any, the number is free to
 * name another group. */
static void deliver(struct process *process, int number)
{
    LOCKED(&process->table->mutex);
    if (number == SIGKILL)
        process_kill(process);
    else if (!process->ended || cgroup_is_populated(&process->cgroup))
        (void)kill(-process->pid, number);
}

static int signal_process(struct call *call, const Berth__V1__SignalRequest *request,
                          struct error *err)
{
    AUTO(process_drop) struct process *process = NULL;
    int number = parse_signal(request->signal, err);
    if (number < 0 || process_find(call->agent->processes, request->pid, &process, err) < 0)
        return -1;
    deliver(process, number);
    return reply_with(call, process, err);
}

static int kill_process(struct call *call, const Berth__V1__ProcessRef *request, struct error *err)
{
    struct process_table *table = call->agent->processes;
    AUTO(process_drop) struct process *process = NULL;
    if (process_find(table, request->pid, &process, err) < 0)
        return -1;
    AUTO(drop_fd) int watch_fd = -1;
    {
        LOCKED(&table->mutex);
        watch_fd = cgroup_watch(&table->cgroups, &process->cgroup);
        process_kill(process);
        while (!process->ended) {
            if (process_wait(process, call, err) < 0)
                return -1;
        }
    }
    if (cgroup_await_empty(watch_fd, clock_now_ms() + KILL_WAIT_MS, err) < 0)
        return -1;
    {
        LOCKED(&table->mutex);
        process_settle(process);
    }
    return reply_with(call, process, err);
}

static int await_input_taken(struct call *call, struct process *process, struct error *err)
{
    while (process->input.size > 0) {
        if (process_wait(process, call, err) < 0)
            return -1;
    }
    return 0;
}

/* Cuts from `data` what an earlier try of the same call has delivered. */
static int skip_repeated(const struct process *process, uint64_t offset, ProtobufCBinaryData *data,
                         struct error *err)
{
    if (offset > process->input_total)
        return error_set(err, ERROR_INVALID,
                         "the offset %" PRIu64 " is past the %" PRIu64 " bytes of input so far",
                         offset, process->input_total);
    size_t repeated = MIN(process->input_total - offset, data->len);
    if (repeated > 0)
        *data = (ProtobufCBinaryData){.len = data->len - repeated, .data = data->data + repeated};
    return 0;
}

static int feed(struct call *call, struct process *process,
                const Berth__V1__WriteStdinRequest *request, struct error *err)
{
    LOCKED(&process->table->mutex);
    ProtobufCBinaryData data = request->data;
    if (await_input_taken(call, process, err) < 0 ||
        (request->offset_choice_case && skip_repeated(process, request->offset, &data, err) < 0))
        return -1;
    bool open = process->ports[STDIN_FILENO].fd >= 0;
    if (open && (ports_feed(process, data, request->close, err) < 0 ||
                 await_input_taken(call, process, err) < 0))
        return -1;
    if (data.len > 0 && (!open || process->input_lost))
        return error_set(err, ERROR_PRECONDITION, "%s",
                         process->ended ? "the command has ended"
                                        : "the command's standard input is closed");
    return 0;
}

static int write_stdin(struct call *call, const Berth__V1__WriteStdinRequest *request,
                       struct error *err)
{
    AUTO(process_drop) struct process *process = NULL;
    if (process_find(call->agent->processes, request->pid, &process, err) < 0 ||
        feed(call, process, request, err) < 0)
        return -1;
    return call_reply_empty(call, err);
}

static int set_size(struct process *process, const struct winsize *size, struct error *err)
{
    LOCKED(&process->table->mutex);
    if (!process->info.terminal)
        return error_set(err, ERROR_PRECONDITION, "the command has no terminal");
    if (process->ports[STDIN_FILENO].fd < 0)
        return error_set(err, ERROR_PRECONDITION, "the command's terminal is closed");
    if (ioctl(process->ports[STDIN_FILENO].fd, TIOCSWINSZ, size) < 0)
        return error_errno(err, errno, "resize the terminal");
    return 0;
}

static int resize(struct call *call, const Berth__V1__ResizeRequest *request, struct error *err)
{
    struct winsize size;
    AUTO(process_drop) struct process *process = NULL;
    if (launch_terminal_size(request->rows, request->columns, &size, err) < 0 ||
        process_find(call->agent->processes, request->pid, &process, err) < 0 ||
        set_size(process, &size, err) < 0)
        return -1;
    return call_reply_empty(call, err);
}

static const struct method methods[] = {
    METHOD("Run", run),
    METHOD("Start", start),
    METHOD("Attach", attach),
    METHOD("GetProcess", get_process),
    METHOD("ListProcesses", list_processes),
    METHOD("Signal", signal_process),
    METHOD("Kill", kill_process),
    METHOD("WriteStdin", write_stdin),
    METHOD("Resize", resize),
    METHOD("GetMetrics", metrics_get),
    {0},
};

const struct service process_service = {&berth__v1__process_service__descriptor, methods};
