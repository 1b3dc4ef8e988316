#pragma once

#include "services/network/gateway/gateway.h"

/* The guest's only DNS server, at whatever address it asks. */

int dns_serve_udp(struct gateway *gateway, int fd, struct error *err);

/* Takes a TCP connection to port 53. */
void dns_accept(struct gateway *gateway, int fd);
