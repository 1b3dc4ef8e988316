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

/* The lists in a ca.crl, as crl_file.h describes it. NULL stands for none. */
struct revocations;

/* Fails unless one of `authorities` signed each list. Their dates do not count: one that is overdue
 * still names certificates that must stay out. */
int revocations_read(const char *pem, const char *authorities, struct revocations **out,
                     struct error *err);

size_t revocations_count(const struct revocations *revocations);

/* Whether they list the first certificate in `pem`. One that cannot be read counts as listed. */
bool revocations_have(const struct revocations *revocations, const char *pem);

void revocations_free(struct revocations *revocations);
