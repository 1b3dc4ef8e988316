#pragma once

#include "services/vm/drivers/driver.h"
#include "services/vm/drivers/firecracker/api.h"

/* The requests that decide a guest's devices. Each function can be repeated if it was cut short. */

/* Part of a snapshot's state format. Raise it with any change that older snapshots cannot take. */
#define SETUP_DEVICES_VERSION 1

/* For each second. Zero means no limit. */
struct setup_limits {
    uint64_t disk_bytes;
    uint64_t disk_operations;
    uint64_t network_bytes;
};

/* Reads them from the node's settings. */
int setup_read_limits(struct setup_limits *out, struct error *err);

/* Each takes a Firecracker that has not started to a running guest. */
int setup_boot(struct fc_api *api, const struct vmm_vm *vm, struct error *err);
int setup_restore(struct fc_api *api, struct error *err);

/* Replaces whatever limits came with a snapshot by this node's. */
int setup_limit(struct fc_api *api, struct error *err);

/* Has Firecracker open a drive's file again and tell the guest its size. Drive 0 is the root disk,
 * and the placeholders follow. */
int setup_refresh_drive(struct fc_api *api, size_t number, struct error *err);
