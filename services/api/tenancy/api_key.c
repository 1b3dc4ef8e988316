#include "services/api/tenancy/api_key.h"

#include <string.h>

#include "lib/sys/random.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

#define SCHEME "Bearer "
#define PREFIX "e2b_"
#define RANDOM_BYTES 20
#define DIGITS_MIN 32

void api_key_generate(char out[API_KEY_SIZE])
{
    uint8_t random[RANDOM_BYTES];
    random_fill(random, sizeof(random));
    hex_encode(random, sizeof(random), stpcpy(out, PREFIX));
    explicit_bzero(random, sizeof(random));
}

bool api_key_is_valid(const char *key)
{
    const char *digits = text_after(key, PREFIX);
    size_t count = digits ? strspn(digits, "0123456789abcdef") : 0;
    return count >= DIGITS_MIN && digits[count] == '\0' && strlen(key) < API_KEY_SIZE;
}

const char *api_key_from_bearer(const char *header)
{
    if (!header || strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
        return NULL;
    header += strlen(SCHEME);
    return header + strspn(header, " ");
}

int api_key_hash(const char *key, uint8_t out[CRYPTO_HASH_SIZE], struct error *err)
{
    return crypto_sha256(key, strlen(key), out, err);
}

int api_key_insert(struct db *db, const char *key, struct api_key_grant grant, char out_id[ID_SIZE],
                   struct error *err)
{
    uint8_t hash[CRYPTO_HASH_SIZE];
    if (api_key_hash(key, hash, err) < 0)
        return -1;
    id_generate(out_id);
    return db_execute(db,
                      "INSERT INTO api_keys (id, hash, name, role, org_id, project_id)"
                      " VALUES ($1, $2, $3, $4, $5, $6)",
                      DB_ARGS(DB_TEXT(out_id), DB_BYTES(hash, sizeof(hash)), DB_TEXT(grant.name),
                              DB_INT(grant.role), DB_TEXT(grant.org_id), DB_TEXT(grant.project_id)),
                      err);
}

int api_key_begin(struct db *db, struct db **out, struct error *err)
{
    if (db_begin(db, out, err) < 0)
        return -1;
    return db_execute(*out, "SELECT pg_advisory_xact_lock(hashtext('operator keys'), 0)", NULL,
                      err);
}

int api_key_has_operator(struct db *db, struct error *err)
{
    return db_execute(db, "SELECT FROM api_keys WHERE role = $1 LIMIT 1",
                      DB_ARGS(DB_INT(BERTH__V1__KEY__ROLE__ROLE_OPERATOR)), err);
}

int api_key_check_operator_left(struct db *transaction, struct error *err)
{
    int left = api_key_has_operator(transaction, err);
    if (left == 0)
        return error_set(err, ERROR_PRECONDITION,
                         "that would delete the last operator's key: create another first");
    return left < 0 ? -1 : 0;
}
