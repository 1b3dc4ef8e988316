#pragma once

#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/db/db.h"
#include "services/credential/keys/master_file.h"

/* Envelope encryption: data keys in the database, wrapped by a master key from a file. Safe from
 * any thread. A `db` below may be a transaction, unless it says otherwise. */
struct keyring;

struct data_key {
    uint8_t bytes[CRYPTO_KEY_SIZE];
};

/* Suits AUTO. */
static inline void data_key_wipe(struct data_key *key)
{
    explicit_bzero(key, sizeof(*key));
}

int keyring_new(const char *master_path, struct keyring **out, struct error *err);

/* Accepts NULL. */
void keyring_free(struct keyring *keyring);

/* Reads the file, which is made only for a new database. It is ERROR_PRECONDITION if the file lacks
 * a key that the database uses. */
int keyring_start(struct keyring *keyring, struct db *db, struct error *err);

/* The data key `id`, made on first use. It lasts until keyring_forget(owner_id), or for good if
 * `owner_id` is empty. */
int keyring_get(struct keyring *keyring, struct db *db, const char *id, const char *owner_id,
                struct data_key *out, struct error *err);

/* For a query that joins data_keys as `k`, and so saves a round trip. */
#define KEYRING_COLUMNS "k.id, k.master_id, k.wrapped"

/* Unwraps the key whose KEYRING_COLUMNS start at `column`. */
int keyring_unwrap(struct keyring *keyring, const struct db_rows *rows, int row, int column,
                   struct data_key *out, struct error *err);

/* Deletes an owner's data keys, and with them all that they seal. */
int keyring_forget(struct db *db, const char *owner_id, struct error *err);

struct keyring_rotation {
    char master_id[MASTER_ID_SIZE];
    uint64_t rewrapped;
};

/* Wraps every data key under the last key in the file, after adding one if that is already so. All
 * stays readable throughout, and a repeat finishes one that was cut short. Not in a transaction. */
int keyring_rotate(struct keyring *keyring, struct db *db, struct keyring_rotation *out,
                   struct error *err);
