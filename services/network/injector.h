#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/rpc/dialogue.h"

#define VAULT_TIMEOUT_MS 8000

/* Asks the vault about one sandbox's requests. A stream is far cheaper than a call for each batch,
 * but each lasts only a moment: a quiet sandbox then holds no thread or secret in the vault, and a
 * busy one moves among its replicas. Zero the members after the first two. */
struct injector {
    struct rpc_stub stub;
    Berth__V1__InjectRequest subject; /* its sandbox and secrets, which are borrowed */
    struct rpc_dialogue *stream;
    int64_t ends_ms;
};

/* `*out` has a verdict for each attempt, and is valid until the injector is next used. */
int injector_ask(struct injector *injector, Berth__V1__Attempt **attempts, size_t count,
                 Berth__V1__Verdict ***out, struct error *err);

/* Ends a stream whose time is up. Returns when to call this again: see clock.h. */
int64_t injector_expire(struct injector *injector);

/* Suits AUTO. */
void injector_close(struct injector *injector);
