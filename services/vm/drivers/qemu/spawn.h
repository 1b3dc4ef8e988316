#pragma once

#include <limits.h>

#include "services/vm/drivers/driver.h"

/* As in struct vmm_driver. A VM with no `disk_path` is the self-test's: see qemu_command(). */
pid_t qemu_spawn(const struct vmm_host *host, const struct vmm_vm *vm, struct error *err);

int qemu_bare_restore(const struct vmm_host *host, const struct vmm_vm *vm, struct arena *arena,
                      char ***out_argv, size_t *out_count, struct error *err);

int qemu_monitor_path(const struct vmm_vm *vm, char out[PATH_MAX], struct error *err);
