#pragma once

#include "services/network/gateway/gateway.h"
#include "services/network/gateway/io/stream.h"
#include "services/network/gateway/route.h"

/* Connects to a route's server: looks its name up, judges each address, tries them in turn, and
 * goes through the company's proxy if there is one. It runs within its owner's task, whose timeout
 * it uses. */
struct dial;

struct dial_result {
    struct address peer; /* what was judged, to judge again under a new policy */
    bool has_peer;       /* false if only the proxy can look the name up */
    bool at_proxy;       /* the stream leads to the proxy, which wants whole URLs */
};

/* Borrows all. With `plain_http`, a proxy is asked for no tunnel. NULL for want of memory. */
struct dial *dial_new(struct gateway *gateway, const struct route *route, bool plain_http,
                      struct task *task, struct stream *stream);

/* Returns 1 once the stream is open, 0 until then, or -1. ERROR_DENIED means that the policy
 * allows none of the addresses. */
int dial_step(struct dial *dial, struct dial_result *out, struct error *err);

/* Accepts NULL. Leaves the stream as it is. */
void dial_free(struct dial *dial);

/* ERROR_DENIED unless the present policy allows what was dialled. */
int dial_recheck(const struct gateway *gateway, const struct route *route,
                 const struct dial_result *result, struct error *err);
