#pragma once

#include "lib/error/error.h"

/* Gives the calling thread's namespace the two taps of guestnet.h, and makes every other address
 * local, so that no packet is ever forwarded and the gateway can answer for any of them. */
int links_create(struct error *err);
