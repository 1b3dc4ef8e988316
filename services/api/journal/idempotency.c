#include "services/api/journal/idempotency.h"

#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/rpc/server.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "services/api/api.h"
#include "services/api/journal/presence.h"
#include "services/api/tenancy/auth.h"

#define KEY_MAX 255
#define TOKEN_BYTES 12
#define STORE_FOR_MS 60000 /* rides out a restart of PostgreSQL */
#define STORE_PAUSE_MS 200

bool idempotency_token(const struct rpc_call *call, char out[ID_SIZE])
{
    const char *key = rpc_call_metadata(call, "idempotency-key");
    if (!key || !*key)
        return false;

    const struct principal *principal = auth_principal(call);
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s/%s/%s", principal->key_id, principal->project_id, key);
    uint8_t hash[CRYPTO_HASH_SIZE];
    struct error err;
    if (buffer_check(&text, &err) < 0 || crypto_sha256(text.data, text.size, hash, &err) < 0) {
        log_error("hash an Idempotency-Key: %s", err.message);
        return false;
    }
    hex_encode(hash, TOKEN_BYTES, out);
    return true;
}

/* Requests and replies may hold secrets, so what is stored of them is keyed with the caller's API
 * key, of which the database has only a hash. */
static int derive_key(const struct rpc_call *call, uint8_t out[CRYPTO_KEY_SIZE], struct error *err)
{
    const char *header = rpc_call_metadata(call, "authorization");
    const char *space = strrchr(header, ' ');
    const char *api_key = space ? space + 1 : header;
    return crypto_derive_key(api_key, strlen(api_key), "berth idempotency", out, err);
}

static int hash_request(struct rpc_call *call, const ProtobufCMessage *request,
                        uint8_t out[CRYPTO_HASH_SIZE], struct error *err)
{
    uint8_t key[CRYPTO_KEY_SIZE], method_key[CRYPTO_KEY_SIZE];
    const char *method = rpc_call_descriptor(call)->name;
    ProtobufCBinaryData packed = arena_pack(rpc_call_arena(call), request);
    if (!packed.data)
        return error_no_memory(err);
    if (derive_key(call, key, err) < 0 ||
        crypto_hmac(key, method, strlen(method), method_key, err) < 0)
        return -1;
    return crypto_hmac(method_key, packed.data, packed.len, out, err);
}

static int remember(struct rpc_call *call, const char *token, const ProtobufCMessage *request,
                    struct error *err)
{
    if (strlen(rpc_call_metadata(call, "idempotency-key")) > KEY_MAX)
        return error_set(err, ERROR_INVALID, "an Idempotency-Key is at most %d bytes", KEY_MAX);
    uint8_t hash[CRYPTO_HASH_SIZE];
    if (hash_request(call, request, hash, err) < 0)
        return -1;

    /* No wait for the disk: this row only catches a client's mistake, and any later commit
     * carries it along. */
    const struct api *api = rpc_call_context(call);
    int count = db_execute(api->db,
                           "INSERT INTO idempotency_keys AS earlier (token, request_hash)"
                           " SELECT $1, $2 FROM set_config('synchronous_commit', 'off', true)"
                           " ON CONFLICT (token) DO UPDATE SET token = $1"
                           " WHERE earlier.request_hash = $2",
                           DB_ARGS(DB_TEXT(token), DB_BYTES(hash, sizeof(hash))), err);
    if (count == 0)
        return error_set(err, ERROR_PRECONDITION,
                         "this Idempotency-Key was already used for a different request");
    return count < 0 ? -1 : 0;
}

int idempotency_check(struct rpc_call *call, const ProtobufCMessage *request, struct error *err)
{
    char token[ID_SIZE];
    return idempotency_token(call, token) ? remember(call, token, request, err) : 0;
}

static int read_reply(struct rpc_call *call, const char *token, ProtobufCMessage **out,
                      struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT reply FROM idempotency_keys WHERE token = $1 AND reply IS NOT NULL",
                 DB_ARGS(DB_TEXT(token)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_CONFLICT, "a call with this Idempotency-Key is still running");

    uint8_t key[CRYPTO_KEY_SIZE];
    ProtobufCBinaryData packed;
    if (derive_key(call, key, err) < 0 ||
        crypto_open_bytes(key, token, db_bytes(&rows, 0, 0), arena, &packed, err) < 0)
        return -1;
    *out = arena_unpack(arena, rpc_call_descriptor(call)->output, packed.data, packed.len);
    return *out ? 0 : error_set(err, ERROR_INTERNAL, "the earlier reply cannot be read");
}

int idempotency_begin(struct rpc_call *call, const ProtobufCMessage *request,
                      ProtobufCMessage **out_earlier, struct error *err)
{
    char token[ID_SIZE];
    if (!idempotency_token(call, token))
        return 0;
    if (remember(call, token, request, err) < 0)
        return -1;

    const struct api *api = rpc_call_context(call);
    int claimed = db_execute(api->db,
                             "UPDATE idempotency_keys SET owner = $2"
                             " WHERE token = $1 AND reply IS NULL"
                             " AND (owner IS NULL OR pg_try_advisory_xact_lock_shared(owner))",
                             DB_ARGS(DB_TEXT(token), DB_INT(presence_owner(api->presence))), err);
    if (claimed != 0)
        return claimed < 0 ? -1 : 0;
    return read_reply(call, token, out_earlier, err);
}

static int store_reply(struct rpc_call *call, const char *token, const ProtobufCMessage *reply,
                       struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    ProtobufCBinaryData sealed = {0};
    if (reply) {
        uint8_t key[CRYPTO_KEY_SIZE];
        ProtobufCBinaryData packed = arena_pack(arena, reply);
        if (!packed.data)
            return error_no_memory(err);
        if (derive_key(call, key, err) < 0 ||
            crypto_seal_bytes(key, token, packed, arena, &sealed, err) < 0)
            return -1;
    }
    return db_execute(api->db,
                      "UPDATE idempotency_keys SET owner = NULL, reply = $2 WHERE token = $1",
                      DB_ARGS(DB_TEXT(token), DB_BYTES(sealed.data, sealed.len)), err);
}

void idempotency_end(struct rpc_call *call, const ProtobufCMessage *reply)
{
    char token[ID_SIZE];
    struct error err;
    if (!idempotency_token(call, token))
        return;
    /* Until this is written, a repeat is told that the call still runs. */
    int64_t deadline = clock_now_ms() + STORE_FOR_MS;
    while (store_reply(call, token, reply, &err) < 0) {
        if (err.kind != ERROR_UNAVAILABLE || clock_now_ms() > deadline ||
            !service_sleep_until(clock_now_ms() + STORE_PAUSE_MS)) {
            log_warn("keep the reply for an Idempotency-Key: %s", err.message);
            return;
        }
    }
}
