#pragma once

#include "berth/v1/vm_storage.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* The file in a snapshot's folder that says what its guest ran on. */

#define MACHINE_INFO_VERSION 1

int machine_save(const char *snapshot_path, const Berth__V1__MachineInfo *machine,
                 struct error *err);

/* Returns it, or NULL. A folder that holds no whole capture is ERROR_PRECONDITION. */
Berth__V1__MachineInfo *machine_load(const char *snapshot_path, struct arena *arena,
                                     struct error *err);

/* ERROR_PRECONDITION, with the reason, unless a guest that ran on `saved` can go on `here`. */
int machine_check(const Berth__V1__MachineInfo *saved, const Berth__V1__MachineInfo *here,
                  struct error *err);
