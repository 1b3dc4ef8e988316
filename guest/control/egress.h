#pragma once

#include "lib/error/error.h"

/* Resets the guest's TCP connections to the outside. After a restore their other ends are gone, and
 * a program that is only reading would wait for ever. Listeners and loopback are left alone. */
int egress_reset_connections(struct error *err);
