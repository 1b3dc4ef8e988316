#pragma once

#include "services/vm/drivers/driver.h"
#include "services/vm/drivers/firecracker/api.h"

/* A Firecracker's jail. It is built in the private root that the keeper gives the jailer, so it is
 * in no other mount namespace and ends with the process. */

/* What Firecracker finds there. A snapshot holds its drives' paths, which are relative so that one
 * also loads outside a jail. */
#define JAIL_KERNEL "guest/vmlinux"
#define JAIL_INITRAMFS "guest/initramfs.cpio"
#define JAIL_MEMORY "guest/memory"
#define JAIL_STATE "guest/state"
#define JAIL_DISK "guest/disk"
#define JAIL_VOLUME "guest/volume%zu"
/* What it writes a snapshot to. These have the same paths in the VM's folder. */
#define JAIL_NEW_PAGES "pages"
#define JAIL_NEW_STATE "state"

/* The `details` of a vmm_host. */
struct jail_programs {
    char *firecracker;
    char *jailer;
};

/* As in struct vmm_driver. */
pid_t jail_spawn(const struct vmm_host *host, const struct vmm_vm *vm, struct error *err);
int jail_bare_restore(const struct vmm_host *host, const struct vmm_vm *vm, struct arena *arena,
                      char ***out_argv, size_t *out_count, struct error *err);

/* Firecracker opens its taps by name, which some kernels allow only to their owner. */
int jail_give_taps(const struct vmm_vm *vm, struct error *err);

/* Connects to the VM's Firecracker, waiting for one that is still starting. */
int jail_connect(const struct vmm_vm *vm, int64_t timeout_ms, struct fc_api *out,
                 struct error *err);
