#include "services/credential/keys/keyring.h"

#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/random.h"
#include "lib/text/text.h"

#define WRAPPED_SIZE (CRYPTO_KEY_SIZE + CRYPTO_SEAL_OVERHEAD)
#define CONTEXT_SIZE 256
#define ATTEMPTS_MAX 5

#define CURRENT_MASTER "SELECT id FROM master_keys ORDER BY generation DESC LIMIT 1"

struct keyring {
    char path[PATH_MAX];
    pthread_mutex_t mutex;
    struct master_keys masters;
};

int keyring_new(const char *master_path, struct keyring **out, struct error *err)
{
    AUTO(drop_memory) struct keyring *keyring = calloc(1, sizeof(*keyring));
    if (!keyring)
        return error_no_memory(err);
    if (file_path(keyring->path, err, "%s", master_path) < 0)
        return -1;
    pthread_mutex_init(&keyring->mutex, NULL);
    *out = TAKE(keyring);
    return 0;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    master_keys_wipe(&keyring->masters);
    pthread_mutex_destroy(&keyring->mutex);
    free(keyring);
}

/* Reads the file again for a key that it does not know, which another replica may have added. */
static int find_master(struct keyring *keyring, const char *id, struct data_key *out,
                       struct error *err)
{
    LOCKED(&keyring->mutex);
    if (!master_keys_find(&keyring->masters, id)) {
        AUTO(master_keys_wipe) struct master_keys fresh = {0};
        if (master_file_read(keyring->path, &fresh, err) < 0)
            return error_set(err, ERROR_PRECONDITION,
                             "the database is encrypted under master key %s, but %s", id,
                             err->message);
        if (!master_keys_find(&fresh, id))
            return error_set(err, ERROR_PRECONDITION,
                             "the database is encrypted under master key %s, which is not in %s: "
                             "restore that file, or set BERTH_MASTER_KEY_FILE",
                             id, keyring->path);
        keyring->masters = fresh;
    }
    memcpy(out->bytes, master_keys_find(&keyring->masters, id)->key, CRYPTO_KEY_SIZE);
    return 0;
}

static int adopt_first_master(struct keyring *keyring, struct db *db, struct error *err)
{
    AUTO(master_keys_wipe) struct master_keys keys = {0};
    if (master_file_read(keyring->path, &keys, err) < 0) {
        if (err->kind != ERROR_NOT_FOUND || master_file_extend(keyring->path, 0, err) < 0 ||
            master_file_read(keyring->path, &keys, err) < 0)
            return -1;
        log_info("made the master key %s: back it up apart from the database", keyring->path);
    }
    return db_execute(db, "INSERT INTO master_keys VALUES ($1, 1) ON CONFLICT DO NOTHING",
                      DB_ARGS(DB_TEXT(keys.keys[keys.count - 1].id)), err);
}

static int list_masters(struct db *db, struct arena *arena, struct db_rows *out, struct error *err)
{
    return db_query(db, "SELECT id FROM master_keys", NULL, arena, out, err);
}

int keyring_start(struct keyring *keyring, struct db *db, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (list_masters(db, &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0 &&
        (adopt_first_master(keyring, db, err) < 0 || list_masters(db, &arena, &rows, err) < 0))
        return -1;
    for (int row = 0; row < rows.count; row++) {
        AUTO(data_key_wipe) struct data_key master = {0};
        if (find_master(keyring, db_text(&rows, row, 0), &master, err) < 0)
            return -1;
    }
    return 0;
}

static const char *context_of(const char *id, char out[CONTEXT_SIZE])
{
    text_format(out, CONTEXT_SIZE, "data key %s", id);
    return out;
}

static int wrap(struct keyring *keyring, const char *master_id, const char *id,
                const struct data_key *key, uint8_t out[WRAPPED_SIZE], struct error *err)
{
    char context[CONTEXT_SIZE];
    AUTO(data_key_wipe) struct data_key master = {0};
    if (find_master(keyring, master_id, &master, err) < 0)
        return -1;
    return crypto_seal(master.bytes, context_of(id, context), key->bytes, CRYPTO_KEY_SIZE, out,
                       err);
}

int keyring_unwrap(struct keyring *keyring, const struct db_rows *rows, int row, int column,
                   struct data_key *out, struct error *err)
{
    char context[CONTEXT_SIZE];
    context_of(db_text(rows, row, column), context);
    ProtobufCBinaryData wrapped = db_bytes(rows, row, column + 2);
    if (wrapped.len != WRAPPED_SIZE)
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged", context);
    AUTO(data_key_wipe) struct data_key master = {0};
    if (find_master(keyring, db_text(rows, row, column + 1), &master, err) < 0)
        return -1;
    return crypto_open(master.bytes, context, wrapped.data, wrapped.len, out->bytes, err);
}

/* Returns 1, or 0 if another made the key first or the master key was retired meanwhile. */
static int make_key(struct keyring *keyring, struct db *db, const char *id, const char *owner_id,
                    struct data_key *out, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(db, CURRENT_MASTER, NULL, &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_DATA_LOSS, "the database names no master key");
    const char *master_id = db_text(&rows, 0, 0);

    uint8_t wrapped[WRAPPED_SIZE];
    random_fill(out->bytes, CRYPTO_KEY_SIZE);
    if (wrap(keyring, master_id, id, out, wrapped, err) < 0)
        return -1;
    return db_execute(db,
                      "INSERT INTO data_keys (id, owner_id, master_id, wrapped)"
                      " SELECT $1, $2, id, $4 FROM master_keys WHERE id = $3 FOR KEY SHARE"
                      " ON CONFLICT DO NOTHING",
                      DB_ARGS(DB_TEXT(id), DB_TEXT(owner_id), DB_TEXT(master_id),
                              DB_BYTES(wrapped, sizeof(wrapped))),
                      err);
}

int keyring_get(struct keyring *keyring, struct db *db, const char *id, const char *owner_id,
                struct data_key *out, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        struct db_rows rows;
        if (db_query(db, "SELECT " KEYRING_COLUMNS " FROM data_keys k WHERE id = $1",
                     DB_ARGS(DB_TEXT(id)), &arena, &rows, err) < 0)
            return -1;
        if (rows.count > 0)
            return keyring_unwrap(keyring, &rows, 0, 0, out, err);
        int made = make_key(keyring, db, id, owner_id, out, err);
        if (made != 0)
            return made < 0 ? -1 : 0;
    }
    return error_set(err, ERROR_CONFLICT, "the data key %s keeps changing", id);
}

int keyring_forget(struct db *db, const char *owner_id, struct error *err)
{
    int deleted = db_execute(db, "DELETE FROM data_keys WHERE owner_id = $1 AND owner_id <> ''",
                             DB_ARGS(DB_TEXT(owner_id)), err);
    return deleted < 0 ? -1 : 0;
}

/* Makes the file's last key the one that wraps, after adding one if there is nothing else to do. */
static int promote_master(struct keyring *keyring, struct db *db, char out_id[MASTER_ID_SIZE],
                          struct error *err)
{
    AUTO(master_keys_wipe) struct master_keys keys = {0};
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows in_use;
    if (master_file_read(keyring->path, &keys, err) < 0 ||
        list_masters(db, &arena, &in_use, err) < 0)
        return -1;
    if (in_use.count == 1 && text_equal(db_text(&in_use, 0, 0), keys.keys[keys.count - 1].id) &&
        (master_file_extend(keyring->path, keys.count, err) < 0 ||
         master_file_read(keyring->path, &keys, err) < 0))
        return -1;

    memcpy(out_id, keys.keys[keys.count - 1].id, MASTER_ID_SIZE);
    return db_execute(db,
                      "INSERT INTO master_keys SELECT $1, max(generation) + 1 FROM master_keys"
                      " ON CONFLICT (id) DO UPDATE SET generation = excluded.generation",
                      DB_ARGS(DB_TEXT(out_id)), err);
}

#define OLDER_MASTERS                                                                              \
    "SELECT id FROM master_keys"                                                                   \
    " WHERE generation < (SELECT generation FROM master_keys WHERE id = $1)"

/* Returns how many it found under older master keys. */
static int rewrap_some(struct keyring *keyring, struct db *db, struct keyring_rotation *rotation,
                       struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(db,
                 "SELECT " KEYRING_COLUMNS " FROM data_keys k"
                 " WHERE master_id IN (" OLDER_MASTERS ") LIMIT 256",
                 DB_ARGS(DB_TEXT(rotation->master_id)), &arena, &rows, err) < 0)
        return -1;

    for (int row = 0; row < rows.count; row++) {
        const char *id = db_text(&rows, row, 0);
        ProtobufCBinaryData before = db_bytes(&rows, row, 2);
        uint8_t after[WRAPPED_SIZE];
        AUTO(data_key_wipe) struct data_key key = {0};
        if (keyring_unwrap(keyring, &rows, row, 0, &key, err) < 0 ||
            wrap(keyring, rotation->master_id, id, &key, after, err) < 0)
            return -1;
        int changed = db_execute(
            db, "UPDATE data_keys SET master_id = $2, wrapped = $3 WHERE id = $1 AND wrapped = $4",
            DB_ARGS(DB_TEXT(id), DB_TEXT(rotation->master_id), DB_BYTES(after, sizeof(after)),
                    DB_BYTES(before.data, before.len)),
            err);
        if (changed < 0 || fault_point("credential.rewrap", err) < 0)
            return -1;
        rotation->rewrapped += (uint64_t)changed;
    }
    return rows.count;
}

int keyring_rotate(struct keyring *keyring, struct db *db, struct keyring_rotation *out,
                   struct error *err)
{
    struct keyring_rotation rotation = {0};
    if (promote_master(keyring, db, rotation.master_id, err) < 0)
        return -1;
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        int found;
        do {
            found = rewrap_some(keyring, db, &rotation, err);
        } while (found > 0);
        if (found < 0)
            return -1;
        /* The foreign key refuses this if a data key was just made under an older master key. */
        if (db_execute(db, "DELETE FROM master_keys WHERE id IN (" OLDER_MASTERS ")",
                       DB_ARGS(DB_TEXT(rotation.master_id)), err) >= 0) {
            *out = rotation;
            return 0;
        }
        if (err->kind != ERROR_PRECONDITION)
            break;
    }
    return error_wrap(err, "retire the old master key");
}
