#pragma once

#include "lib/error/error.h"

/* Sets up the links of lib/guestnet, and returns the socket on which the host calls.
 *
 * The control link moves to a namespace that only this socket keeps alive, out of reach of the
 * guest's firewall and routes. The calling thread ends in the namespace where it began. */
int network_start(struct error *err);
