#pragma once

#include "services/vm/drivers/driver.h"

/* As in struct vmm_driver. */
int qemu_probe(struct vmm_host *host, struct arena *arena, struct error *err);
