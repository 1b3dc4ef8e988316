#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "berth/v1/keeper.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* The client of this node's keeper; keeper.proto says what a child gets. Each call has a connection
 * of its own, so all are safe from any thread. A keeper that is down is ERROR_UNAVAILABLE, and its
 * children are gone with it. */

#define KEEPER_ROLE_VMM BERTH__V1__CHILD_SPEC__ROLE__ROLE_VMM
#define KEEPER_ROLE_GATEWAY BERTH__V1__CHILD_SPEC__ROLE__ROLE_GATEWAY
typedef Berth__V1__ChildSpec__Role keeper_role;

/* See ChildSpec.jailer. */
#define KEEPER_UID_ARGUMENT "{uid}"

#define KEEPER_MAX_FDS 16
#define KEEPER_FAREWELL_MAX 63
#define KEEPER_UIDS_PER_ROLE 8192

/* The first of the KEEPER_UIDS_PER_ROLE uids that children of a role run as. It follows from the
 * node folder's path, and needs no keeper. */
uint32_t keeper_first_uid(keeper_role role);

/* Returns once the program is running, or at once if a child of that name already is. `fds` stay
 * the caller's; copies become the child's descriptors 3, 4 and so on. Nothing comes on its standard
 * input, which is /dev/null, or for a jailer a pipe that closes when the keeper ends. `*out` is in
 * `arena`. */
int keeper_start(const Berth__V1__ChildSpec *spec, const int *fds, size_t fd_count,
                 struct arena *arena, Berth__V1__Child **out, struct error *err);

/* Kills and forgets a child, and returns once it is gone. Succeeds if there is none, or no keeper.
 * Watchers are not told. */
int keeper_stop(keeper_role role, const char *name, struct error *err);

/* True if a call failed because no keeper runs, and not because one is busy or slow. */
bool keeper_is_absent(const struct error *failure);

/* The children of a role, with those that have exited and were not yet stopped. */
int keeper_list(keeper_role role, struct arena *arena, Berth__V1__Child ***out, size_t *out_count,
                struct error *err);

/* One of them, or ERROR_NOT_FOUND. */
int keeper_find(keeper_role role, const char *name, struct arena *arena, Berth__V1__Child **out,
                struct error *err);

/* False only if it is certain that none of the api's VMs runs here, not even a warm one. */
bool keeper_may_hold_sandboxes(void);

/* Returns a descriptor, which the caller closes, that is readable when keeper_next_exit() has news:
 * first of the role's children that have already exited, then of each that does. */
int keeper_watch(keeper_role role, struct error *err);

/* Returns 1 and sets `*out`, or 0 at the deadline (see clock.h), or -1 once the watch is lost. Then
 * watch again and list: a new keeper knows nothing of the old one's children. */
int keeper_next_exit(int watch_fd, int64_t deadline_ms, struct arena *arena, Berth__V1__Child **out,
                     struct error *err);
