#pragma once

#include "services/network/gateway/exchange.h"

enum clearance {
    CLEARANCE_WAIT,    /* the server's task will be woken */
    CLEARANCE_GO,      /* the request is ready to send */
    CLEARANCE_REFUSED, /* the exchange has its answer, and the server's side should leave */
};

/* Adds any secrets to a request. Call it just before sending, on a connection whose certificate is
 * verified: it is then that the vault checks the grant and records the use. */
enum clearance inject_secrets(struct exchange *exchange);
