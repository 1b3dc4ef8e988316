#include "services/api/e2b/envd/admit.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "lib/crypto/crypto.h"
#include "lib/http/uri.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/http/door.h"

#define BASIC "Basic "

/* What the query of /files may hold; NULL where it does not. */
struct file_query {
    const char *path;
    const char *username;
    const char *signature;
    const char *expiration;
};

struct signed_url {
    const char *operation;
    struct file_query query;
    uint8_t digest[CRYPTO_HASH_SIZE];
};

/* Takes the result of a search for the sandbox. */
static int settle(struct envd_call *call, int found, struct error *err)
{
    if (found < 0)
        return err->kind == ERROR_NOT_FOUND ? envd_gone(call, err) : -1;
    return call->access.asleep && !call->access.wakes ? envd_gone(call, err) : 0;
}

static int check_token(struct envd_call *call, struct error *err)
{
    struct door_address address = door_address(call->http);
    return settle(call,
                  e2b_access_by_token(call->api, *address.sandbox_id ? address.sandbox_id : NULL,
                                      http_header(call->http, "X-Access-Token"), call->arena,
                                      &call->access, err),
                  err);
}

static int read_basic_user(struct envd_call *call, struct error *err)
{
    const char *header = http_header(call->http, "Authorization");
    if (!header || strncasecmp(header, BASIC, strlen(BASIC)) != 0)
        return 0;
    const char *encoded = header + strlen(BASIC);
    AUTO(buffer_free) struct buffer pair = {0};
    if (!base64_decode(encoded, strlen(encoded), &pair) || pair.size == 0 ||
        !text_is_plain(pair.data, pair.size))
        return error_set(err, ERROR_UNAUTHENTICATED, "the Authorization header names no user");
    call->user = arena_copy(call->arena, pair.data, strcspn(pair.data, ":"));
    return call->user ? 0 : error_no_memory(err);
}

int admit_by_token(struct envd_call *call, struct error *err)
{
    return check_token(call, err) < 0 ? -1 : read_basic_user(call, err);
}

int admit_if_awake(struct envd_call *call, struct error *err)
{
    struct door_address address = door_address(call->http);
    int result = *address.sandbox_id ? settle(call,
                                              e2b_access_find(call->api, address.sandbox_id,
                                                              call->arena, &call->access, err),
                                              err)
                                     : check_token(call, err);
    return result == 0 && call->access.asleep ? envd_gone(call, err) : result;
}

static int read_query(struct envd_call *call, struct file_query *out, struct error *err)
{
    const struct {
        const char *name;
        const char **value;
    } known[] = {{"path", &out->path},
                 {"username", &out->username},
                 {"signature", &out->signature},
                 {"signature_expiration", &out->expiration}};
    const char *query = http_query(call->http);
    struct uri_parameter given;
    int more;
    while ((more = uri_next_parameter(&query, call->arena, &given, err)) > 0) {
        for (size_t i = 0; i < COUNT_OF(known); i++) {
            if (!text_equal(given.name, known[i].name))
                continue;
            if (*known[i].value || strlen(given.value.data) != given.value.size)
                return error_set(err, ERROR_INVALID, "%s is repeated, or has a NUL", given.name);
            *known[i].value = given.value.data;
        }
    }
    return more;
}

static bool is_signed_by(const char *token, void *context)
{
    const struct signed_url *url = context;
    const struct file_query *query = &url->query;
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s:%s:%s:%s", query->path ?: "", url->operation, query->username ?: "",
                  token);
    if (query->expiration)
        buffer_printf(&text, ":%s", query->expiration);
    uint8_t digest[CRYPTO_HASH_SIZE];
    struct error ignored;
    return !text.failed && crypto_sha256(text.data, text.size, digest, &ignored) == 0 &&
           CRYPTO_memcmp(digest, url->digest, sizeof(digest)) == 0;
}

static int refuse_signature(struct error *err)
{
    return error_set(err, ERROR_UNAUTHENTICATED, "invalid signature");
}

/* What can be checked without a token comes first, as a search for one is costly. */
static int read_signature(struct signed_url *url, struct error *err)
{
    const struct file_query *query = &url->query;
    if (!query->signature)
        return error_set(err, ERROR_UNAUTHENTICATED, "missing signature query parameter");
    const char *encoded = text_after(query->signature, "v1_");
    AUTO(buffer_free) struct buffer digest = {0};
    uint64_t expiry = UINT64_MAX;
    if (!encoded || !base64_decode(encoded, strlen(encoded), &digest) ||
        digest.size != sizeof(url->digest) || (query->path && strlen(query->path) >= PATH_MAX) ||
        (query->username && strlen(query->username) >= LOGIN_NAME_MAX) ||
        (query->expiration && quantity_parse_count(query->expiration, &expiry, err) < 0))
        return refuse_signature(err);
    if (expiry < (uint64_t)time(NULL))
        return error_set(err, ERROR_UNAUTHENTICATED, "signature is already expired");
    memcpy(url->digest, digest.data, digest.size);
    return 0;
}

static int check_signature(struct envd_call *call, struct signed_url *url, struct error *err)
{
    if (read_signature(url, err) < 0)
        return -1;
    struct door_address address = door_address(call->http);
    struct e2b_access *access = &call->access;
    int found = *address.sandbox_id
                    ? e2b_access_find(call->api, address.sandbox_id, call->arena, access, err)
                    : e2b_access_search(call->api, is_signed_by, url, call->arena, access, err);
    if (found == 0 && !is_signed_by(access->envd_token, url))
        return refuse_signature(err);
    return settle(call, found, err);
}

int admit_to_file(struct envd_call *call, const char *operation, const char **out_path,
                  struct error *err)
{
    struct signed_url url = {.operation = operation};
    if (read_query(call, &url.query, err) < 0 ||
        (http_header(call->http, "X-Access-Token") ? check_token(call, err)
                                                   : check_signature(call, &url, err)) < 0)
        return -1;
    call->user = (char *)(url.query.username ?: "");
    *out_path = url.query.path;
    return 0;
}
