#include "services/credential/audit/report.h"

#include <string.h>

#include "lib/rpc/server.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/credential/audit/audit.h"
#include "services/credential/credential.h"
#include "services/credential/owner.h"
#include "services/credential/rate.h"

#define HOST_MAX 253
#define METHOD_MAX 32
/* A gateway asks about paths of up to 16 KiB, and may have escaped every byte. */
#define USED_PATH_MAX (48 * KIB)
#define REFUSED_PATH_MAX KIB
#define REASON_MAX 512
#define RULE_MAX 2048
#define ACTION_MAX 64
/* The largest policy is about 1 MiB of JSON. With a full page before it, this fits in 4 MiB. */
#define DETAIL_MAX (1536 * KIB)
#define OMITTED_MAX UINT32_MAX
/* An ellipsis. A guest cannot send one, since its gateway escapes all but ASCII. */
#define CUT_MARK "\u2026"

/* Room for a build that trips over many hosts at once, but one a second in the long run. */
static const struct rate refusal_allowance = {.count = 600, .period_ms = 600 * 1000};

/* Copies the first `length` bytes, cut and marked if they are more than `limit`. A control
 * character would reach an operator's terminal. */
static char *clip_part(const char *text, size_t length, size_t limit, struct arena *arena)
{
    bool cut = length > limit;
    size_t kept = text_utf8_prefix(text, cut ? limit - strlen(CUT_MARK) : length);
    char *copy =
        cut ? arena_printf(arena, "%.*s" CUT_MARK, (int)kept, text) : arena_copy(arena, text, kept);
    for (char *letter = copy; letter && *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            *letter = '?';
    }
    return copy;
}

static char *clip(const char *text, size_t limit, struct arena *arena)
{
    return clip_part(text, strlen(text), limit, arena);
}

Berth__V1__AuditRecord report_attempt(Berth__V1__AuditRecord__Kind kind,
                                      const Berth__V1__Owner *sandbox,
                                      const Berth__V1__Attempt *attempt, struct arena *arena)
{
    Berth__V1__AuditRecord record = BERTH__V1__AUDIT_RECORD__INIT;
    record.kind = kind;
    record.sandbox_id = sandbox->sandbox_id;
    if (attempt) {
        bool used = kind == BERTH__V1__AUDIT_RECORD__KIND__KIND_USE;
        record.host = clip(attempt->host, HOST_MAX, arena);
        record.port = attempt->port <= UINT16_MAX ? attempt->port : 0;
        record.method = clip(attempt->method, METHOD_MAX, arena);
        record.path = clip_part(attempt->path, strcspn(attempt->path, "?"),
                                used ? USED_PATH_MAX : REFUSED_PATH_MAX, arena);
    }
    return record;
}

int report_refusals(struct credential *credential, const Berth__V1__Owner *sandbox,
                    Berth__V1__AuditRecord *records, size_t count, uint64_t omitted,
                    struct error *err)
{
    if (count == 0)
        return 0;
    struct rate_outcome outcome;
    if (rate_take(credential->db, sandbox->sandbox_id, refusal_allowance, count, &outcome, err) < 0)
        return -1;
    if (outcome.granted == 0 && omitted > 0)
        return rate_count_refused(credential->db, sandbox->sandbox_id, omitted, err);
    records[0].omitted = outcome.refused_before + omitted;
    return audit_append(credential->audit, sandbox->project_id, records, outcome.granted,
                        AUDIT_UNCONDITIONAL, err);
}

int report_record_refusals(struct rpc_call *call, const Berth__V1__RecordRefusalsRequest *request,
                           Berth__V1__Empty *reply, struct error *err)
{
    struct arena *arena = rpc_call_arena(call);
    if (owner_check(request->sandbox, BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX, err) < 0)
        return -1;
    if (request->n_refusals > REPORT_BATCH_MAX)
        return error_set(err, ERROR_INVALID, "more than %d refusals", REPORT_BATCH_MAX);

    Berth__V1__AuditRecord *records = arena_alloc(arena, request->n_refusals, sizeof(*records));
    for (size_t i = 0; records && i < request->n_refusals; i++) {
        const Berth__V1__Refusal *refusal = request->refusals[i];
        records[i] = report_attempt(BERTH__V1__AUDIT_RECORD__KIND__KIND_REFUSAL, request->sandbox,
                                    refusal->attempt, arena);
        records[i].detail = clip(refusal->reason, REASON_MAX, arena);
        /* Part of a rule would allow something else. */
        if (strlen(refusal->rule) <= RULE_MAX)
            records[i].rule = clip(refusal->rule, RULE_MAX, arena);
    }
    if (!records || arena->failed)
        return error_no_memory(err);
    return report_refusals(rpc_call_context(call), request->sandbox, records, request->n_refusals,
                           request->omitted < OMITTED_MAX ? request->omitted : OMITTED_MAX, err);
}

int report_record_change(struct rpc_call *call, const Berth__V1__RecordChangeRequest *request,
                         Berth__V1__Empty *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    if (owner_check(request->owner, BERTH__V1__SECRET__SCOPE__SCOPE_ORG, err) < 0)
        return -1;
    if (!*request->action)
        return error_set(err, ERROR_INVALID, "action is empty");

    Berth__V1__AuditRecord record =
        audit_change(request->caller, clip(request->action, ACTION_MAX, arena));
    record.sandbox_id = request->owner->sandbox_id;
    record.detail = clip(request->detail, DETAIL_MAX, arena);
    if (arena->failed)
        return error_no_memory(err);
    return audit_append(credential->audit, owner_log_id(request->owner), &record, 1,
                        AUDIT_UNCONDITIONAL, err);
}
