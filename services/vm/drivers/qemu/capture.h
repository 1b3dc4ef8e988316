#pragma once

#include "services/vm/drivers/driver.h"
#include "services/vm/drivers/qemu/qmp.h"

/* As in struct vmm_driver, given the monitor of a VM that is stopped. */
int qemu_capture(struct qmp *qmp, const struct vmm_vm *vm, pid_t pid, const char *folder,
                 uint64_t *out_written, struct error *err);
