#pragma once

#include <stdint.h>

#include "lib/error/error.h"
#include "lib/rpc/role.h"

/* This process's certificate, which it shows on every gRPC connection over TCP. The files are read
 * again, at most once a second, when a connection or a call needs them. */

/* Reads ca.crt, tls.crt, tls.key and any ca.crl from the folder `role` in BERTH_TLS_DIR, or else
 * from that folder itself. Does nothing if it is unset. Call it once, before starting threads. */
int rpc_identity_load(const char *role, struct error *err);

/* NULL if there is no certificate. Lasts for good. */
const struct rpc_identity *rpc_own_identity(void);

/* When the certificate expires, in seconds since 1970. There must be one. */
int64_t rpc_identity_expiry(void);
