#pragma once

#include "services/vm/drivers/driver.h"

/* QEMU's command line, which decides the guest's devices. */

/* Part of a snapshot's state format. Raise it with any change to the devices, since older
 * snapshots then cannot be loaded. */
#define QEMU_DEVICES_VERSION 2

#define QEMU_ROOT_NODE "root"
#define QEMU_DRIVE_NODE_FORMAT "volume%zu"
#define QEMU_MAX_FIRMWARE_FOLDERS 8

/* The `details` of a vmm_host. */
struct qemu_details {
    char *program;
    char *firmware_folders[QEMU_MAX_FIRMWARE_FOLDERS];
    size_t firmware_folder_count;
    uint64_t tsc_khz; /* for emulation */
};

/* How QEMU reaches what it needs. */
struct qemu_wiring {
    /* Paths. A boot has the first two, and a restore the next two. */
    const char *kernel;
    const char *initramfs;
    const char *memory;
    const char *state;
    const char *disk;
    const char *const *drives; /* one for each slot, read where the VM has a drive */
    /* Options, as QEMU takes them. */
    const char *console;
    const char *monitor;
    const char *egress_tap;
    const char *control_tap;
};

/* Everything is put in `arena`. With no `disk`, the guest gets no initramfs or virtio device
 * either, and so panics once its kernel is up. */
int qemu_command(const struct vmm_host *host, const struct vmm_vm *vm,
                 const struct qemu_wiring *wiring, struct arena *arena, char ***out_argv,
                 size_t *out_count, struct error *err);

/* The most memory that QEMU spends on the guest's translated code. */
uint64_t qemu_code_bytes(const struct vmm_host *host, const struct vmm_vm *vm);
