#pragma once

#include "services/vm/vm.h"

/* What is done to a VM between its start and its end, as vm.proto describes. The caller holds the
 * VM's turn, and has checked that its state suits. */

/* `identity` may be NULL, and `disk_bytes` zero. The guest's time ends by `deadline_ms`, which may
 * be CLOCK_NEVER. */
int operation_configure(struct vm *vm, const Berth__V1__Identity *identity, uint64_t disk_bytes,
                        int64_t deadline_ms, struct error *err);
int operation_mount_drives(struct vm *vm, struct error *err);
int operation_grow_drives(struct vm *vm, struct error *err);
int operation_exercise(struct vm *vm, struct error *err);
int operation_pause(struct vm *vm, bool sync, struct error *err);
int operation_resume(struct vm *vm, struct error *err);
int operation_capture(struct vm *vm, const char *snapshot_path, uint64_t *out_written,
                      struct error *err);
