#pragma once

#include <stdint.h>

#include "lib/error/error.h"
#include "lib/rpc/role.h"

/* The cluster's certificate authority: a folder with ca.crt and ca.key. The first certificate in
 * ca.crt signs; any after it are only trusted, as while one authority gives way to another. */

/* Makes the folder if need be. One that holds an authority already is ERROR_EXISTS. */
int authority_create(const char *folder, int64_t valid_s, struct error *err);

struct certificate_order {
    struct rpc_identity identity;
    int64_t valid_s;
    const char *out; /* the folder for tls.crt, tls.key and copies of ca.crt and any ca.crl */
};

/* Signs a certificate for a new key, replacing any files that `order->out` has. */
int authority_issue(const char *folder, const struct certificate_order *order, struct error *err);

/* Adds the certificates in the files `paths`, which ends with NULL, to the folder's ca.crl: all of
 * them, or none. One that is there already is no error. */
int authority_revoke(const char *folder, const char *const *paths, struct error *err);

/* Writes tls.crt and tls.key for a server of `name` and *.name, and ca.crt with an authority that
 * is made for it alone. That one's key is never stored, so to trust it is to trust no other name.
 */
int authority_certify_domain(const char *name, int64_t valid_s, const char *out, struct error *err);
