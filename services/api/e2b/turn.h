#pragma once

#include "lib/error/error.h"
#include "lib/text/id.h"

struct api;

/* The sole right, among all replicas, to change a sandbox's rules, policy and notes together. It
 * holds no connection, since its holder's own calls need those. Zero is a turn not taken. */
struct e2b_turn {
    const struct api *api;
    const char *sandbox_id;
    char ticket[ID_SIZE];
};

/* Borrows the id, which the caller must be known to reach. Waits a while, and is then
 * ERROR_CONFLICT. Whatever was read of the sandbox before may have changed. */
int e2b_turn_take(struct e2b_turn *turn, const struct api *api, const char *sandbox_id,
                  struct error *err);

/* Suits AUTO. */
void e2b_turn_end(struct e2b_turn *turn);
