#pragma once

#include <limits.h>

#include "berth/v1/network.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* This node's networks. The pinned namespaces are the truth about which exist. Safe from any
 * thread; calls for one id take turns. */
struct networks;

int networks_open(struct networks **out, struct error *err);

/* Leaves the networks and their gateways in place. Accepts NULL. */
void networks_close(struct networks *networks);

/* Removes what a crash or a reboot left half made, and takes up the gateways of the rest. Call it
 * before setting any policy. */
int networks_start(struct networks *networks, struct error *err);

/* In place of that: removes every network, and all else that is held on the host. */
int networks_clean(struct networks *networks, struct error *err);

int networks_create(struct networks *networks, const char *id, struct error *err);
int networks_set_policy(struct networks *networks, const Berth__V1__SetNetworkPolicyRequest *policy,
                        struct error *err);
int networks_delete(struct networks *networks, const char *id, struct error *err);

/* Half-made ones too. */
int networks_list(struct networks *networks, struct arena *arena, char ***out_ids,
                  size_t *out_count, struct error *err);

int networks_namespace_path(const struct networks *networks, const char *id, char out[PATH_MAX],
                            struct error *err);
