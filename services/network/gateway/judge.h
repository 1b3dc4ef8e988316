#pragma once

#include "services/network/gateway/dns/book.h"
#include "services/network/gateway/route.h"
#include "services/network/gateway/rules.h"

/* Every decision about what a guest may reach. Nothing here does any I/O. */

enum handling {
    HANDLING_REFUSE,
    HANDLING_INSPECT, /* read it as HTTP or TLS, and decide from what it says */
    HANDLING_TUNNEL,  /* carry its bytes unread */
};

struct ruling {
    enum handling handling;
    struct policy_verdict verdict; /* for a refusal */
};

/* A name that a guest asks the address of. */
struct policy_verdict judge_lookup(const struct rules *rules, const char *name);

/* A new connection, of which only the address and port are known. Fills in the rest of `route`. */
struct ruling judge_connection(const struct rules *rules, const struct book *book,
                               struct route *route);

/* An inspected connection that turned out not to be plain HTTP: TLS with the name in `route`, or
 * with no name anything else. Inspecting it further means ending its TLS. */
struct ruling judge_hello(const struct rules *rules, struct route *route);

/* A request for the name in `route`, or with no name for its address. Sets `route->by_name`. */
struct policy_verdict judge_request(const struct rules *rules, struct route *route,
                                    const char *method, const struct path *path);

/* Whether a tunnel would still be made. `inspected` says that judge_hello() allowed it. */
bool judge_tunnel_stands(const struct rules *rules, const struct book *book,
                         const struct route *route, bool inspected);

/* ERROR_DENIED, with the reason, unless the gateway may dial this address for the route. */
int judge_address(const struct rules *rules, const struct route *route,
                  const struct address *address, struct error *err);

/* Whether a secret may apply to the request, or with no method to some request on the route. */
bool judge_needs_secret(const struct rules *rules, const struct route *route, const char *method,
                        const struct path *path);

/* Whether the rules allow only some of the requests on a route. */
bool judge_is_selective(const struct rules *rules, const struct route *route);

bool judge_is_proxied(const struct rules *rules, const struct route *route);

/* Whether a name that has no address here may go to the proxy unchecked. Many companies' networks
 * resolve no outside name, but some names could only mean the proxy's own surroundings. */
bool judge_is_for_proxy_to_find(const char *name);
