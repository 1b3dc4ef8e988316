#include "services/api/port/pass.h"

#include <string.h>
#include <strings.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/port/exposure.h"
#include "services/api/tenancy/api_key.h"

/* The right tokens, and whether any was tried. */
struct lock {
    const struct e2b_access *access;
    struct exposure exposure;
    bool tried;
};

static const char *without_scheme(const char *value)
{
    return api_key_from_bearer(value) ?: value;
}

bool pass_is_credential(const char *value)
{
    enum token_kind kind;
    char id[ID_SIZE];
    return api_key_is_valid(without_scheme(value)) || token_parse(without_scheme(value), &kind, id);
}

char *pass_next_item(const char **list, const char *separators, struct arena *arena)
{
    if (!*list || !**list)
        return NULL;
    size_t length = strcspn(*list, separators);
    char *item = arena_copy(arena, *list, length);
    *list += length + ((*list)[length] != '\0');
    return item;
}

static bool opens(struct lock *lock, const char *token)
{
    lock->tried |= token != NULL;
    return token_equal(token, lock->access->traffic_token) ||
           token_equal(token, lock->access->envd_token) ||
           (*lock->exposure.token && token_equal(token, lock->exposure.token));
}

/* Returns the token, or NULL. */
static const char *split_query(struct http_request *request, const char **out_rest)
{
    struct arena *arena = http_arena(request);
    const char *query = *out_rest = http_query(request), *token = NULL;
    if (!strstr(query, PASS_TOKEN_NAME "="))
        return NULL;
    AUTO(buffer_free) struct buffer rest = {0};
    for (const char *item; (item = pass_next_item(&query, "&", arena));) {
        const char *value = text_after(item, PASS_TOKEN_NAME "=");
        if (value)
            token = value;
        else
            buffer_printf(&rest, "%s%s", rest.size ? "&" : "", item);
    }
    arena->failed |= rest.failed;
    *out_rest = arena_copy(arena, rest.data, rest.size);
    return token;
}

/* To a browser all sandboxes are one site, so it sends the cookie with another sandbox's requests
 * too. Only a link that is followed may come from there. */
static bool is_from_own_pages(struct http_request *request)
{
    const char *origin = http_header(request, "Origin");
    const char *host = origin ? strstr(origin, "://") : NULL;
    if (origin)
        return host && strcasecmp(host + strlen("://"), http_header(request, "Host")) == 0;
    /* It counts as cross-site after a redirect from outside. */
    return !(http_header_has(request, "Sec-Fetch-Site", "same-site") ||
             http_header_has(request, "Sec-Fetch-Site", "cross-site")) ||
           http_header_has(request, "Sec-Fetch-Dest", "document");
}

static bool cookie_opens(struct lock *lock, struct http_request *request)
{
    const char *cookies = http_header(request, "Cookie");
    for (char *item; (item = pass_next_item(&cookies, ";,", http_arena(request)));) {
        if (opens(lock, text_after(text_trim(item), PASS_TOKEN_NAME "=")))
            return is_from_own_pages(request);
    }
    return false;
}

static bool header_opens(struct lock *lock, struct http_request *request)
{
    return opens(lock, http_header(request, "Berth-Port-Token")) ||
           opens(lock, http_header(request, "E2B-Traffic-Access-Token")) ||
           opens(lock, http_header(request, "X-Access-Token"));
}

int pass_check(const struct api *api, struct http_request *request, const struct e2b_access *access,
               uint16_t port, struct pass *out, struct error *err)
{
    *out = (struct pass){.authorization = access->authorization};
    const char *query_token = split_query(request, &out->query);
    struct lock lock = {.access = access};
    if (http_arena(request)->failed)
        return error_no_memory(err);
    if (access->public_ports && port != PASS_INTERPRETER_PORT)
        return 0;
    if (exposure_find(api, access->sandbox_id, port, &lock.exposure, err) < 0)
        return -1;
    if (header_opens(&lock, request))
        return 0;

    /* At the API's own origin, only a header counts: no browser sends one unasked. */
    if (door_address(request).by_host) {
        if (opens(&lock, query_token))
            out->query_token = query_token;
        if (out->query_token || lock.exposure.is_public || cookie_opens(&lock, request))
            return 0;
    }
    out->authorization = http_header(request, "Authorization");
    out->by_key = out->authorization && api_key_is_valid(without_scheme(out->authorization));
    if (out->by_key)
        return 0;
    return error_set(err, ERROR_DENIED,
                     "Sandbox is secured with traffic access token. Token header "
                     "'e2b-traffic-access-token' or 'berth-port-token' is %s",
                     lock.tried ? "invalid" : "missing");
}
