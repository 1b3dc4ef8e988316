#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct api;

/* What a sandbox's life asks of the vault. The grants themselves are its policy's `secrets`. */

struct grants_sandbox {
    const char *org_id;
    const char *project_id;
    const char *sandbox_id;
};

/* Finds the secrets that `policy` (which may be NULL) names, and makes no call if it names none.
 * An unknown name is ERROR_INVALID. Each grant whose `env` is not empty asks for that variable to
 * hold its `placeholder` in the guest. */
int grants_resolve(struct api *api, struct grants_sandbox sandbox, const Berth__V1__Policy *policy,
                   struct arena *arena, Berth__V1__Grants **out, struct error *err);

/* As grants_resolve(), but passes over unknown names: for a policy that was accepted earlier, and
 * whose secrets may have been deleted since. */
int grants_refresh(struct api *api, struct grants_sandbox sandbox, const Berth__V1__Policy *policy,
                   struct arena *arena, Berth__V1__Grants **out, struct error *err);

/* Puts a policy that the key `key_id` has set in the audit log. A failure is only logged, so that
 * access can be taken away while the vault is down. */
void grants_record_policy(struct api *api, struct grants_sandbox sandbox, const char *key_id,
                          const Berth__V1__Policy *policy);

/* Gives a fork's child its parent's sandbox-scoped secrets. Safe to repeat. */
int grants_inherit(struct api *api, struct grants_sandbox parent, const char *child_id,
                   struct error *err);

/* Removes a deleted sandbox's own secrets. Safe to repeat. */
int grants_forget(struct api *api, struct grants_sandbox sandbox, struct error *err);
