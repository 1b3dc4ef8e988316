#include "services/credential/secret/inject.h"

#include <string.h>
#include <strings.h>

#include "lib/policy/name.h"
#include "lib/policy/policy.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/credential/audit/audit.h"
#include "services/credential/audit/report.h"
#include "services/credential/credential.h"
#include "services/credential/owner.h"
#include "services/credential/placement.h"
#include "services/credential/rate.h"
#include "services/credential/secret/grants.h"
#include "services/credential/secret/spec.h"

/* A path is recorded once for each secret that its request carries. */
#define RECORDED_PATHS_MAX (64 * MIB)

enum status {
    STATUS_FORWARD = 0,
    STATUS_BAD_REQUEST = 400,
    STATUS_FORBIDDEN = 403,
    STATUS_METHOD_NOT_ALLOWED = 405,
    STATUS_TOO_MANY_REQUESTS = 429,
};

/* One request, and what is decided about it. */
struct decision {
    const Berth__V1__Attempt *attempt;
    Berth__V1__Verdict *verdict;
    uint64_t grants;                     /* a bit for each that it is to carry */
    const Berth__V1__Secret *refused_by; /* if the verdict is a refusal */
};

_Static_assert(STORED_GRANTS_MAX <= 64, "decision.grants has a bit for each");

struct batch {
    struct credential *credential;
    struct arena *arena;
    const Berth__V1__Owner *sandbox;
    struct grants *granted;
    struct decision *decisions;
    size_t count;
};

static bool carries(const struct decision *decision, size_t grant)
{
    return decision->grants >> grant & 1;
}

static void refuse(struct decision *decision, const Berth__V1__Secret *secret, enum status status,
                   char *reason)
{
    decision->grants = 0;
    decision->refused_by = secret;
    decision->verdict->status = status;
    decision->verdict->reason = reason;
}

/* True if an earlier grant fills the same header or parameter. */
static bool is_displaced(const struct batch *batch, const struct decision *decision, size_t grant)
{
    const Berth__V1__Injection *wanted = batch->granted->items[grant].injection;
    for (size_t i = 0; i < grant; i++) {
        const Berth__V1__Injection *other = batch->granted->items[i].injection;
        if (carries(decision, i) && other->place == wanted->place &&
            strcasecmp(other->name, wanted->name) == 0)
            return true;
    }
    return false;
}

static int consider_grant(struct batch *batch, struct decision *decision, size_t index,
                          const struct policy_query *query, struct error *err)
{
    struct grant *grant = &batch->granted->items[index];
    const Berth__V1__Secret *secret = grant->stored->description;
    enum policy_access access = policy_judge(grant->binding, query).access;
    if (access == POLICY_AMBIGUOUS)
        refuse(decision, secret, STATUS_BAD_REQUEST,
               arena_printf(batch->arena, "the path is ambiguous, and secret %s is bound to paths",
                            secret->name));
    if (access != POLICY_ALLOWED)
        return 0;
    if (grant_open(batch->credential, batch->granted, index, err) < 0) {
        if (err->kind != ERROR_NOT_FOUND)
            return -1;
        refuse(decision, secret, STATUS_FORBIDDEN, arena_strdup(batch->arena, err->message));
        return 0;
    }
    if (is_displaced(batch, decision, index))
        return 0;

    if (strcasecmp(query->method, "TRACE") == 0)
        refuse(decision, secret, STATUS_METHOD_NOT_ALLOWED,
               arena_printf(batch->arena, "TRACE would send secret %s back", secret->name));
    else if (spec_is_expired(secret))
        refuse(decision, secret, STATUS_FORBIDDEN,
               arena_printf(batch->arena, "secret %s expired at %s", secret->name,
                            secret->expires_at));
    else
        decision->grants |= UINT64_C(1) << index;
    return 0;
}

static int match_grants(struct batch *batch, struct decision *decision, struct error *err)
{
    const Berth__V1__Attempt *attempt = decision->attempt;
    char name[NAME_SIZE];
    if (!name_normalise(attempt->host, strlen(attempt->host), name) || attempt->port > UINT16_MAX)
        return 0;
    struct path path;
    path_read(attempt->path, &path);
    struct policy_query query = {
        .by_name = true,
        .name = name,
        .port = (uint16_t)attempt->port,
        .method = attempt->method,
        .path = &path,
        .tls = true,
    };
    for (size_t i = 0; i < batch->granted->count && !decision->refused_by; i++) {
        if (consider_grant(batch, decision, i, &query, err) < 0)
            return -1;
    }
    return 0;
}

/* Takes a token for each request that carries the grant, and refuses those left without. */
static int apply_rate(struct batch *batch, size_t grant, struct error *err)
{
    const struct stored_secret *stored = batch->granted->items[grant].stored;
    const Berth__V1__Secret *secret = stored->description;
    uint64_t wanted = 0;
    for (size_t i = 0; i < batch->count; i++)
        wanted += carries(&batch->decisions[i], grant);
    if (!*secret->rate || wanted == 0)
        return 0;

    struct rate rate;
    struct rate_outcome outcome;
    if (rate_parse(secret->rate, &rate, err) < 0 ||
        rate_take(batch->credential->db, stored->bucket_id, rate, wanted, &outcome, err) < 0)
        return -1;
    uint64_t seen = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct decision *decision = &batch->decisions[i];
        if (!carries(decision, grant) || ++seen <= outcome.granted)
            continue;
        refuse(decision, secret, STATUS_TOO_MANY_REQUESTS,
               arena_printf(batch->arena, "secret %s is over its rate of %s", secret->name,
                            secret->rate));
        decision->verdict->retry_after_seconds = (uint32_t)((outcome.wait_ms + 999) / 1000);
    }
    return 0;
}

static Berth__V1__AuditRecord make_record(const struct batch *batch,
                                          const struct decision *decision,
                                          Berth__V1__AuditRecord__Kind kind,
                                          const Berth__V1__Secret *secret)
{
    Berth__V1__AuditRecord record =
        report_attempt(kind, batch->sandbox, decision->attempt, batch->arena);
    record.secret = secret->name;
    record.secret_version = secret->version;
    record.detail = decision->verdict->reason;
    return record;
}

static int record_refusals(struct batch *batch, struct error *err)
{
    Berth__V1__AuditRecord *records = NULL;
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct decision *decision = &batch->decisions[i];
        if (!decision->refused_by)
            continue;
        records = records ?: arena_alloc(batch->arena, batch->count - i, sizeof(*records));
        if (!records)
            break;
        records[count++] = make_record(batch, decision, BERTH__V1__AUDIT_RECORD__KIND__KIND_REFUSAL,
                                       decision->refused_by);
    }
    if (batch->arena->failed)
        return error_no_memory(err);
    return report_refusals(batch->credential, batch->sandbox, records, count, 0, err);
}

static size_t count_uses(const struct batch *batch)
{
    size_t total = 0;
    for (size_t i = 0; i < batch->count; i++)
        total += (size_t)__builtin_popcountll(batch->decisions[i].grants);
    return total;
}

/* Returns as audit_append() does. One secret's records go together, so that they can share rows. */
static int record_uses(struct batch *batch, int64_t secret_changes, struct error *err)
{
    Berth__V1__AuditRecord *records =
        arena_alloc(batch->arena, count_uses(batch), sizeof(*records));
    size_t count = 0;
    for (size_t grant = 0; records && grant < batch->granted->count; grant++) {
        for (size_t i = 0; i < batch->count; i++) {
            if (carries(&batch->decisions[i], grant))
                records[count++] = make_record(batch, &batch->decisions[i],
                                               BERTH__V1__AUDIT_RECORD__KIND__KIND_USE,
                                               batch->granted->items[grant].stored->description);
        }
    }
    if (batch->arena->failed)
        return error_no_memory(err);
    return audit_append(batch->credential->audit, batch->sandbox->project_id, records, count,
                        secret_changes, err);
}

static int release_secrets(struct batch *batch, struct error *err)
{
    Berth__V1__Injection **next = arena_alloc(batch->arena, count_uses(batch), sizeof(*next));
    if (!next)
        return error_no_memory(err);
    for (size_t i = 0; i < batch->count; i++) {
        Berth__V1__Verdict *verdict = batch->decisions[i].verdict;
        verdict->injections = next;
        for (size_t grant = 0; grant < batch->granted->count; grant++) {
            if (carries(&batch->decisions[i], grant))
                next[verdict->n_injections++] = batch->granted->items[grant].injection;
        }
        next += verdict->n_injections;
    }
    return 0;
}

static int match_requests(struct batch *batch, const Berth__V1__InjectRequest *request,
                          Berth__V1__InjectResponse *reply, struct error *err)
{
    batch->decisions = arena_alloc(batch->arena, batch->count, sizeof(*batch->decisions));
    reply->verdicts = arena_messages(batch->arena, &berth__v1__verdict__descriptor, batch->count);
    if (!batch->decisions || !reply->verdicts)
        return error_no_memory(err);
    reply->n_verdicts = batch->count;
    size_t path_bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        batch->decisions[i].attempt = request->requests[i];
        batch->decisions[i].verdict = reply->verdicts[i];
        if (match_grants(batch, &batch->decisions[i], err) < 0)
            return -1;
        path_bytes += strlen(request->requests[i]->path) *
                      (size_t)__builtin_popcountll(batch->decisions[i].grants);
    }
    if (path_bytes > RECORDED_PATHS_MAX)
        return error_set(err, ERROR_INVALID,
                         "these requests would add over 64 MiB of paths to the audit log; send "
                         "fewer at once");
    return 0;
}

/* Decides by the secrets that the last batch had, which saves reading them. The statement that
 * records the uses also proves that none has changed, so revocation stays immediate. Returns 1,
 * having done nothing, if one has, or if the batch needs anything else recorded. */
static int decide_as_before(struct batch *batch, const Berth__V1__InjectRequest *request,
                            Berth__V1__InjectResponse *reply, struct error *err)
{
    if (match_requests(batch, request, reply, err) < 0)
        return -1;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->decisions[i].refused_by)
            return 1;
    }
    return count_uses(batch) == 0 ? 1 : record_uses(batch, batch->granted->changes, err);
}

static int decide_afresh(struct batch *batch, const Berth__V1__InjectRequest *subject,
                         const Berth__V1__InjectRequest *request, Berth__V1__InjectResponse *reply,
                         struct error *err)
{
    if (owner_check(batch->sandbox, BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX, err) < 0 ||
        grants_load(batch->credential, subject, batch->granted, err) < 0 ||
        match_requests(batch, request, reply, err) < 0)
        return -1;
    for (size_t grant = 0; grant < batch->granted->count; grant++) {
        if (apply_rate(batch, grant, err) < 0)
            return -1;
    }
    return record_refusals(batch, err) < 0 ? -1 : record_uses(batch, AUDIT_UNCONDITIONAL, err);
}

/* `subject` names the sandbox and its secrets. The reply borrows from `granted` and `arena`. */
static int answer(struct rpc_call *call, const Berth__V1__InjectRequest *subject,
                  const Berth__V1__InjectRequest *request, struct grants *granted,
                  struct arena *arena, Berth__V1__InjectResponse *reply, struct error *err)
{
    struct batch batch = {
        .credential = rpc_call_context(call),
        .arena = arena,
        .sandbox = subject->sandbox,
        .granted = granted,
        .count = request->n_requests,
    };
    if (batch.count == 0 || batch.count > REPORT_BATCH_MAX)
        return error_set(err, ERROR_INVALID, "give 1 to %d requests", REPORT_BATCH_MAX);
    int result = grants_are_reusable(granted) ? decide_as_before(&batch, request, reply, err) : 1;
    if (result > 0)
        result = placement_check(call, &subject->base, err) < 0
                     ? -1
                     : decide_afresh(&batch, subject, request, reply, err);
    return result < 0 ? -1 : release_secrets(&batch, err);
}

static int inject(struct rpc_call *call, const Berth__V1__InjectRequest *request,
                  Berth__V1__InjectResponse *reply, struct error *err)
{
    AUTO(grants_wipe) struct grants granted = {0};
    struct arena *arena = rpc_call_arena(call);
    Berth__V1__InjectResponse borrowed = BERTH__V1__INJECT_RESPONSE__INIT;
    if (answer(call, request, request, &granted, arena, &borrowed, err) < 0)
        return -1;
    const Berth__V1__InjectResponse *copy = arena_clone(arena, &borrowed.base);
    if (!copy)
        return error_no_memory(err);
    *reply = *copy;
    return 0;
}

static int inject_stream(struct rpc_call *call, struct error *err)
{
    AUTO(grants_wipe) struct grants granted = {0};
    const Berth__V1__InjectRequest *subject = NULL, *request;
    int received;
    while ((received = rpc_call_receive(call, &request, err)) > 0) {
        if (subject && (request->sandbox || request->n_secrets > 0))
            return error_set(err, ERROR_INVALID,
                             "only the first message gives sandbox and secrets");
        subject = subject ?: arena_clone(rpc_call_arena(call), &request->base);
        if (!subject)
            return error_no_memory(err);

        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__InjectResponse reply = BERTH__V1__INJECT_RESPONSE__INIT;
        if (answer(call, subject, request, &granted, &arena, &reply, err) < 0 ||
            rpc_call_send(call, &reply.base, err) < 0)
            return -1;
    }
    return received;
}

static const struct rpc_method methods[] = {
    RPC_UNARY("Inject", inject),
    RPC_STREAM("InjectStream", inject_stream),
    {0},
};

const struct rpc_service injection_service = {
    .descriptor = &berth__v1__injection_service__descriptor,
    .methods = methods,
    .has_shortcut = true,
};
