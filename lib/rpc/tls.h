#pragma once

#include <grpc/grpc_security.h>

#include "lib/error/error.h"
#include "lib/rpc/role.h"

/* Private to lib/rpc: mutual TLS. All but the first two need rpc_own_identity(). */

/* Fails, naming the setting, unless this process has a certificate. */
int tls_require(struct error *err);

/* Returns 1 with who is calling, 0 for a call on a Unix socket, or -1. */
int tls_identify(grpc_call *call, struct rpc_identity *out, struct error *err);

/* A number that changes when new files have been taken up. */
unsigned tls_generation(void);

/* Whether ca.crl lists this certificate. It is slow, and the answer lasts for a generation. */
bool tls_is_revoked(const char *pem);

/* From the files as they are now. The caller releases the result. */
grpc_channel_credentials *tls_client_credentials(void);

/* These follow the files. `generation` is zero at first, and must outlast the server. */
grpc_server_credentials *tls_server_credentials(unsigned *generation);
