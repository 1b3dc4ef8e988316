#include "services/credential/keys/authority.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/id.h"
#include "services/credential/audit/audit.h"
#include "services/credential/credential.h"
#include "services/credential/keys/bundle_cache.h"
#include "services/credential/keys/keyring.h"
#include "services/credential/keys/x509.h"

#define DAY_MS (UINT64_C(24) * 60 * 60 * 1000)
#define OVERLAP_DEFAULT_DAYS 7
#define OVERLAP_MAX_DAYS 365
#define LEAF_REUSE_MS DAY_MS
#define AUTHORITIES_MAX 16

/* Authority `a` is trusted until the leaves that it signed are out of use. */
#define RETIRED                                                                                    \
    "EXISTS (SELECT FROM authorities later WHERE later.project_id = a.project_id"                  \
    " AND later.number > a.number AND later.signs_from < now() - interval '25 hours')"

#define SEAL_CONTEXT "certificate authority"

struct new_authority {
    const char *project_id;
    int number;
    uint64_t delay_ms;
};

static int add_authority(struct credential *credential, struct db *transaction,
                         struct new_authority wanted, struct arena *arena,
                         Berth__V1__AuthorityRotation *out, struct error *err)
{
    const char *key_id = arena_printf(arena, "authority/%s/%d", wanted.project_id, wanted.number);
    if (!key_id)
        return error_no_memory(err);
    AUTO(data_key_wipe) struct data_key key = {0};
    struct x509_authority made;
    ProtobufCBinaryData sealed;
    struct db_rows rows;
    if (x509_make_authority(wanted.project_id, wanted.number, arena, &made, err) < 0 ||
        keyring_get(credential->keyring, transaction, key_id, wanted.project_id, &key, err) < 0 ||
        crypto_seal_bytes(key.bytes, SEAL_CONTEXT, made.private_key, arena, &sealed, err) < 0 ||
        db_query(transaction,
                 "INSERT INTO authorities"
                 " (project_id, number, data_key_id, certificate, sealed_key, signs_from)"
                 " VALUES ($1, $2, $3, $4, $5, now() + $6 * interval '1 millisecond')"
                 " RETURNING certificate, " DB_RFC3339("signs_from"),
                 DB_ARGS(DB_TEXT(wanted.project_id), DB_INT(wanted.number), DB_TEXT(key_id),
                         DB_TEXT(made.certificate), DB_BYTES(sealed.data, sealed.len),
                         DB_INT(wanted.delay_ms)),
                 arena, &rows, err) < 0)
        return -1;
    out->certificate = db_text(&rows, 0, 0);
    out->signs_from = db_text(&rows, 0, 1);
    return 0;
}

/* Holds a project's authorities still until the transaction ends, making the first if there is
 * none. Returns the highest number. */
static int lock_authorities(struct credential *credential, struct db *transaction,
                            const char *project_id, struct arena *arena, struct error *err)
{
    struct db_rows rows;
    if (db_execute(transaction, "SELECT pg_advisory_xact_lock(hashtext('authority'), hashtext($1))",
                   DB_ARGS(DB_TEXT(project_id)), err) < 0 ||
        db_query(transaction, "SELECT max(number) FROM authorities WHERE project_id = $1",
                 DB_ARGS(DB_TEXT(project_id)), arena, &rows, err) < 0)
        return -1;
    if (!db_is_null(&rows, 0, 0))
        return (int)db_int(&rows, 0, 0);
    Berth__V1__AuthorityRotation unused;
    struct new_authority first = {.project_id = project_id, .number = 1};
    return add_authority(credential, transaction, first, arena, &unused, err) < 0 ? -1 : 1;
}

/* Runs a query on a project's authorities, making the first if it finds none. */
static int query_authorities(struct rpc_call *call, const char *sql, const char *project_id,
                             struct db_rows *out, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    int found = db_query(credential->db, sql, DB_ARGS(DB_TEXT(project_id)), arena, out, err);
    if (found != 0)
        return found < 0 ? -1 : 0;

    AUTO(db_rollback) struct db *transaction = NULL;
    if (db_begin(credential->db, &transaction, err) < 0 ||
        lock_authorities(credential, transaction, project_id, arena, err) < 0 ||
        db_commit(&transaction, err) < 0 ||
        db_query(credential->db, sql, DB_ARGS(DB_TEXT(project_id)), arena, out, err) < 0)
        return -1;
    if (out->count == 0)
        return error_set(err, ERROR_CONFLICT, "project %s has no authority in force", project_id);
    return 0;
}

int authority_get_bundle(struct rpc_call *call, const Berth__V1__ProjectRef *request,
                         Berth__V1__TrustBundle *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    if (id_check(request->project_id, "project_id", err) < 0)
        return -1;
    char *bundle = bundle_cache_get(credential->bundles, request->project_id, rpc_call_arena(call));
    if (!bundle) {
        int64_t read_at_ms = clock_now_ms();
        struct db_rows rows;
        if (query_authorities(call,
                              "SELECT string_agg(certificate, '' ORDER BY number)"
                              " FROM authorities a WHERE project_id = $1 AND NOT " RETIRED
                              " GROUP BY project_id",
                              request->project_id, &rows, err) < 0)
            return -1;
        bundle = db_text(&rows, 0, 0);
        bundle_cache_put(credential->bundles, request->project_id, bundle, read_at_ms);
    }
    reply->certificates = bundle;
    return 0;
}

int authority_issue(struct rpc_call *call, const Berth__V1__IssueCertificateRequest *request,
                    Berth__V1__IssuedCertificate *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_rows rows;
    if (id_check(request->project_id, "project_id", err) < 0 ||
        query_authorities(call,
                          "SELECT a.certificate, a.sealed_key, " KEYRING_COLUMNS
                          " FROM authorities a JOIN data_keys k ON k.id = a.data_key_id"
                          " WHERE a.project_id = $1 AND a.signs_from <= now()"
                          " ORDER BY a.number DESC LIMIT 1",
                          request->project_id, &rows, err) < 0)
        return -1;

    AUTO(data_key_wipe) struct data_key key = {0};
    struct x509_authority signer = {.certificate = db_text(&rows, 0, 0)};
    if (keyring_unwrap(credential->keyring, &rows, 0, 2, &key, err) < 0 ||
        crypto_open_bytes(key.bytes, SEAL_CONTEXT, db_bytes(&rows, 0, 1), arena,
                          &signer.private_key, err) < 0)
        return -1;
    reply->reuse_ms = LEAF_REUSE_MS;
    return x509_issue(&signer, request->name, request->public_key, arena, &reply->certificate, err);
}

static int choose_overlap(const Berth__V1__RotateAuthorityRequest *rotation, uint64_t *out_ms,
                          struct error *err)
{
    if (rotation->immediate && rotation->overlap_ms > 0)
        return error_set(err, ERROR_INVALID, "give overlap_ms or immediate, not both");
    if (rotation->overlap_ms > OVERLAP_MAX_DAYS * DAY_MS)
        return error_set(err, ERROR_INVALID, "overlap_ms may be at most %d days", OVERLAP_MAX_DAYS);
    bool given = rotation->immediate || rotation->overlap_ms > 0;
    *out_ms = given ? rotation->overlap_ms : OVERLAP_DEFAULT_DAYS * DAY_MS;
    return 0;
}

/* Deletes the retired authorities, or with `all` every one, and checks that another fits. */
static int make_room(struct db *transaction, const char *project_id, bool all, struct error *err)
{
    if (db_execute(transaction,
                   "DELETE FROM data_keys WHERE id IN (SELECT data_key_id FROM authorities a"
                   " WHERE project_id = $1 AND ($2 OR " RETIRED "))",
                   DB_ARGS(DB_TEXT(project_id), DB_BOOL(all)), err) < 0)
        return -1;
    int left = db_execute(transaction, "SELECT FROM authorities WHERE project_id = $1",
                          DB_ARGS(DB_TEXT(project_id)), err);
    if (left >= AUTHORITIES_MAX)
        return error_set(err, ERROR_EXHAUSTED,
                         "%d authorities overlap already: wait, or rotate immediately",
                         AUTHORITIES_MAX);
    return left < 0 ? -1 : 0;
}

int authority_replace(struct rpc_call *call, const Berth__V1__ReplaceAuthorityRequest *request,
                      Berth__V1__AuthorityRotation *reply, struct error *err)
{
    static const Berth__V1__RotateAuthorityRequest defaults =
        BERTH__V1__ROTATE_AUTHORITY_REQUEST__INIT;
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    const Berth__V1__RotateAuthorityRequest *rotation = request->rotation ?: &defaults;
    struct new_authority next = {.project_id = request->project_id};
    AUTO(db_rollback) struct db *transaction = NULL;
    if (id_check(request->project_id, "project_id", err) < 0 ||
        choose_overlap(rotation, &next.delay_ms, err) < 0 ||
        db_begin(credential->db, &transaction, err) < 0)
        return -1;

    int last = lock_authorities(credential, transaction, request->project_id, arena, err);
    next.number = last + 1;
    if (last < 0 || make_room(transaction, request->project_id, rotation->immediate, err) < 0 ||
        add_authority(credential, transaction, next, arena, reply, err) < 0)
        return -1;

    Berth__V1__AuditRecord record = audit_change(request->caller, "authority.rotate");
    record.detail = arena_printf(arena, "authority %d signs from %s%s", next.number,
                                 reply->signs_from, rotation->immediate ? ", alone" : "");
    if (!record.detail)
        return error_no_memory(err);
    if (audit_commit_with(credential->audit, &transaction, request->project_id, &record, err) < 0)
        return -1;
    clock_sleep_ms(BUNDLE_CACHE_MS);
    return 0;
}
