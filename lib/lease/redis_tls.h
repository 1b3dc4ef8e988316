#pragma once

#include <hiredis/hiredis.h>
#include <openssl/ssl.h>

#include "lib/error/error.h"

/* Private to lib/lease: TLS under a blocking hiredis connection, which before 1.0 has none. */

/* From a URL's query, which may be NULL: `ca`, and `cert` with `key`, each a PEM file. Without
 * `ca`, the system's authorities are trusted. */
int redis_tls_configure(const char *query, SSL_CTX **out, struct error *err);

/* Shakes hands, and requires a certificate for `host`. */
int redis_tls_connect(SSL_CTX *settings, const redisContext *connection, const char *host,
                      SSL **out, struct error *err);

/* As redisCommandArgv(): after a failure it returns NULL, and `connection` holds the error. */
redisReply *redis_tls_command(SSL *session, redisContext *connection, int count, const char **argv);
