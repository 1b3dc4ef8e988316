#pragma once

#include "services/credential/credential.h"
#include "services/credential/secret/stored.h"

/* A secret that a sandbox is granted. */
struct grant {
    const struct stored_secret *stored;
    const struct policy *binding;
    Berth__V1__Injection *injection; /* NULL until grant_open() */
};

/* A sandbox's secrets, as they stood at one moment. Zero is none. */
struct grants {
    struct arena arena;
    struct grant items[STORED_GRANTS_MAX];
    size_t count;
    int64_t changes; /* see stored.h */
    int64_t reusable_until_ms;
};

/* Reads them afresh, in place of those that `grants` holds. */
int grants_load(struct credential *credential, const Berth__V1__InjectRequest *request,
                struct grants *grants, struct error *err);

/* Whether they may serve again, provided that the audit log then finds no change since. */
bool grants_are_reusable(const struct grants *grants);

/* Decrypts one, unless that was done before. */
int grant_open(struct credential *credential, struct grants *grants, size_t index,
               struct error *err);

/* Suits AUTO. */
void grants_wipe(struct grants *grants);
