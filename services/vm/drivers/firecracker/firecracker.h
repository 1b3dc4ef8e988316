#pragma once

#include "services/vm/drivers/driver.h"

/* Firecracker under its jailer. docs/firecracker.md says how it works and how far it is proved. */
extern const struct vmm_driver firecracker_driver;
