#pragma once

#include <limits.h>
#include <sys/types.h>

#include "berth/v1/keeper.pb-c.h"
#include "lib/error/error.h"

/* A child's file system.
 *
 * Copying the host's mounts only to unmount them would cost each start an RCU grace period, and
 * time in proportion to the number of sandboxes. So the keeper empties one mount namespace, once,
 * and each child starts from a copy of that. */

#define ROOT_MAX_MOUNTS 32

/* Returns a descriptor of that namespace. `scratch` is any folder, and is left as it is. */
int root_make_empty_namespace(const char *scratch, struct error *err);

/* In the child: builds the root that `spec` asks for and enters it. Gives the program's path there.
 * A failure leaves descriptors open, as the child then exits. */
int root_enter(int empty_namespace_fd, const Berth__V1__ChildSpec *spec, uid_t uid,
               char out_program[PATH_MAX], struct error *err);
