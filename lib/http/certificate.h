#pragma once

#include <gnutls/gnutls.h>

#include "lib/http/server.h"

/* Private to lib/http. A server's certificate and key as their files once held them, counted by
 * reference. Use from one thread at a time. */
struct certificate;

/* Replaces `*current`, which may be NULL, if the files have changed. A failure leaves it as it was,
 * and is not reported again until they change again. */
int certificate_refresh(const struct http_tls *files, struct certificate **current,
                        struct error *err);

/* Has the session present it, and returns a reference to keep for as long as the session. */
struct certificate *certificate_present(struct certificate *certificate, gnutls_session_t session);

/* Gives up a reference and clears `*certificate`, which may be NULL. Suits AUTO. */
void certificate_drop(struct certificate **certificate);
