#include "services/api/tenancy/token.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/snapshot.h"

#define PREFIX "berth1"
#define MAC_BYTES 20
#define KEYS_KEPT 256

/* A project's data key never changes, so the vault is asked once and not for each request. */
static struct {
    pthread_mutex_t mutex;
    size_t next;
    struct {
        char project_id[ID_SIZE];
        uint8_t key[CRYPTO_KEY_SIZE];
    } entries[KEYS_KEPT];
} kept = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool recall_key(const char *project_id, uint8_t out[CRYPTO_KEY_SIZE])
{
    LOCKED(&kept.mutex);
    for (size_t i = 0; i < KEYS_KEPT && *kept.entries[i].project_id; i++) {
        if (text_equal(kept.entries[i].project_id, project_id)) {
            memcpy(out, kept.entries[i].key, CRYPTO_KEY_SIZE);
            return true;
        }
    }
    return false;
}

static int find_key(const struct api *api, const char *project_id, uint8_t out[CRYPTO_KEY_SIZE],
                    struct error *err)
{
    if (recall_key(project_id, out))
        return 0;
    AUTO(arena_wipe) struct arena arena = {0};
    ProtobufCBinaryData key;
    if (snapshot_key(api, project_id, &arena, &key, err) < 0 ||
        crypto_derive_key(key.data, key.len, "berth tokens", out, err) < 0)
        return -1;

    LOCKED(&kept.mutex);
    TEXT_COPY(kept.entries[kept.next].project_id, project_id);
    memcpy(kept.entries[kept.next].key, out, CRYPTO_KEY_SIZE);
    kept.next = (kept.next + 1) % KEYS_KEPT;
    return 0;
}

int token_make(const struct api *api, enum token_kind kind, const char *project_id, const char *id,
               int64_t round, char out[TOKEN_SIZE], struct error *err)
{
    uint8_t key[CRYPTO_KEY_SIZE], mac[CRYPTO_HASH_SIZE];
    text_format(out, TOKEN_SIZE - 2 * MAC_BYTES, PREFIX "%c%s_", kind, id);
    char *end = out + strlen(out);
    /* The first round adds nothing, so a token from a release without rounds holds. */
    if (round > 0)
        text_format(end, TOKEN_SIZE - (size_t)(end - out), "%" PRId64, round);
    if (find_key(api, project_id, key, err) < 0 || crypto_hmac(key, out, strlen(out), mac, err) < 0)
        return -1;
    hex_encode(mac, MAC_BYTES, end);
    return 0;
}

int token_find_round(const struct api *api, enum token_kind kind, const char *id, int64_t *out,
                     struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 kind == TOKEN_VOLUME ? "SELECT token_round FROM volumes WHERE id = $1"
                                      : "SELECT token_round FROM sandboxes WHERE id = $1",
                 DB_ARGS(DB_TEXT(id)), &arena, &rows, err) < 0)
        return -1;
    /* If it has just gone, no token of any round opens it. */
    *out = rows.count ? db_int(&rows, 0, 0) : 0;
    return 0;
}

int token_derive_key(const struct api *api, const char *project_id, const char *purpose,
                     uint8_t out[CRYPTO_KEY_SIZE], struct error *err)
{
    uint8_t key[CRYPTO_KEY_SIZE];
    if (find_key(api, project_id, key, err) < 0)
        return -1;
    return crypto_derive_key(key, sizeof(key), purpose, out, err);
}

bool token_parse(const char *token, enum token_kind *out_kind, char out_id[ID_SIZE])
{
    const char *rest = text_after(token, PREFIX);
    if (!rest || (*rest != TOKEN_SANDBOX && *rest != TOKEN_TRAFFIC && *rest != TOKEN_VOLUME))
        return false;
    *out_kind = (enum token_kind)rest[0];
    return text_format(out_id, ID_SIZE, "%.*s", (int)strcspn(rest + 1, "_"), rest + 1) &&
           id_is_valid(out_id);
}

bool token_equal(const char *given, const char *right)
{
    return given && strlen(given) == strlen(right) &&
           CRYPTO_memcmp(given, right, strlen(right)) == 0;
}

int token_verify(const struct api *api, const char *token, char out_org_id[ID_SIZE],
                 char out_project_id[ID_SIZE], struct error *err)
{
    enum token_kind kind;
    char id[ID_SIZE], right[TOKEN_SIZE];
    if (!token_parse(token, &kind, id))
        return error_set(err, ERROR_UNAUTHENTICATED, "the token is wrong");

    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 kind == TOKEN_VOLUME
                     ? "SELECT org_id, p.id, token_round FROM volumes v"
                       " JOIN projects p ON p.id = v.project_id WHERE v.id = $1"
                     : "SELECT org_id, p.id, token_round FROM sandboxes s"
                       " JOIN projects p ON p.id = live_project_id WHERE s.id = $1",
                 DB_ARGS(DB_TEXT(id)), &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no %s \"%s\"",
                         kind == TOKEN_VOLUME ? "volume" : "sandbox", id);
    if (token_make(api, kind, db_text(&rows, 0, 1), id, db_int(&rows, 0, 2), right, err) < 0)
        return -1;
    if (!token_equal(token, right))
        return error_set(err, ERROR_UNAUTHENTICATED, "the token is wrong");
    text_format(out_org_id, ID_SIZE, "%s", db_text(&rows, 0, 0));
    text_format(out_project_id, ID_SIZE, "%s", db_text(&rows, 0, 1));
    return 0;
}
