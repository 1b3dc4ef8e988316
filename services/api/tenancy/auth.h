#pragma once

#include <stdbool.h>

#include "berth/v1/tenancy.pb-c.h"
#include "lib/error/error.h"
#include "lib/text/id.h"

struct api;
struct arena;
struct rpc_call;

/* Who is calling, and the project that they act in. */
struct principal {
    char key_id[ID_SIZE];
    char org_id[ID_SIZE];
    /* Empty only in a call of TenancyService, by an administrator who has no project. */
    char project_id[ID_SIZE];
    Berth__V1__Key__Role role;
    /* For a caller with a token (see token.h): the one sandbox or volume that it is for. */
    char only_id[ID_SIZE];
};

/* Reads the call's "authorization" and "berth-project" metadata. Asks the database each time, so a
 * deleted key stops working at once. */
int auth_authenticate(struct rpc_call *call, struct principal *out, struct error *err);

/* Whose an API key is, for a request that is no gRPC call. Fills a zeroed `out`. */
int auth_find_key(const struct api *api, const char *key, struct arena *arena,
                  struct principal *out, struct error *err);

/* The principal of a call that has passed the api's interceptor. */
const struct principal *auth_principal(const struct rpc_call *call);

/* False if the caller has a token for anything but this sandbox or volume. */
bool auth_reaches(const struct rpc_call *call, const char *id);

/* ERROR_DENIED unless the caller has this role or a higher one. `action` completes "only an
 * operator's key may". */
int auth_require(const struct rpc_call *call, Berth__V1__Key__Role least, const char *action,
                 struct error *err);

/* On a new database, makes the organisation and project "default", with the operator's key that
 * is in BERTH_ADMIN_KEY_FILE. Whenever that file is missing, it is made with a new key. */
int auth_bootstrap(struct api *api, struct error *err);
