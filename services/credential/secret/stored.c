#include "services/credential/secret/stored.h"

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/credential/keys/keyring.h"
#include "services/credential/owner.h"
#include "services/credential/secret/spec.h"

#define CONTEXT_SIZE 512

enum column {
    COLUMN_ORG,
    COLUMN_PROJECT,
    COLUMN_SANDBOX,
    COLUMN_NAME,
    COLUMN_DESCRIPTION,
    COLUMN_VALUE,
    COLUMN_BUCKET,
    COLUMN_CHANGES,
    COLUMN_KEY,
};

#define COLUMNS_FROM_SECRETS                                                                       \
    "org_id, project_id, sandbox_id, name, description, sealed_value, bucket_id,"                  \
    " (SELECT count FROM secret_changes), " KEYRING_COLUMNS                                        \
    " FROM secrets JOIN data_keys k ON k.id = data_key_id"

static int query(struct db *db, const char *sql, const Berth__V1__Owner *owner, const char *names,
                 struct arena *arena, struct stored_list *out, struct error *err)
{
    struct db_rows *rows = arena_alloc(arena, 1, sizeof(*rows));
    if (!rows)
        return error_no_memory(err);
    if (db_query(db, sql,
                 DB_ARGS(DB_TEXT(owner->org_id), DB_TEXT(owner->project_id),
                         DB_TEXT(owner->sandbox_id), DB_TEXT(names)),
                 arena, rows, err) < 0)
        return -1;
    struct stored_secret *items = arena_alloc(arena, (size_t)rows->count, sizeof(*items));
    if (!items)
        return error_no_memory(err);

    for (int row = 0; row < rows->count; row++) {
        struct stored_secret *secret = &items[row];
        const char *name = db_text(rows, row, COLUMN_NAME);
        berth__v1__owner__init(&secret->owner);
        secret->owner.org_id = db_text(rows, row, COLUMN_ORG);
        secret->owner.project_id = db_text(rows, row, COLUMN_PROJECT);
        secret->owner.sandbox_id = db_text(rows, row, COLUMN_SANDBOX);
        secret->description =
            db_message(rows, row, COLUMN_DESCRIPTION, &berth__v1__secret__descriptor);
        secret->bucket_id = db_text(rows, row, COLUMN_BUCKET);
        secret->rows = rows;
        secret->row = row;
        if (!secret->description || !text_equal(secret->description->name, name))
            return error_set(err, ERROR_DATA_LOSS, "the stored secret %s is damaged", name);
    }
    *out = (struct stored_list){items, (size_t)rows->count,
                                rows->count ? db_int(rows, 0, COLUMN_CHANGES) : 0};
    return 0;
}

int stored_find(struct db *db, const Berth__V1__Owner *owner, const char *name, struct arena *arena,
                struct stored_list *out, struct error *err)
{
    return query(db,
                 "SELECT " COLUMNS_FROM_SECRETS
                 " WHERE org_id = $1 AND project_id = $2 AND sandbox_id = $3"
                 " AND name = coalesce($4, name) ORDER BY name",
                 owner, name, arena, out, err);
}

int stored_find_nearest(struct db *db, const Berth__V1__Owner *sandbox, char *const *names,
                        size_t count, struct arena *arena, struct stored_list *out,
                        struct error *err)
{
    if (count > STORED_GRANTS_MAX)
        return error_set(err, ERROR_INVALID, "a sandbox may be granted at most %d secrets",
                         STORED_GRANTS_MAX);
    AUTO(buffer_free) struct buffer list = {0};
    for (size_t i = 0; i < count; i++) {
        if (spec_name_is_valid(names[i]))
            buffer_printf(&list, "%s,", names[i]);
    }
    if (buffer_check(&list, err) < 0)
        return -1;
    return query(db,
                 "SELECT DISTINCT ON (name) " COLUMNS_FROM_SECRETS
                 " WHERE org_id = $1 AND project_id IN ('', $2) AND sandbox_id IN ('', $3)"
                 " AND name = ANY (string_to_array($4, ','))"
                 " ORDER BY name, sandbox_id = '', project_id = ''",
                 sandbox, list.data, arena, out, err);
}

static int write_context(const struct stored_secret *secret, ProtobufCBinaryData description,
                         char out[CONTEXT_SIZE], struct error *err)
{
    uint8_t hash[CRYPTO_HASH_SIZE];
    char hex[2 * CRYPTO_HASH_SIZE + 1];
    if (crypto_sha256(description.data, description.len, hash, err) < 0)
        return -1;
    hex_encode(hash, sizeof(hash), hex);
    text_format(out, CONTEXT_SIZE, "secret %s/%s/%s/%s %s", secret->owner.org_id,
                secret->owner.project_id, secret->owner.sandbox_id, secret->description->name, hex);
    return 0;
}

int stored_open(struct keyring *keyring, const struct stored_secret *secret, struct arena *arena,
                ProtobufCBinaryData *out, struct error *err)
{
    char context[CONTEXT_SIZE];
    AUTO(data_key_wipe) struct data_key key = {0};
    ProtobufCBinaryData description = db_bytes(secret->rows, secret->row, COLUMN_DESCRIPTION);
    if (write_context(secret, description, context, err) < 0 ||
        keyring_unwrap(keyring, secret->rows, secret->row, COLUMN_KEY, &key, err) < 0)
        return -1;
    return crypto_open_bytes(key.bytes, context, db_bytes(secret->rows, secret->row, COLUMN_VALUE),
                             arena, out, err);
}

int stored_insert(struct keyring *keyring, struct db *transaction,
                  const struct stored_secret *secret, ProtobufCBinaryData value, struct error *err)
{
    const Berth__V1__Owner *owner = &secret->owner;
    AUTO(arena_free) struct arena arena = {0};
    char random_id[ID_SIZE];
    id_generate(random_id);
    const char *key_id = arena_printf(&arena, "secret/%s", random_id);
    ProtobufCBinaryData description = arena_pack(&arena, &secret->description->base);
    if (arena.failed)
        return error_no_memory(err);

    char context[CONTEXT_SIZE];
    AUTO(data_key_wipe) struct data_key key = {0};
    ProtobufCBinaryData sealed;
    if (write_context(secret, description, context, err) < 0 ||
        keyring_get(keyring, transaction, key_id, owner_id(owner), &key, err) < 0 ||
        crypto_seal_bytes(key.bytes, context, value, &arena, &sealed, err) < 0)
        return -1;
    return db_execute(transaction,
                      "INSERT INTO secrets (org_id, project_id, sandbox_id, name, data_key_id,"
                      " description, sealed_value, bucket_id)"
                      " VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
                      DB_ARGS(DB_TEXT(owner->org_id), DB_TEXT(owner->project_id),
                              DB_TEXT(owner->sandbox_id), DB_TEXT(secret->description->name),
                              DB_TEXT(key_id), DB_BYTES(description.data, description.len),
                              DB_BYTES(sealed.data, sealed.len), DB_TEXT(secret->bucket_id)),
                      err);
}

int stored_delete(struct db *db, const struct stored_secret *secret, struct error *err)
{
    return db_execute(db, "DELETE FROM data_keys WHERE id = $1",
                      DB_ARGS(DB_TEXT(db_text(secret->rows, secret->row, COLUMN_KEY))), err);
}
