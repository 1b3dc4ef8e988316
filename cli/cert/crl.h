#pragma once

#include <openssl/types.h>

#include "lib/error/error.h"
#include "lib/text/buffer.h"

/* Private to cli/cert: an authority's ca.crl, as lib/rpc/crl_file.h describes it. Beside the
 * authority's own list, it may hold those of the others in its ca.crt. */

struct crl_authority {
    const char *folder;
    const struct buffer *trusted; /* its ca.crt */
    X509 *certificate;
    EVP_PKEY *key;
};

/* Adds the certificates in the files `paths`, which ends with NULL: all of them, or none. */
int crl_revoke(const struct crl_authority *authority, const char *const *paths, struct error *err);

/* Appends the ca.crl that goes with the authority's ca.crt, or nothing if it has no such file. */
int crl_export(const struct crl_authority *authority, struct buffer *out, struct error *err);
