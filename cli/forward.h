#pragma once

#include "berth/v1/port.pb-c.h"
#include "lib/error/error.h"

/* Listens on 127.0.0.1, at a free port if `*port` is zero, and returns the socket. */
int forward_listen(uint16_t *port, struct error *err);

/* Carries each connection of `listener` to a sandbox's port, on a thread of its own. Returns only
 * if it fails. */
int forward_serve(int listener, const Berth__V1__PortRef *target, struct error *err);
