#pragma once

#include "services/vm/drivers/driver.h"

/* The files that a capture adds to a snapshot's `folder`. No VMM may ever hold one open for
 * writing, so a driver has its VMM write elsewhere. */

/* Returns "memory", open for writing, once it is as CaptureVmRequest describes. */
int snapshot_open_memory(const struct vmm_vm *vm, const char *folder, struct error *err);

/* Makes "state" a copy of what the VMM wrote. */
int snapshot_copy_state(const char *scratch_path, const char *folder, struct error *err);
