#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "lib/rpc/role.h"

/* Private to lib/rpc: reading the cluster's certificates. */

struct certificate {
    struct rpc_identity identity; /* from the first DNS name in ROLE_DOMAIN */
    int64_t expires_s;            /* since 1970 */
};

/* Reads the first certificate in `pem`, and verifies nothing. */
int certificate_read(const char *pem, size_t size, struct certificate *out, struct error *err);

/* Checks that `chain` goes with `key`, is valid now, and leads to one of `authorities`. */
int certificate_verify(const char *chain, const char *key, const char *authorities,
                       struct error *err);
