/* What can be done to one sandbox. */

#include <string.h>

#include "berth/v1/process.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "services/api/e2b/notes.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/view.h"
#include "services/api/sandbox/sandbox.h"

#define PROCESSES (&berth__v1__process_service__descriptor)
#define NS_PER_SECOND 1000000000LL
#define TIMEOUT_MAX (3650 * 86400LL)
/* Its time may run out between any two steps of a connect, which then starts over. */
#define CONNECT_TRIES 3

static json_t *reference(const struct e2b_call *call)
{
    return json_pack("{ss}", "sandbox_id", call->parts[0]);
}

static int set_lifetime(struct e2b_call *call, const char *id, struct error *err)
{
    return e2b_update(call, id, json_pack("{sI}", "lifetime_seconds", e2b_lifetime(call)), err);
}

/* Before a call that would otherwise be half done when the native bound refuses it. */
static int check_timeout(const struct e2b_call *call, struct error *err)
{
    if (e2b_lifetime(call) > TIMEOUT_MAX)
        return error_set(err, ERROR_INVALID, "timeout is at most 3,650 days");
    return 0;
}

static int get(struct e2b_call *call, struct error *err)
{
    Berth__V1__Sandbox *sandbox;
    if (e2b_find_sandbox(call, &sandbox, err) < 0)
        return -1;
    call->reply = e2b_view_detail(call, sandbox, err);
    return call->reply ? 0 : -1;
}

static int kill_sandbox(struct e2b_call *call, struct error *err)
{
    return e2b_ask(call, SANDBOXES, "DeleteSandbox", reference(call), NULL, err);
}

static int set_timeout(struct e2b_call *call, struct error *err)
{
    Berth__V1__Sandbox *sandbox;
    if (e2b_find_sandbox(call, &sandbox, err) < 0)
        return -1;
    if (!e2b_is_paused(sandbox)) {
        if (set_lifetime(call, sandbox->id, err) == 0)
            return 0;
        if (err->kind != ERROR_CONFLICT && err->kind != ERROR_PRECONDITION)
            return -1;
    }
    return error_set(err, ERROR_NOT_FOUND, "sandbox %s is not running", sandbox->id);
}

static int set_retention(struct e2b_call *call, struct error *err)
{
    if (e2b_check_retention(call->body, err) < 0)
        return -1;
    json_int_t seconds = e2b_count(call->body, "pausedRetentionSeconds", 0);
    return e2b_update(call, call->parts[0], json_pack("{sI}", "retention_seconds", seconds), err);
}

/* Memory is stored either way. One that is to boot is not woken by traffic, which would restore it.
 */
static int note_pause(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, struct error *err)
{
    bool memory = e2b_flag(call->body, "memory", true);
    json_auto_t *notes = notes_parse(sandbox->annotation);
    if (memory == e2b_keeps_memory(sandbox, notes))
        return 0;
    json_t *pause = json_pack("{ss sI sb sb}", "pausedSandbox", sandbox->id, "pausedEpoch",
                              (json_int_t)sandbox->epoch, "pausedMemory", memory, "autoResume",
                              !sandbox->manual_wake);
    if (json_object_update_new(notes, pause) < 0)
        return error_no_memory(err);
    return e2b_update(call, sandbox->id,
                      json_pack("{ss sb}", "annotation", notes_format(notes, call->arena),
                                "manual_wake", sandbox->manual_wake || !memory),
                      err);
}

static int pause_sandbox(struct e2b_call *call, struct error *err)
{
    Berth__V1__Sandbox *sandbox;
    if (e2b_find_sandbox(call, &sandbox, err) < 0)
        return -1;
    if (e2b_is_paused(sandbox))
        return error_set(err, ERROR_PRECONDITION, "sandbox %s is already paused", sandbox->id);
    if (e2b_flag(call->body, "requireHealthyGuest", false) &&
        e2b_ask(call, PROCESSES, "ListProcesses", reference(call), NULL, err) < 0) {
        if (error_retry_seconds(err) > 0)
            return -1; /* the caller is over its rate, and the guest was not asked */
        return error_set(err, ERROR_UNAVAILABLE, "the guest does not answer: %s", err->message);
    }
    if (e2b_ask(call, SANDBOXES, "SuspendSandbox", reference(call), &sandbox, err) == 0)
        return note_pause(call, sandbox, err);
    /* The SDK takes 409 to mean that all is well. */
    if (err->kind == ERROR_PRECONDITION || err->kind == ERROR_CONFLICT)
        err->kind = ERROR_INTERNAL;
    return -1;
}

static int resume(struct e2b_call *call, Berth__V1__Sandbox *sandbox, struct error *err)
{
    json_auto_t *notes = notes_parse(sandbox->annotation);
    bool boot = !e2b_flag(call->body, "memory", true) || !e2b_keeps_memory(sandbox, notes);
    bool unsettled = e2b_has_run(sandbox) || (sandbox->state == SANDBOX_PAUSED && boot);
    if ((unsettled && e2b_ask(call, SANDBOXES, "SuspendSandbox", reference(call), NULL, err) < 0) ||
        e2b_ask(call, SANDBOXES, "WakeSandbox",
                json_pack("{ss sb}", "sandbox_id", sandbox->id, "boot", boot), NULL, err) < 0)
        return -1;
    call->status = 201;

    /* One that was made natively keeps the lifetime that it has. */
    json_t *lifetime = sandbox->awake_seconds ? json_integer(e2b_lifetime(call)) : NULL;
    bool wakes = e2b_flag(notes, "autoResume", !sandbox->manual_wake);
    return e2b_update(call, sandbox->id,
                      json_pack("{so* sb}", "lifetime_seconds", lifetime, "manual_wake", !wakes),
                      err);
}

static int lengthen(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, struct error *err)
{
    char wanted[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns() + e2b_lifetime(call) * NS_PER_SECOND, wanted);
    if (!*sandbox->expires_at || strcmp(sandbox->expires_at, wanted) >= 0)
        return 0;
    return set_lifetime(call, sandbox->id, err);
}

static int check_size(const json_t *body, const Berth__V1__Sandbox *sandbox, struct error *err)
{
    json_int_t memory = (json_int_t)(sandbox->memory_bytes / MIB);
    if (e2b_count(body, "cpuCount", sandbox->cpus) != sandbox->cpus ||
        e2b_count(body, "memoryMB", memory) != memory)
        return error_set(err, ERROR_UNSUPPORTED,
                         "Berth does not support another cpuCount or memoryMB on resuming");
    return 0;
}

static int connect_sandbox(struct e2b_call *call, struct error *err)
{
    Berth__V1__Sandbox *sandbox;
    for (int tries = 1;; tries++) {
        if (check_timeout(call, err) < 0 || e2b_find_sandbox(call, &sandbox, err) < 0 ||
            check_size(call->body, sandbox, err) < 0)
            return -1;
        if ((e2b_is_paused(sandbox) ? resume(call, sandbox, err) : lengthen(call, sandbox, err)) ==
            0)
            break;
        if (tries == CONNECT_TRIES ||
            (err->kind != ERROR_CONFLICT && err->kind != ERROR_PRECONDITION))
            return -1;
        /* An expiry holds the sandbox, and this waits for its turn behind that. */
        if (err->kind == ERROR_CONFLICT &&
            e2b_ask(call, SANDBOXES, "SuspendSandbox", reference(call), NULL, err) < 0)
            return -1;
    }
    call->reply = e2b_view_handle(call, sandbox, err);
    return call->reply ? 0 : -1;
}

static int hand_out_children(struct e2b_call *call, const Berth__V1__ForkSandboxResponse *made,
                             struct error *err)
{
    for (size_t i = 0; i < made->n_sandboxes; i++) {
        if (set_lifetime(call, made->sandboxes[i]->id, err) < 0)
            return -1;
        json_t *handle = e2b_view_handle(call, made->sandboxes[i], err);
        if (!handle || e2b_reply_item(call, json_pack("{so}", "sandbox", handle), err) < 0)
            return -1;
    }
    return 0;
}

/* A native fork makes all of its children or none, so no item is an error. */
static int fork_sandbox(struct e2b_call *call, struct error *err)
{
    Berth__V1__ForkSandboxResponse *made;
    if (check_timeout(call, err) < 0 || e2b_reply(call, json_array(), err) < 0 ||
        e2b_ask_once(call, SANDBOXES, "ForkSandbox",
                     json_pack("{ss sI}", "sandbox_id", call->parts[0], "count",
                               e2b_count(call->body, "count", 1)),
                     &made, err) < 0)
        return -1;
    if (hand_out_children(call, made, err) == 0)
        return 0;
    for (size_t i = 0; !e2b_has_key(call) && i < made->n_sandboxes; i++)
        e2b_discard(call, made->sandboxes[i]->id);
    return -1;
}

static json_t *describe_sample(const Berth__V1__MetricsSample *sample)
{
    return json_pack("{ss sI si sf sI sI sI sI sI}", "timestamp", sample->taken_at, "timestampUnix",
                     (json_int_t)sample->unix_time, "cpuCount", (int)sample->cpus, "cpuUsedPct",
                     sample->cpu_percent, "memUsed", (json_int_t)sample->memory_used_bytes,
                     "memTotal", (json_int_t)sample->memory_bytes, "memCache",
                     (json_int_t)sample->memory_cache_bytes, "diskUsed",
                     (json_int_t)sample->disk_used_bytes, "diskTotal",
                     (json_int_t)sample->disk_bytes);
}

static int get_metrics(struct e2b_call *call, struct error *err)
{
    uint64_t start = 0, end = INT64_MAX;
    Berth__V1__Metrics *metrics;
    if (e2b_query_count(call, "start", INT64_MAX, &start, err) < 0 ||
        e2b_query_count(call, "end", INT64_MAX, &end, err) < 0 ||
        e2b_reply(call, json_array(), err) < 0)
        return -1;
    /* The guest keeps the samples, so one that sleeps has none to give. */
    if (e2b_ask(call, PROCESSES, "GetMetrics",
                json_pack("{ss sb}", "sandbox_id", call->parts[0], "history", true), &metrics,
                err) < 0)
        return err->kind == ERROR_PRECONDITION ? 0 : -1;
    for (size_t i = 0; i < metrics->n_samples; i++) {
        const Berth__V1__MetricsSample *sample = metrics->samples[i];
        if (sample->unix_time >= (int64_t)start && sample->unix_time <= (int64_t)end &&
            e2b_reply_item(call, describe_sample(sample), err) < 0)
            return -1;
    }
    return 0;
}

static const struct e2b_field connect_fields[] = {
    {"timeout", .kind = E2B_COUNT},
    {"memory", .kind = E2B_FLAG},
    {"cpuCount", .kind = E2B_COUNT},
    {"memoryMB", .kind = E2B_COUNT},
    {0},
};

const struct e2b_route e2b_sandbox_routes[] = {
    {"GET", "/sandboxes/*", 200, .serve = get},
    {"DELETE", "/sandboxes/*", 204, .serve = kill_sandbox},
    {"POST", "/sandboxes/*/connect", 200, connect_sandbox, .fields = connect_fields},
    {"POST", "/v2/sandboxes/*/connect", 200, connect_sandbox, .fields = connect_fields},
    {"POST", "/sandboxes/*/timeout", 204, set_timeout,
     .fields = E2B_FIELDS({"timeout", E2B_COUNT, .required = true})},
    {"PUT", "/sandboxes/*/paused-retention", 204, set_retention,
     .fields = E2B_FIELDS({"pausedRetentionSeconds", .kind = E2B_COUNT})},
    {"POST", "/sandboxes/*/pause", 204, pause_sandbox,
     .fields = E2B_FIELDS({"memory", .kind = E2B_FLAG}, {"requireHealthyGuest", .kind = E2B_FLAG})},
    {"POST", "/sandboxes/*/fork", 201, fork_sandbox,
     .fields = E2B_FIELDS({"timeout", .kind = E2B_COUNT}, {"count", .kind = E2B_COUNT})},
    {"GET", "/sandboxes/*/metrics", 200, .serve = get_metrics},
    {0},
};
