#pragma once

#include "services/vm/drivers/driver.h"

/* A /dev/kvm that opens may still never run a guest. So a guest with no disk, initramfs or network
 * is booted until its kernel panics for want of a root. It is captured while it waits to reboot,
 * and the restored copy must finish that wait and reboot. */

/* What a driver adds to that guest's kernel arguments. */
#define SELF_TEST_KERNEL_ARGUMENTS " panic=3"

/* Fails with ERROR_UNSUPPORTED, within BERTH_SELF_TEST_TIMEOUT for each of the two guests. A pass
 * is remembered (see pass.h) for these `programs`, a list that ends with NULL. */
int self_test_run(const struct vmm_host *host, const char *const *programs, struct error *err);
