#pragma once

#include "lib/crypto/crypto.h"
#include "services/vm/drivers/driver.h"

/* The memory of a self-test that passed, so that a service that restarts under load neither waits
 * nor falls back. It holds until the host reboots, or the VMM or the guest kernel changes.
 *
 * It is kept in the node's folder, which outlives a container, and under /run, where the host's
 * other homes find it. */

struct pass {
    char digest[CRYPTO_HASH_TEXT_SIZE]; /* of all that it holds for */
};

/* `programs` ends with NULL. */
int pass_describe(const struct vmm_host *host, const char *const *programs, struct pass *out,
                  struct error *err);

bool pass_is_held(const struct pass *pass);

int pass_keep(const struct pass *pass, struct error *err);
