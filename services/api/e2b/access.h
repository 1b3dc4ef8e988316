#pragma once

#include "lib/arena/arena.h"
#include "services/api/tenancy/token.h"

/* From what an in-guest request or a port's request carries, to a sandbox and the right to call it.
 *
 * Each of these is ERROR_NOT_FOUND for a sandbox that does not exist, which E2B answers with 502
 * "The sandbox was not found", as it does for one that is `asleep` unless it `wakes`. One whose
 * time is up counts as gone, or asleep, from that moment. */

struct e2b_access {
    char sandbox_id[ID_SIZE];
    char envd_token[TOKEN_SIZE];    /* X-Access-Token, and the key of signed URLs */
    char traffic_token[TOKEN_SIZE]; /* E2B-Traffic-Access-Token */
    /* The "authorization" metadata for calls on the api about this sandbox. */
    const char *authorization;

    bool asleep;
    bool wakes; /* a call wakes it; otherwise a call while it is asleep is ERROR_PRECONDITION */

    bool public_ports;     /* its ports need no token */
    const char *mask_host; /* the Host for its servers, with "${PORT}" to fill in; or NULL */
};

/* Checks nothing: for what needs no token, or for the caller to compare with token_equal(). */
int e2b_access_find(const struct api *api, const char *sandbox_id, struct arena *arena,
                    struct e2b_access *out, struct error *err);

/* ERROR_UNAUTHENTICATED unless `token` is the sandbox's envd token. Either may be NULL: without an
 * id, the token names the sandbox. */
int e2b_access_by_token(const struct api *api, const char *sandbox_id, const char *token,
                        struct arena *arena, struct e2b_access *out, struct error *err);

#define E2B_SEARCH_MAX 4096

/* For a signed URL that names no sandbox: offers `matches` the envd token of each sandbox that is
 * awake or wakes, up to E2B_SEARCH_MAX of the newest. ERROR_UNAUTHENTICATED if it takes none. */
int e2b_access_search(const struct api *api, bool (*matches)(const char *token, void *context),
                      void *context, struct arena *arena, struct e2b_access *out,
                      struct error *err);
