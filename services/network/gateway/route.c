#include "services/network/gateway/route.h"

#include <string.h>

#include "lib/text/text.h"

const char *route_host(const struct route *route, char out[NAME_SIZE])
{
    return *route->name ? memcpy(out, route->name, NAME_SIZE)
                        : address_format(&route->address, out);
}

const char *route_dialled_host(const struct route *route, char out[NAME_SIZE])
{
    return route->by_name ? route_host(route, out) : address_format(&route->address, out);
}

bool route_equal(const struct route *a, const struct route *b)
{
    if (a->port != b->port || a->tls != b->tls || a->by_name != b->by_name)
        return false;
    return a->by_name ? text_equal(a->name, b->name) : address_equal(&a->address, &b->address);
}
