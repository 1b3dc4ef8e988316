#pragma once

#include "lib/error/error.h"

#define GUEST_FILTER_DNS_PORT 53
/* Where the guest's TCP arrives, whatever it was addressed to, but for DNS. */
#define GUEST_FILTER_TCP_PORT 1

/* Installs, in the calling thread's namespace, the rules on what a guest sends. */
int guest_filter_install(struct error *err);
