#include "services/credential/audit/query.h"

#include <inttypes.h>

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/credential/audit/chain.h"
#include "services/credential/audit/row.h"
#include "services/credential/credential.h"
#include "services/credential/owner.h"
#include "services/credential/timestamp.h"

#define CHECK_BATCH 2000
#define RULES_MAX 1024
/* A page ends early past this, to fit in a gRPC message. */
#define PAGE_BYTES_MAX (2 * MIB)

/* Records can be large, so this ends with the second row past PAGE_BYTES_MAX. Thus a page that is
 * full sees that there is more. */
// clang-format off
#define SELECT_RECORDS(conditions) \
    "SELECT " ROW_COLUMNS " FROM (SELECT *, sum(octet_length(path) + octet_length(detail))" \
    "  OVER (ORDER BY sequence ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes_before" \
    "  FROM audit_records WHERE log_id = $1 AND sequence > $2" conditions \
    "  ORDER BY sequence LIMIT $3) found" \
    " WHERE coalesce(bytes_before, 0) <= $4 ORDER BY sequence"
// clang-format on

#define FILTERS                                                                                    \
    " AND ($6 = '' OR kind = $6) AND ($7 = '' OR secret = $7) AND ($8 = '' OR host = lower($8))"   \
    " AND time >= $9 AND time < $10"

static int select_records(struct rpc_call *call, const char *log_id,
                          const Berth__V1__ListAuditRecordsRequest *filter,
                          const struct db_page *page, struct db_rows *out, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    char since[CLOCK_TEXT_SIZE] = "-infinity";
    char until[CLOCK_TEXT_SIZE] = "infinity";
    char kind[PROTOJSON_NAME_SIZE] = "";
    if ((*filter->since && timestamp_normalise(filter->since, "since", since, err) < 0) ||
        (*filter->until && timestamp_normalise(filter->until, "until", until, err) < 0))
        return -1;
    if (filter->kind != BERTH__V1__AUDIT_RECORD__KIND__KIND_UNSPECIFIED)
        row_kind_name(filter->kind, kind);

    /* Two statements, so that each has a plan for its own index. */
    const char *sql = *filter->sandbox_id ? SELECT_RECORDS(" AND sandbox_id = $5" FILTERS)
                                          : SELECT_RECORDS(" AND $5 = ''" FILTERS);
    return db_query(credential->db, sql,
                    DB_ARGS(DB_TEXT(log_id), DB_INT(page->after_number), DB_INT(page->limit),
                            DB_INT(PAGE_BYTES_MAX), DB_TEXT(filter->sandbox_id), DB_TEXT(kind),
                            DB_TEXT(filter->secret), DB_TEXT(filter->host), DB_TEXT(since),
                            DB_TEXT(until)),
                    rpc_call_arena(call), out, err);
}

/* A row may hold many records, so a page can begin and end inside one. */
static int fill_page(const struct db_page *page, const struct db_rows *rows,
                     Berth__V1__ListAuditRecordsResponse *reply, struct error *err)
{
    size_t room = (size_t)page->limit - 1, bytes = 0;
    reply->records = arena_alloc(rows->arena, room, sizeof(*reply->records));
    if (!reply->records)
        return error_no_memory(err);
    for (int row = 0; row < rows->count; row++) {
        Berth__V1__AuditRecord *records;
        int count = row_read(rows, row, &records, err);
        if (count < 0)
            return -1;
        for (int i = 0; i < count; i++) {
            if (records[i].sequence <= (uint64_t)page->after_number)
                continue;
            if (reply->n_records == room || bytes > PAGE_BYTES_MAX) {
                uint64_t last = reply->records[reply->n_records - 1]->sequence;
                reply->next_page_token = arena_printf(rows->arena, "%" PRIu64, last);
                return 0;
            }
            reply->records[reply->n_records++] = &records[i];
            bytes += protobuf_c_message_get_packed_size(&records[i].base);
        }
    }
    return 0;
}

int query_read_audit(struct rpc_call *call, const Berth__V1__ReadAuditRequest *request,
                     Berth__V1__ListAuditRecordsResponse *reply, struct error *err)
{
    static const Berth__V1__ListAuditRecordsRequest everything =
        BERTH__V1__LIST_AUDIT_RECORDS_REQUEST__INIT;
    const Berth__V1__ListAuditRecordsRequest *filter = request->filter ?: &everything;
    struct db_page page;
    struct db_rows rows;
    if (id_check(request->log_id, "log_id", err) < 0 ||
        db_page_begin_numbered(filter->page_size, filter->page_token, &page, err) < 0 ||
        select_records(call, request->log_id, filter, &page, &rows, err) < 0)
        return -1;
    return fill_page(&page, &rows, reply, err);
}

/* A walk along one log. */
struct check {
    const char *log_id;
    const char *known_hash; /* until it is met */
    /* Where the log ended when the walk began. It may grow meanwhile. */
    uint64_t end_sequence;
    ProtobufCBinaryData end_link;

    struct chain chain;
    char hash[CHAIN_HASH_TEXT_SIZE];
};

#define TAMPERED "the audit log was tampered with: "

static int check_record(struct check *check, const Berth__V1__AuditRecord *record,
                        struct error *err)
{
    uint64_t expected = check->chain.sequence + 1;
    if (record->sequence != expected)
        return error_set(err, ERROR_DATA_LOSS, TAMPERED "record %" PRIu64 " is missing", expected);
    uint8_t hash[CRYPTO_HASH_SIZE];
    if (chain_advance(&check->chain, record, hash, err) < 0)
        return -1;
    hex_encode(hash, sizeof(hash), check->hash);
    if (!text_equal(check->hash, record->hash))
        return error_set(err, ERROR_DATA_LOSS, TAMPERED "record %" PRIu64 " was altered", expected);
    if (text_equal(check->hash, check->known_hash))
        check->known_hash = "";
    return 0;
}

static int check_end(const struct check *check, struct error *err)
{
    if (check->chain.sequence != check->end_sequence ||
        (check->end_link.len == CRYPTO_HASH_SIZE &&
         memcmp(check->end_link.data, check->chain.link, CRYPTO_HASH_SIZE) == 0))
        return 0;
    return error_set(err, ERROR_DATA_LOSS, TAMPERED "it did not end at record %" PRIu64,
                     check->end_sequence);
}

/* Returns the number of rows that it checked. */
static int check_batch(struct db *db, struct check *check, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(db, SELECT_RECORDS(""),
                 DB_ARGS(DB_TEXT(check->log_id), DB_INT(check->chain.sequence), DB_INT(CHECK_BATCH),
                         DB_INT(PAGE_BYTES_MAX)),
                 &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__AuditRecord *records;
        int count = row_read(&rows, row, &records, err);
        if (count < 0)
            return -1;
        for (int i = 0; i < count; i++) {
            if (check_record(check, &records[i], err) < 0 || check_end(check, err) < 0)
                return -1;
        }
    }
    return rows.count;
}

static int begin_check(struct rpc_call *call, struct check *check, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct db_rows rows;
    if (db_query(credential->db,
                 "SELECT log.sequence, log.link,"
                 " EXISTS (SELECT FROM audit_records WHERE log_id = $1)"
                 " FROM (SELECT) one LEFT JOIN audit_logs log ON log.id = $1",
                 DB_ARGS(DB_TEXT(check->log_id)), rpc_call_arena(call), &rows, err) < 0 ||
        chain_open(credential->keyring, credential->db, check->log_id, &check->chain, err) < 0)
        return -1;
    if (db_is_null(&rows, 0, 0))
        return db_bool(&rows, 0, 2) ? error_set(err, ERROR_DATA_LOSS, TAMPERED "its end is missing")
                                    : 0;
    check->end_sequence = (uint64_t)db_int(&rows, 0, 0);
    check->end_link = db_bytes(&rows, 0, 1);
    return check_end(check, err);
}

static void drop_check(struct check *check)
{
    chain_wipe(&check->chain);
}

int query_check_audit(struct rpc_call *call, const Berth__V1__CheckAuditRequest *request,
                      Berth__V1__AuditSummary *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    AUTO(drop_check)
    struct check check = {.log_id = request->log_id, .known_hash = request->known_hash};
    uint8_t known[CRYPTO_HASH_SIZE];
    if (*request->known_hash && !hex_decode(request->known_hash, known, sizeof(known)))
        return error_set(err, ERROR_INVALID, "known_hash is not 64 hex digits");
    if (id_check(request->log_id, "log_id", err) < 0 || begin_check(call, &check, err) < 0)
        return -1;
    int checked;
    do {
        if (rpc_call_cancelled(call))
            return error_set(err, ERROR_CANCELLED, "the check was cancelled");
        checked = check_batch(credential->db, &check, err);
        if (checked < 0)
            return -1;
    } while (checked > 0 && check.chain.sequence <= check.end_sequence);

    if (check.chain.sequence < check.end_sequence)
        return error_set(err, ERROR_DATA_LOSS, TAMPERED "record %" PRIu64 " is missing",
                         check.chain.sequence + 1);
    if (*check.known_hash)
        return error_set(err, ERROR_DATA_LOSS, "no record in the audit log has the hash %.64s",
                         check.known_hash);
    reply->records = check.chain.sequence;
    reply->hash = arena_strdup(rpc_call_arena(call), check.hash);
    return 0;
}

int query_refused_rules(struct rpc_call *call, const Berth__V1__Owner *sandbox,
                        Berth__V1__SuggestedRules *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct db_rows rows;
    if (owner_check(sandbox, BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX, err) < 0 ||
        db_query(
            credential->db,
            "SELECT DISTINCT rule COLLATE \"C\" FROM audit_records"
            " WHERE log_id = $1 AND sandbox_id = $2 AND rule <> ''"
            /* A wildcard can only be a guest's, recorded by an older gateway. */
            " AND strpos(rule, '*') = 0 ORDER BY 1 LIMIT $3",
            DB_ARGS(DB_TEXT(sandbox->project_id), DB_TEXT(sandbox->sandbox_id), DB_INT(RULES_MAX)),
            rpc_call_arena(call), &rows, err) < 0)
        return -1;
    reply->allow = arena_alloc(rpc_call_arena(call), (size_t)rows.count, sizeof(*reply->allow));
    if (!reply->allow)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        reply->allow[reply->n_allow++] = db_text(&rows, row, 0);
    return 0;
}
