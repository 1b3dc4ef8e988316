#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

/* Who a certificate says that its holder is. That is written as a DNS name,
 * NAME.ROLE.berth.internal or ROLE.berth.internal, so that any issuer can make one and any TLS
 * client can check one. */

#define ROLE_DOMAIN ".berth.internal"
#define ROLE_NAME_MAX 200
#define ROLE_HOST_SIZE 254

enum role_kind {
    ROLE_SERVICE,      /* runs anywhere; has no name */
    ROLE_NODE_SERVICE, /* its name is its node's id */
    ROLE_INTEGRATOR,   /* only calls; its name is for the log */
};

struct role {
    const char *name;
    enum role_kind kind;
};

/* Ends with {0}. access.c says what each may call. */
extern const struct role roles[];

/* Returns NULL, with an error that lists the roles, if there is no such role. */
const struct role *role_find(const char *name, struct error *err);

struct rpc_identity {
    const char *role; /* lasts for good */
    char name[ROLE_NAME_MAX + 1];
};

/* True for labels of lower-case letters, digits and dashes, with dots between. */
bool role_name_is_valid(const char *name);

/* Checks that `name`, which may be empty, suits the role. */
int role_make_identity(const char *role, const char *name, struct rpc_identity *out,
                       struct error *err);

/* Writes the DNS name of a role and a name, which may be empty, and returns `out`. */
const char *role_host(const char *role, const char *name, char out[ROLE_HOST_SIZE]);

/* Returns 1 with the identity that a DNS name stands for, 0 if it is outside ROLE_DOMAIN, or -1. */
int role_read_host(const char *host, struct rpc_identity *out, struct error *err);
