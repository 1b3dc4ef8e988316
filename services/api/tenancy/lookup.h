#pragma once

#include <stdbool.h>

#include "lib/db/db.h"
#include "services/api/tenancy/auth.h"

/* Turns names and ids into what a caller may see. Whatever is another tenant's is ERROR_NOT_FOUND,
 * in the same words as what does not exist. An id wins over a name that is spelt the same. */

struct tenant {
    char org_id[ID_SIZE];
    char project_id[ID_SIZE]; /* empty for an organisation */
};

/* An empty `org` is the caller's own. */
int lookup_org(struct db *db, const struct principal *caller, const char *org, struct tenant *out,
               struct error *err);

int lookup_project(struct db *db, const struct principal *caller, const char *org,
                   const char *project, struct tenant *out, struct error *err);

/* The only organisation, and the only project, that the caller sees; or NULL if it sees any. */
const char *lookup_only_org(const struct principal *caller);
const char *lookup_only_project(const struct principal *caller);
