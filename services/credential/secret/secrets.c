#include "services/credential/secret/secrets.h"

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/credential/audit/audit.h"
#include "services/credential/credential.h"
#include "services/credential/owner.h"
#include "services/credential/secret/compose.h"
#include "services/credential/secret/spec.h"
#include "services/credential/secret/stored.h"

#define SECRETS_PER_OWNER_MAX 1000
#define PLACEHOLDER_PREFIX "berth-placeholder-"

static const char *scope_noun(const Berth__V1__Owner *owner)
{
    if (*owner->sandbox_id)
        return "sandbox";
    return *owner->project_id ? "project" : "organisation";
}

/* Begins a transaction in which nobody else changes the owner's secrets. */
static int begin_change(struct credential *credential, const Berth__V1__Owner *owner,
                        struct db **out, struct error *err)
{
    if (db_begin(credential->db, out, err) < 0)
        return -1;
    return db_execute(*out, "SELECT pg_advisory_xact_lock(hashtext('secrets'), hashtext($1))",
                      DB_ARGS(DB_TEXT(owner_id(owner))), err);
}

static int find_one(struct db *db, const Berth__V1__OwnedSecretRef *request, struct arena *arena,
                    struct stored_secret *out, struct error *err)
{
    struct stored_list found;
    if (stored_find(db, request->owner, request->name, arena, &found, err) < 0)
        return -1;
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "the %s has no secret \"%.63s\"",
                         scope_noun(request->owner), request->name);
    *out = found.items[0];
    return 0;
}

static int commit_change(struct rpc_call *call, struct db **transaction,
                         const struct stored_secret *secret, Berth__V1__AuditRecord record,
                         struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    const Berth__V1__Secret *description = secret->description;
    record.sandbox_id = secret->owner.sandbox_id;
    record.secret = description->name;
    record.secret_version = description->version;
    record.detail = "for";
    for (size_t i = 0; record.detail && i < description->n_hosts; i++)
        record.detail = arena_printf(arena, "%s %s", record.detail, description->hosts[i]);
    if (!record.detail)
        return error_no_memory(err);
    return audit_commit_with(credential->audit, transaction, owner_log_id(&secret->owner), &record,
                             err);
}

static int check_room(struct db *transaction, const Berth__V1__Owner *owner, struct error *err)
{
    int count = db_execute(
        transaction,
        "SELECT FROM secrets WHERE org_id = $1 AND project_id = $2 AND sandbox_id = $3",
        DB_ARGS(DB_TEXT(owner->org_id), DB_TEXT(owner->project_id), DB_TEXT(owner->sandbox_id)),
        err);
    if (count >= SECRETS_PER_OWNER_MAX)
        return error_set(err, ERROR_EXHAUSTED, "the %s has %d secrets, which is the limit",
                         scope_noun(owner), SECRETS_PER_OWNER_MAX);
    return count < 0 ? -1 : 0;
}

/* `previous` may be NULL. */
static int describe_version(const Berth__V1__StoreSecretRequest *request,
                            const Berth__V1__Secret *previous, struct arena *arena,
                            Berth__V1__Secret *out, struct error *err)
{
    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    if (previous)
        *out = *previous;
    if (previous && spec_is_value_only(request->secret)) {
        if (spec_is_expired(previous))
            return error_set(err, ERROR_PRECONDITION,
                             "the secret %s expired at %s: set it in full to renew it",
                             previous->name, previous->expires_at);
        if (previous->composed && compose_check(request->secret->value, err) < 0)
            return -1;
    } else if (spec_describe(request->secret, arena, out, err) < 0) {
        return -1;
    }
    out->scope = owner_scope(request->owner);
    out->sandbox_id = request->owner->sandbox_id;
    out->version++;
    out->updated_at = arena_strdup(arena, now);
    if (!previous)
        out->created_at = out->updated_at;
    return out->updated_at ? 0 : error_no_memory(err);
}

int secrets_store(struct rpc_call *call, const Berth__V1__StoreSecretRequest *request,
                  Berth__V1__Secret *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    if (!request->secret)
        return error_set(err, ERROR_INVALID, "the request has no secret");
    AUTO(db_rollback) struct db *transaction = NULL;
    struct stored_list found;
    if (owner_check(request->owner, BERTH__V1__SECRET__SCOPE__SCOPE_ORG, err) < 0 ||
        spec_check_value(request->secret, err) < 0 ||
        begin_change(credential, request->owner, &transaction, err) < 0 ||
        stored_find(transaction, request->owner, request->secret->name, arena, &found, err) < 0)
        return -1;

    /* A new version keeps the bucket, so that setting a secret does not refill its rate. */
    const struct stored_secret *previous = found.count > 0 ? found.items : NULL;
    char new_bucket_id[ID_SIZE];
    id_generate(new_bucket_id);
    struct stored_secret secret = {
        .owner = *request->owner,
        .description = reply,
        .bucket_id = previous ? previous->bucket_id : new_bucket_id,
    };
    if (describe_version(request, previous ? previous->description : NULL, arena, reply, err) < 0 ||
        (previous ? stored_delete(transaction, previous, err)
                  : check_room(transaction, request->owner, err)) < 0 ||
        stored_insert(credential->keyring, transaction, &secret, request->secret->value, err) < 0)
        return -1;
    return commit_change(call, &transaction, &secret, audit_change(request->caller, "secret.set"),
                         err);
}

int secrets_describe(struct rpc_call *call, const Berth__V1__OwnedSecretRef *request,
                     Berth__V1__Secret *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct stored_secret secret;
    if (owner_check(request->owner, BERTH__V1__SECRET__SCOPE__SCOPE_ORG, err) < 0 ||
        find_one(credential->db, request, rpc_call_arena(call), &secret, err) < 0)
        return -1;
    *reply = *secret.description;
    return 0;
}

int secrets_list(struct rpc_call *call, const Berth__V1__DescribeSecretsRequest *request,
                 Berth__V1__ListSecretsResponse *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    const Berth__V1__Owner *owner = request->owner;
    struct db_page page;
    struct db_rows rows;
    if (owner_check(owner, BERTH__V1__SECRET__SCOPE__SCOPE_PROJECT, err) < 0 ||
        db_page_begin(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(credential->db,
                 "SELECT place, description FROM secrets,"
                 " concat_ws(',', name, project_id, sandbox_id) place"
                 " WHERE org_id = $1 AND project_id IN ('', $2)"
                 " AND ($3 = '' OR sandbox_id IN ('', $3)) AND place COLLATE \"C\" > $4"
                 " ORDER BY place COLLATE \"C\" LIMIT $5",
                 DB_ARGS(DB_TEXT(owner->org_id), DB_TEXT(owner->project_id),
                         DB_TEXT(owner->sandbox_id), DB_TEXT(page.after), DB_INT(page.limit)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, 0);
    reply->secrets = arena_alloc(arena, (size_t)rows.count, sizeof(*reply->secrets));
    if (!reply->secrets)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        reply->secrets[row] = db_message(&rows, row, 1, &berth__v1__secret__descriptor);
        if (!reply->secrets[row])
            return error_set(err, ERROR_DATA_LOSS, "the stored secret %s is damaged",
                             db_text(&rows, row, 0));
    }
    reply->n_secrets = (size_t)rows.count;
    return 0;
}

int secrets_remove(struct rpc_call *call, const Berth__V1__OwnedSecretRef *request,
                   Berth__V1__Empty *reply, struct error *err)
{
    AUTO(db_rollback) struct db *transaction = NULL;
    struct stored_secret secret;
    if (owner_check(request->owner, BERTH__V1__SECRET__SCOPE__SCOPE_ORG, err) < 0 ||
        begin_change(rpc_call_context(call), request->owner, &transaction, err) < 0 ||
        find_one(transaction, request, rpc_call_arena(call), &secret, err) < 0 ||
        stored_delete(transaction, &secret, err) < 0)
        return -1;
    return commit_change(call, &transaction, &secret,
                         audit_change(request->caller, "secret.delete"), err);
}

static int copy_secret(struct rpc_call *call, struct stored_secret secret,
                       const Berth__V1__Owner *child, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    AUTO(db_rollback) struct db *transaction = NULL;
    ProtobufCBinaryData value;
    struct stored_list copies;
    if (stored_open(credential->keyring, &secret, arena, &value, err) < 0 ||
        begin_change(credential, child, &transaction, err) < 0 ||
        stored_find(transaction, child, secret.description->name, arena, &copies, err) < 0)
        return -1;
    if (copies.count > 0)
        return 0;

    secret.owner = *child;
    secret.description->sandbox_id = child->sandbox_id;
    if (stored_insert(credential->keyring, transaction, &secret, value, err) < 0)
        return -1;
    return commit_change(call, &transaction, &secret, audit_change(NULL, "secret.inherit"), err);
}

int secrets_inherit(struct rpc_call *call, const Berth__V1__InheritSecretsRequest *request,
                    Berth__V1__Empty *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct stored_list own;
    if (owner_check(request->parent, BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX, err) < 0 ||
        id_check(request->child_sandbox_id, "child_sandbox_id", err) < 0 ||
        stored_find(credential->db, request->parent, NULL, rpc_call_arena(call), &own, err) < 0)
        return -1;
    Berth__V1__Owner child = *request->parent;
    child.sandbox_id = request->child_sandbox_id;
    for (size_t i = 0; i < own.count; i++) {
        if (copy_secret(call, own.items[i], &child, err) < 0)
            return -1;
    }
    return 0;
}

static int describe_grant(const Berth__V1__Secret *secret, struct arena *arena,
                          Berth__V1__Grant *out, struct error *err)
{
    Berth__V1__Policy rules = BERTH__V1__POLICY__INIT;
    if (spec_rules(secret, arena, &rules, err) < 0)
        return -1;
    out->secret = secret->name;
    out->rules = rules.allow;
    out->n_rules = rules.n_allow;
    out->env = secret->env;
    if (*secret->env)
        out->placeholder = arena_printf(arena, PLACEHOLDER_PREFIX "%s", secret->name);
    return 0;
}

static bool has_secret(const struct stored_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (text_equal(list->items[i].description->name, name))
            return true;
    }
    return false;
}

int secrets_resolve_grants(struct rpc_call *call, const Berth__V1__ResolveGrantsRequest *request,
                           Berth__V1__Grants *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct stored_list found;
    if (owner_check(request->sandbox, BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX, err) < 0 ||
        stored_find_nearest(credential->db, request->sandbox, request->secrets, request->n_secrets,
                            arena, &found, err) < 0)
        return -1;

    reply->grants = arena_messages(arena, &berth__v1__grant__descriptor, found.count);
    reply->unknown = arena_alloc(arena, request->n_secrets, sizeof(*reply->unknown));
    if (!reply->grants || !reply->unknown)
        return error_no_memory(err);
    for (size_t i = 0; i < found.count; i++) {
        if (describe_grant(found.items[i].description, arena, reply->grants[i], err) < 0)
            return -1;
    }
    reply->n_grants = found.count;
    for (size_t i = 0; i < request->n_secrets; i++) {
        if (!has_secret(&found, request->secrets[i]))
            reply->unknown[reply->n_unknown++] = request->secrets[i];
    }
    return 0;
}
