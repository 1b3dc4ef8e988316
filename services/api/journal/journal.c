#include "services/api/journal/journal.h"

#include <string.h>

#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"
#include "lib/trace/trace.h"
#include "services/api/api.h"
#include "services/api/journal/idempotency.h"
#include "services/api/journal/ledger.h"
#include "services/api/journal/presence.h"
#include "services/api/journal/timing.h"
#include "services/api/journal/waiter.h"
#include "services/api/tenancy/auth.h"

#define OPERATIONS_MAX 512 /* at once, in one replica */
#define SAME_OBJECT_MAX 64 /* of those, running or waiting on one sandbox or volume */
/* For a sandbox that another operation holds. Longer than a guest can stall one. */
#define TURN_WAIT_MS 300000
#define ATTEMPTS_AFTER_CRASH 2
/* For a repeated call, whose first may be about to commit its operation. */
#define ENTRY_WAIT_MS 5000
#define ENTRY_POLL_MS 20

struct journal {
    const struct operation_kind *const *kinds;
    void (*finished)(struct operation *);

    pthread_mutex_t mutex;
    pthread_cond_t left;
    /* Those that a thread here is driving. Any other row of ours that says "running" was given up
     * while PostgreSQL was down, and is recovered as if we had died. */
    struct operation *driven;
    int driven_count;
};

int journal_new(const struct operation_kind *const *kinds, void (*finished)(struct operation *),
                struct journal **out, struct error *err)
{
    struct journal *journal = malloc(sizeof(*journal));
    if (!journal)
        return error_no_memory(err);
    *journal = (struct journal){.kinds = kinds,
                                .finished = finished,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .left = PTHREAD_COND_INITIALIZER};
    *out = journal;
    return 0;
}

bool journal_await_idle(struct journal *journal, int64_t deadline_ms)
{
    LOCKED(&journal->mutex);
    while (journal->driven && thread_wait(&journal->left, &journal->mutex, deadline_ms))
        continue;
    return !journal->driven;
}

int journal_count(struct journal *journal, const struct operation_kind *kind)
{
    LOCKED(&journal->mutex);
    int count = 0;
    for (const struct operation *operation = journal->driven; operation;
         operation = operation->next)
        count += operation->kind == kind;
    return count;
}

void journal_free(struct journal *journal)
{
    free(journal);
}

/* ERROR_EXISTS if one with this id is driven here. */
static int start_driving(struct operation *operation, struct error *err)
{
    struct journal *journal = operation->api->journal;
    LOCKED(&journal->mutex);
    int same_sandbox = 0, same_volume = 0;
    for (const struct operation *other = journal->driven; other; other = other->next) {
        same_sandbox +=
            *operation->sandbox_id && text_equal(other->sandbox_id, operation->sandbox_id);
        same_volume += *operation->volume && text_equal(other->volume, operation->volume);
        if (text_equal(other->id, operation->id))
            return error_set(err, ERROR_EXISTS, "operation %s is running", operation->id);
    }
    if (same_sandbox >= SAME_OBJECT_MAX)
        return error_set(err, ERROR_CONFLICT, "%d changes of sandbox %s are waiting already",
                         SAME_OBJECT_MAX, operation->sandbox_id);
    if (same_volume >= SAME_OBJECT_MAX)
        return error_set(err, ERROR_CONFLICT, "%d calls on the volume are under way already",
                         SAME_OBJECT_MAX);
    if (journal->driven_count >= OPERATIONS_MAX && !operation->interrupted)
        return error_set(err, ERROR_UNAVAILABLE, "%d operations are running", OPERATIONS_MAX);
    operation->next = journal->driven;
    journal->driven = operation;
    journal->driven_count++;
    return 0;
}

static void stop_driving(struct operation *operation)
{
    struct journal *journal = operation->api->journal;
    LOCKED(&journal->mutex);
    for (struct operation **link = &journal->driven; *link; link = &(*link)->next) {
        if (*link == operation) {
            *link = operation->next;
            journal->driven_count--;
            pthread_cond_broadcast(&journal->left);
            return;
        }
    }
}

static void drop_operation(struct operation **operation)
{
    if (!*operation)
        return;
    stop_driving(*operation);
    arena_wipe(&(*operation)->arena);
    free(TAKE(*operation));
}

static int make_operation(struct api *api, const struct journal_order *order,
                          struct operation **out, struct error *err)
{
    if (order->sandbox_id && !id_is_valid(order->sandbox_id))
        return error_set(err, ERROR_NOT_FOUND, "there is no sandbox \"%.64s\"", order->sandbox_id);
    struct operation *operation = calloc(1, sizeof(*operation));
    if (!operation)
        return error_no_memory(err);
    *out = operation;
    timing_begin(operation, clock_now_us());
    operation->api = api;
    operation->kind = order->kind;
    id_generate(operation->id);
    TEXT_COPY(operation->sandbox_id, order->sandbox_id ? order->sandbox_id : "");
    operation->cause = arena_strdup(&operation->arena, order->cause ? order->cause : "on request");
    operation->admission = order->admission;
    operation->volume = arena_strdup(&operation->arena, order->volume ? order->volume : "");
    operation->request = order->request
                             ? arena_clone(&operation->arena, order->request)
                             : arena_message(&operation->arena, order->kind->request_type);
    return operation->arena.failed ? error_no_memory(err) : 0;
}

static int attempt(struct operation *operation, struct error *err)
{
    if (!operation->interrupted)
        return operation_step(operation, "journalled", err) < 0
                   ? -1
                   : operation->kind->run(operation, err);

    if (operation->attempts_left == 0)
        return error_set(err, ERROR_UNAVAILABLE, "the %s was interrupted, and has been undone",
                         operation->kind->name);
    if (ledger_restart(operation, err) < 0) {
        operation->persists = true;
        return -1;
    }
    if (operation->kind->undo)
        operation->kind->undo(operation);
    return operation->kind->run(operation, err);
}

/* Unless another replica has taken it over, whose work this would disturb. */
static int undo(struct operation *operation, const struct error *cause, struct error *err)
{
    struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0)
        return -1;
    db_rollback(&transaction);
    if (operation->kind->undo)
        operation->kind->undo(operation);
    return ledger_fail(operation, cause, err);
}

/* A commit that reported failure may have happened, so the row has the last word. If PostgreSQL
 * cannot be asked, the operation is left to journal_recover(). */
static int settle_failure(struct operation *operation, struct error *err)
{
    log_warn("%s %s failed: %s", operation->kind->name, operation->sandbox_id, err->message);
    struct error outcome, unsettled;
    int ended = ledger_read_outcome(operation, &outcome, &unsettled);
    if (ended > 0 && outcome.kind == ERROR_NONE)
        return 0;
    if (ended == 0 && !(operation->persists && operation->attempts_left > 0))
        ended = undo(operation, err, &unsettled);
    if (ended < 0)
        log_warn("operation %s is left to recovery: %s", operation->id, unsettled.message);
    return -1;
}

static int drive(struct operation *operation, struct error *err)
{
    bool has_caller = trace_parent() != NULL;
    if (!has_caller)
        trace_begin(NULL);
    int result = attempt(operation, err) < 0 ? settle_failure(operation, err) : 0;
    operation->api->journal->finished(operation);
    timing_end(operation, result == 0);
    if (!has_caller)
        trace_end();
    return result;
}

static void *drive_alone(void *argument)
{
    AUTO(drop_operation) struct operation *operation = argument;
    struct error logged;
    (void)drive(operation, &logged);
    return NULL;
}

/* Takes `*operation` over, if it succeeds. */
static int drive_in_background(struct operation **operation, struct error *err)
{
    if (thread_start(drive_alone, *operation, NULL, err) < 0)
        return -1;
    *operation = NULL;
    return 0;
}

static int enter(struct operation *operation, struct rpc_call *call, int64_t wait_ms,
                 struct error *err)
{
    if (start_driving(operation, err) < 0)
        return -1;
    if (ledger_enter(operation, call, clock_now_ms() + wait_ms, err) == 0)
        return 0;
    stop_driving(operation);
    return -1;
}

int journal_run(struct api *api, const struct journal_order *order, struct error *err)
{
    AUTO(drop_operation) struct operation *operation = NULL;
    if (make_operation(api, order, &operation, err) < 0 ||
        enter(operation, order->call, TURN_WAIT_MS, err) < 0)
        return -1;
    return drive(operation, err);
}

int journal_spawn(struct api *api, const struct journal_order *order, struct error *err)
{
    AUTO(drop_operation) struct operation *operation = NULL;
    if (make_operation(api, order, &operation, err) < 0 || enter(operation, NULL, 0, err) < 0)
        return -1;
    return drive_in_background(&operation, err);
}

/* For a repeated call: waits for the operation that the first call started. */
static int await_earlier(struct operation *operation, struct rpc_call *call, struct error *err)
{
    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = operation->sandbox_id};
    for (int64_t entry_by_ms = clock_now_ms() + ENTRY_WAIT_MS;;) {
        struct error outcome;
        int ended = ledger_read_outcome(operation, &outcome, err);
        if (ended < 0 && err->kind == ERROR_NOT_FOUND) {
            if (clock_now_ms() >= entry_by_ms)
                return error_set(err, ERROR_CONFLICT,
                                 "a call with this Idempotency-Key is still waiting for its turn");
            clock_sleep_ms(ENTRY_POLL_MS);
            continue;
        }
        if (ended < 0)
            return -1;
        if (ended > 0) {
            *err = outcome;
            return outcome.kind == ERROR_NONE ? 0 : -1;
        }
        if (waiter_wait(operation->api, &waiter, call, CLOCK_NEVER, err) < 0)
            return -1;
    }
}

static int copy_reply(struct rpc_call *call, const ProtobufCMessage *from, ProtobufCMessage *reply,
                      struct error *err)
{
    const void *copy = from ? arena_clone(rpc_call_arena(call), from) : NULL;
    if (!copy)
        return error_set(err, ERROR_INTERNAL, "the operation's result cannot be read");
    memcpy(reply, copy, reply->descriptor->sizeof_message);
    return 0;
}

/* The answer is committed, so an operation that gets no thread is left to recovery. */
static int answer_early(struct operation **operation, struct rpc_call *call,
                        ProtobufCMessage *reply, struct error *err)
{
    (*operation)->persists = true;
    int result = copy_reply(call, (*operation)->answer, reply, err);
    struct error ignored;
    (void)drive_in_background(operation, &ignored);
    return result;
}

int journal_serve(struct rpc_call *call, const struct journal_order *order, ProtobufCMessage *reply,
                  struct error *err)
{
    AUTO(drop_operation) struct operation *operation = NULL;
    if (make_operation(rpc_call_context(call), order, &operation, err) < 0)
        return -1;
    timing_begin(operation, rpc_call_began_us(call));
    TEXT_COPY(operation->project_id, auth_principal(call)->project_id);

    /* After a crash, finish it for a caller who can come back for the result, and else undo it. */
    const char *prefer = rpc_call_metadata(call, "prefer");
    bool async = prefer && strcasestr(prefer, "respond-async");
    bool has_key = idempotency_token(call, operation->id);
    operation->attempts_left = async || has_key ? ATTEMPTS_AFTER_CRASH : 0;
    operation->caller_waits = !async;

    bool repeated = enter(operation, call, TURN_WAIT_MS, err) < 0;
    if (repeated && err->kind != ERROR_EXISTS)
        return -1;
    rpc_call_add_trailer(call, "berth-operation", operation->id);
    if (async)
        return repeated ? 0 : drive_in_background(&operation, err);
    if (operation->answer)
        return answer_early(&operation, call, reply, err);
    if ((repeated ? await_earlier(operation, call, err) : drive(operation, err)) < 0)
        return -1;
    return copy_reply(call, operation->result, reply, err);
}

static int recover_one(struct api *api, const char *id, const char *kind_name, struct error *err)
{
    const struct operation_kind *const *kind = api->journal->kinds;
    while (*kind && !text_equal((*kind)->name, kind_name))
        kind++;
    if (!*kind)
        return 0; /* a later release's, which will recover it */

    AUTO(drop_operation) struct operation *operation = NULL;
    if (make_operation(api, &(struct journal_order){.kind = *kind}, &operation, err) < 0)
        return -1;
    TEXT_COPY(operation->id, id);
    operation->interrupted = true;
    if (start_driving(operation, err) < 0 || ledger_adopt(operation, err) < 0)
        return err->kind == ERROR_EXISTS || err->kind == ERROR_CONFLICT ? 0 : -1;
    log_info("recovering %s %s", kind_name, operation->sandbox_id);
    return drive_in_background(&operation, err);
}

int journal_recover(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT id, kind FROM operations"
                 " WHERE state = 'running'"
                 " AND (owner = $1 OR pg_try_advisory_xact_lock_shared(owner))",
                 DB_ARGS(DB_INT(presence_owner(api->presence))), &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        if (recover_one(api, db_text(&rows, row, 0), db_text(&rows, row, 1), err) < 0)
            return -1;
    }
    return 0;
}
