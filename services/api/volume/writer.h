#pragma once

#include "services/api/sandbox/sandbox.h"
#include "services/api/volume/volume.h"

/* What is asked of the sandbox that writes to a volume. */

/* Stores what the operation's sandbox has written to its volumes, if it has a machine and can write
 * to any. Its VM is left paused, so that nothing is written after that. */
int writer_finish(struct operation *operation, const struct sandbox *sandbox, struct error *err);

/* Lets the operation's sandbox, whose VM runs, catch up with the sizes of its writable volumes. */
int writer_grow(struct operation *operation, const struct sandbox *sandbox, struct error *err);

/* As volume_find(), after storing what its writer has written. */
int writer_find_current(struct rpc_call *call, const char *name, struct volume *out,
                        struct error *err);

/* NamedVolumeService.GrowVolume. */
int writer_grow_volume(struct rpc_call *call, const Berth__V1__GrowVolumeRequest *request,
                       Berth__V1__Volume *reply, struct error *err);

/* Neither takes a request. */
extern const struct operation_kind flush_operation;
extern const struct operation_kind grow_operation;
