#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct node;
struct rpc_stub;

/* The node's side of membership.proto. */
struct member;

/* Reads the settings. Sets `*out` to NULL on a node that does not register, such as a single host.
 */
int member_new(struct member **out, struct error *err);

/* Starts the heartbeats. The node must have its host, and its fence. */
int member_start(struct member *member, struct node *node, struct error *err);

/* True from the first lease that this process is given. Safe from any thread. */
bool member_has_joined(const struct member *member);

/* Each accepts NULL. Stop it before freeing it. */
void member_stop(struct member *member);
void member_free(struct member *member);

/* The caller frees `out->channel`. */
int member_dial_api(struct rpc_stub *out, struct error *err);
