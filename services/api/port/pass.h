#pragma once

#include "services/api/e2b/access.h"
#include "services/api/http/door.h"

/* Whether a request may reach a port. */

/* Where E2B's code interpreter listens. It runs whatever it is sent, so it is not public merely
 * because a sandbox's other ports are. */
#define PASS_INTERPRETER_PORT 49999

/* The name of the query parameter, and of the cookie, that may hold a token. */
#define PASS_TOKEN_NAME "berth_port_token"

struct pass {
    const char *authorization; /* for the api's TunnelService */
    bool by_key;               /* that is the request's own, and not yet checked */
    const char *query;         /* the request's, without the token */
    const char *query_token;   /* the token, if it was the query's that let the request in */
};

/* ERROR_DENIED unless the port is public or the request has a token for it. A request with an API
 * key passes, and the tunnel then checks that. */
int pass_check(const struct api *api, struct http_request *request, const struct e2b_access *access,
               uint16_t port, struct pass *out, struct error *err);

/* True if a header's value has the form of one of our keys or tokens, with or without "Bearer". */
bool pass_is_credential(const char *value);

/* Takes the next item off a list such as a query or a Cookie header, or returns NULL. */
char *pass_next_item(const char **list, const char *separators, struct arena *arena);
