#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/policy/address.h"
#include "lib/policy/name.h"

#define ROUTE_HTTP_PORT 80
#define ROUTE_HTTPS_PORT 443

/* Where a connection or a request is bound. */
struct route {
    char name[NAME_SIZE];   /* empty if none is known */
    struct address address; /* the guest's choice */
    uint16_t port;          /* zero for a DNS query */
    bool by_name;           /* the gateway dials the name, and not that address */
    bool tls;               /* the gateway ends the guest's TLS, and opens its own */
};

/* The name if there is one, or else the address. Returns `out`. */
const char *route_host(const struct route *route, char out[NAME_SIZE]);

/* Whichever of the two is dialled. Returns `out`. */
const char *route_dialled_host(const struct route *route, char out[NAME_SIZE]);

/* True if one connection to a server would do for both. */
bool route_equal(const struct route *a, const struct route *b);
