#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

/* The sockets, inside a sandbox's namespace, on which its gateway hears the guest. What arrives
 * before a gateway has them waits in them. */
struct guest_sockets {
    int tcp, dns_udp, dns_tcp;
};

#define GUEST_SOCKETS_NONE ((struct guest_sockets){-1, -1, -1})

/* Fails while a gateway has the namespace's. `tcp` starts closed to connections. */
int guest_sockets_open(const char *namespace_path, struct guest_sockets *out, struct error *err);

/* Opens `tcp` to connections, or has the kernel refuse them. */
int guest_sockets_admit(const struct guest_sockets *sockets, bool admit, struct error *err);

void guest_sockets_close(struct guest_sockets *sockets);
