#pragma once

#include <stdbool.h>

#include "berth/v1/tenancy.pb-c.h"
#include "lib/crypto/crypto.h"
#include "lib/db/db.h"
#include "lib/text/id.h"

/* API keys, and their rows. A key is "e2b_" and lower-case hex, as E2B's SDKs demand. */

#define API_KEY_SIZE 133

void api_key_generate(char out[API_KEY_SIZE]);

/* True for the prefix and 32 to 128 digits. */
bool api_key_is_valid(const char *key);

/* What follows "Bearer", in any case, in an Authorization header; or NULL. Accepts NULL. */
const char *api_key_from_bearer(const char *header);

int api_key_hash(const char *key, uint8_t out[CRYPTO_HASH_SIZE], struct error *err);

struct api_key_grant {
    const char *name;
    Berth__V1__Key__Role role;
    const char *org_id;
    const char *project_id; /* may be NULL for an administrator */
};

/* Stores the key's hash under a new id. */
int api_key_insert(struct db *db, const char *key, struct api_key_grant grant, char out_id[ID_SIZE],
                   struct error *err);

/* Begins a transaction in which nobody else removes an operator's key. */
int api_key_begin(struct db *db, struct db **out, struct error *err);

/* Returns 1 if there is an operator's key, or 0. */
int api_key_has_operator(struct db *db, struct error *err);

/* ERROR_PRECONDITION if such a transaction has left no operator's key. */
int api_key_check_operator_left(struct db *transaction, struct error *err);
