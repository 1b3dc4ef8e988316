#pragma once

#include "services/vm/drivers/driver.h"

/* QEMU's microvm machine, with KVM and with emulation. */
extern const struct vmm_driver qemu_kvm_driver;
extern const struct vmm_driver qemu_tcg_driver;
