#pragma once

#include <linux/capability.h>
#include <stdint.h>

#include "lib/error/error.h"

#define PRIVILEGE(name) (UINT64_C(1) << CAP_##name)

/* To reach the sockets of the embedded servers, a home that is a user's, and ports such as 443. */
#define PRIVILEGES_BASIC (PRIVILEGE(DAC_OVERRIDE) | PRIVILEGE(NET_BIND_SERVICE))

/* With those, for mounts, namespaces, and the files that are lent to VMMs and gateways. */
#define PRIVILEGES_NODE                                                                            \
    (PRIVILEGES_BASIC | PRIVILEGE(CHOWN) | PRIVILEGE(DAC_READ_SEARCH) | PRIVILEGE(FOWNER) |        \
     PRIVILEGE(SYS_ADMIN))

/* Gives up every other capability for good, also for the programs that this one runs. It gains none
 * that it lacks. Capabilities belong to a thread, so call it before starting any. */
int privileges_keep(uint64_t kept, struct error *err);

/* A core would hold secrets and keys. From now on there is none, and only a process with
 * CAP_SYS_PTRACE can read this one's memory or environment. */
int privileges_forbid_dumps(struct error *err);
