#include "services/credential/audit/audit.h"

#include "lib/fault/fault.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/encoding.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/credential/audit/chain.h"
#include "services/credential/audit/row.h"
#include "services/credential/slot.h"

#define LANES 64
#define GROUP_RECORDS_MAX 2048

/* One caller's records. It lives on that caller's stack. */
struct entry {
    struct entry *next;
    const char *log_id;
    const Berth__V1__AuditRecord *records;
    size_t count;
    int64_t secret_changes; /* its records hold only while there have been no more than these */
    bool outdated;
    struct error *err;
    bool done;
    int result;
};

/* The logs that share a lane take turns to commit. Whoever finds it free writes for all that wait
 * on the same log, so a lone caller is not handed to another thread. */
struct lane {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct entry *waiting;
    bool writing;

    /* The writer's: where the log that was last written ended. */
    char log_id[ID_SIZE];
    struct chain chain;
};

struct audit {
    struct db *db;
    struct keyring *keyring;
    struct lane lanes[LANES];
};

int audit_new(struct db *db, struct keyring *keyring, struct audit **out, struct error *err)
{
    struct audit *audit = calloc(1, sizeof(*audit));
    if (!audit)
        return error_no_memory(err);
    audit->db = db;
    audit->keyring = keyring;
    for (size_t i = 0; i < LANES; i++) {
        pthread_mutex_init(&audit->lanes[i].mutex, NULL);
        pthread_cond_init(&audit->lanes[i].changed, NULL);
    }
    *out = audit;
    return 0;
}

void audit_free(struct audit *audit)
{
    if (!audit)
        return;
    for (size_t i = 0; i < LANES; i++) {
        chain_wipe(&audit->lanes[i].chain);
        pthread_cond_destroy(&audit->lanes[i].changed);
        pthread_mutex_destroy(&audit->lanes[i].mutex);
    }
    free(audit);
}

static int encode_entry(const struct entry *entry, char *now, struct chain *chain,
                        struct row_writer *rows, struct error *err)
{
    for (size_t i = 0; i < entry->count; i++) {
        uint8_t hash[CRYPTO_HASH_SIZE];
        Berth__V1__AuditRecord record = entry->records[i];
        record.time = now;
        record.sequence = chain->sequence + 1;
        if (chain_advance(chain, &record, hash, err) < 0 || row_add(rows, &record, hash, err) < 0)
            return -1;
    }
    return 0;
}

/* Of a log's end, from `before` to where `chain` is. Rows are inserted only if it succeeds. */
struct move {
    const char *log_id;
    uint64_t before;
    const struct chain *chain;
    int64_t secret_changes;
};

#define MOVE_SQL                                                                                   \
    "WITH moved AS (UPDATE audit_logs SET sequence = $3, link = $4"                                \
    "  WHERE id = $1 AND sequence = $2 AND (SELECT count FROM secret_changes) <= $5 RETURNING id)"
#define MOVE_ARGS(move)                                                                            \
    DB_TEXT((move)->log_id), DB_INT((move)->before), DB_INT((move)->chain->sequence),              \
        DB_BYTES((move)->chain->link, CRYPTO_HASH_SIZE), DB_INT((move)->secret_changes)

/* The usual case, which is spared the cost of JSON at both ends. */
static int insert_row(struct db *db, const struct move *move, const struct row_writer *rows,
                      struct error *err)
{
    const Berth__V1__AuditRecord *r = &rows->last;
    char kind[PROTOJSON_NAME_SIZE], hash[CHAIN_HASH_TEXT_SIZE];
    hex_encode(rows->last_hash, sizeof(rows->last_hash), hash);
    return db_execute(
        db,
        MOVE_SQL " INSERT INTO audit_records SELECT id, $3, $6, $7, $8, $9, $10, $11, $12, $13,"
                 "  $14, $15, $16, $17, $18, $19, $20, $21 FROM moved",
        DB_ARGS(MOVE_ARGS(move), DB_TEXT(r->time), DB_TEXT(row_kind_name(r->kind, kind)),
                DB_TEXT(r->sandbox_id), DB_TEXT(r->actor), DB_TEXT(r->action), DB_TEXT(r->secret),
                DB_INT(r->secret_version), DB_TEXT(r->host), DB_INT(r->port), DB_TEXT(r->method),
                DB_TEXT(r->path), DB_TEXT(r->detail), DB_TEXT(r->rule), DB_INT(r->omitted),
                DB_TEXT(hash), DB_BYTES(rows->before_last, rows->before_last_size)),
        err);
}

static int insert_rows(struct db *db, const struct move *move, struct row_writer *rows,
                       struct error *err)
{
    if (row_finish(rows, err) < 0)
        return -1;
    return db_execute(
        db,
        MOVE_SQL
        " INSERT INTO audit_records"
        " SELECT moved.id, r.sequence, r.time, r.kind, r.sandbox_id, r.actor, r.action, r.secret,"
        "  r.secret_version, r.host, r.port, r.method, r.path, r.detail, r.rule, r.omitted, r.hash,"
        "  decode(split_part($7, ',', r.ordinality::integer), 'hex')"
        " FROM moved, json_populate_recordset(NULL::audit_records, $6) WITH ORDINALITY r",
        DB_ARGS(MOVE_ARGS(move), DB_TEXT(rows->records.data), DB_TEXT(rows->earlier.data)), err);
}

/* Appends in one statement. Returns 0, having written nothing, if the log no longer ends where
 * `chain` did, or if `guarded` and an entry has become outdated. */
static int insert_group(struct db *db, const struct entry *group, bool guarded, struct chain *chain,
                        struct error *err)
{
    uint64_t before = chain->sequence;
    int64_t secret_changes = AUDIT_UNCONDITIONAL;
    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    AUTO(row_writer_free) struct row_writer rows = {0};
    for (const struct entry *entry = group; entry; entry = entry->next) {
        if (guarded && entry->secret_changes < secret_changes)
            secret_changes = entry->secret_changes;
        if (!entry->outdated && encode_entry(entry, now, chain, &rows, err) < 0)
            return -1;
    }
    if (chain->sequence == before)
        return 0;
    if (fault_point("credential.audit", err) < 0)
        return -1;
    const struct move move = {group->log_id, before, chain, secret_changes};
    return row_is_alone(&rows) ? insert_row(db, &move, &rows, err)
                               : insert_rows(db, &move, &rows, err);
}

/* Locks the log's end, which is made on first use, and reads it. Marks the outdated entries. */
static int lock_chain(struct audit *audit, struct db *transaction, struct entry *group,
                      struct chain *out, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (chain_open(audit->keyring, transaction, group->log_id, out, err) < 0 ||
        db_query(transaction,
                 "INSERT INTO audit_logs AS log VALUES ($1, 0, $2)"
                 " ON CONFLICT (id) DO UPDATE SET sequence = log.sequence"
                 " RETURNING sequence, link, (SELECT count FROM secret_changes)",
                 DB_ARGS(DB_TEXT(group->log_id), DB_BYTES(out->link, sizeof(out->link))), &arena,
                 &rows, err) < 0)
        return -1;
    ProtobufCBinaryData link = db_bytes(&rows, 0, 1);
    if (link.len != sizeof(out->link))
        return error_set(err, ERROR_DATA_LOSS, "the end of audit log %s is damaged", group->log_id);
    out->sequence = (uint64_t)db_int(&rows, 0, 0);
    memcpy(out->link, link.data, link.len);
    for (struct entry *entry = group; entry; entry = entry->next)
        entry->outdated = entry->secret_changes < db_int(&rows, 0, 2);
    return 0;
}

static int commit_locked(struct audit *audit, struct db **transaction, struct entry *group,
                         struct chain *chain, struct error *err)
{
    if (lock_chain(audit, *transaction, group, chain, err) < 0 ||
        insert_group(*transaction, group, false, chain, err) < 0)
        return error_wrap(err, "write the audit log");
    return db_commit(transaction, err);
}

/* One round trip while this replica is the log's only writer. Otherwise it takes the lock, so that
 * a busier replica cannot starve it. */
static int commit_group(struct audit *audit, struct lane *lane, struct entry *group,
                        struct error *err)
{
    bool known = text_equal(lane->log_id, group->log_id);
    lane->log_id[0] = '\0';
    int inserted = known ? insert_group(audit->db, group, true, &lane->chain, err) : 0;
    if (inserted < 0)
        return error_wrap(err, "write the audit log");
    if (inserted == 0) {
        AUTO(db_rollback) struct db *transaction = NULL;
        if (db_begin(audit->db, &transaction, err) < 0 ||
            commit_locked(audit, &transaction, group, &lane->chain, err) < 0)
            return -1;
    }
    TEXT_COPY(lane->log_id, group->log_id);
    return 0;
}

/* Unlinks the entry that has waited longest, and the later ones for its log. */
static struct entry *take_group(struct lane *lane)
{
    struct entry *group = NULL;
    struct entry **tail = &group;
    size_t count = 0;
    for (struct entry **link = &lane->waiting; *link && count < GROUP_RECORDS_MAX;) {
        struct entry *entry = *link;
        if (group && !text_equal(entry->log_id, group->log_id)) {
            link = &entry->next;
            continue;
        }
        *link = TAKE(entry->next);
        *tail = entry;
        tail = &entry->next;
        count += entry->count;
    }
    return group;
}

/* Called with the mutex held, which it lets go of while it writes. */
static void write_next_group(struct audit *audit, struct lane *lane)
{
    struct entry *group = take_group(lane);
    struct error err;
    lane->writing = true;
    pthread_mutex_unlock(&lane->mutex);
    int result = commit_group(audit, lane, group, &err);
    pthread_mutex_lock(&lane->mutex);
    lane->writing = false;

    for (struct entry *entry = group; entry; entry = entry->next) {
        if (result < 0)
            *entry->err = err;
        entry->result = result;
        entry->done = true;
    }
    pthread_cond_broadcast(&lane->changed);
}

int audit_append(struct audit *audit, const char *log_id, const Berth__V1__AuditRecord *records,
                 size_t count, int64_t secret_changes, struct error *err)
{
    if (count == 0)
        return 0;
    struct entry entry = {
        .log_id = log_id,
        .records = records,
        .count = count,
        .secret_changes = secret_changes,
        .err = err,
    };
    struct lane *lane = &audit->lanes[slot_of(log_id, LANES)];
    LOCKED(&lane->mutex);
    struct entry **link = &lane->waiting;
    while (*link)
        link = &(*link)->next;
    *link = &entry;

    while (!entry.done) {
        if (lane->writing)
            pthread_cond_wait(&lane->changed, &lane->mutex);
        else
            write_next_group(audit, lane);
    }
    return entry.result < 0 ? -1 : entry.outdated;
}

int audit_commit_with(struct audit *audit, struct db **transaction, const char *log_id,
                      const Berth__V1__AuditRecord *record, struct error *err)
{
    AUTO(chain_wipe) struct chain chain = {0};
    struct entry entry = {
        .log_id = log_id, .records = record, .count = 1, .secret_changes = AUDIT_UNCONDITIONAL};
    return commit_locked(audit, transaction, &entry, &chain, err);
}

Berth__V1__AuditRecord audit_change(const Berth__V1__Caller *caller, const char *action)
{
    Berth__V1__AuditRecord record = BERTH__V1__AUDIT_RECORD__INIT;
    record.kind = BERTH__V1__AUDIT_RECORD__KIND__KIND_CHANGE;
    record.action = (char *)action;
    if (caller)
        record.actor = caller->key_id;
    return record;
}
