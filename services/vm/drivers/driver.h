#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* All that the vm service knows of a VMM.
 *
 * A driver keeps nothing in memory about a VM, so that a restarted service has nothing to rebuild:
 * it finds the VMM again through the VM's folder. Each call is safe to repeat, blocks for a bounded
 * time, and fails with ERROR_UNAVAILABLE as soon as the VMM dies. Calls on one VM never overlap.
 * The service ends a VM itself, by stopping the keeper's child and removing the folder. */

/* Drives after the root disk. A snapshot fixes the set of devices, so they are always there. */
#define VMM_PLACEHOLDER_DRIVES 4

/* A VMM as found on this host. */
struct vmm_host {
    const struct vmm_driver *driver;
    /* Set before probe(). */
    const char *kernel_path;
    const char *initramfs_path;
    /* Set by it. */
    const char *version;
    const char *state_format; /* see MachineInfo */
    const void *details;      /* the driver's own */
};

struct vmm_vm {
    const char *id;
    const char *folder; /* the driver's, and at first empty */
    uint32_t cpus;
    uint64_t memory_bytes;
    const char *disk_path;      /* NULL for the guest of self_test.h */
    const char *namespace_path; /* holds the taps of guestnet.h */
    const char *snapshot_path;  /* NULL to boot */
    /* Files that take the placeholders' places, at a boot or a restore; NULL keeps one. */
    const char *drive_paths[VMM_PLACEHOLDER_DRIVES];
};

struct vmm_driver {
    const char *name; /* as in BERTH_VMM */
    bool emulated;
    /* The VMM is killed if it misses the deadline of a pause, a resume or a capture. */
    bool deadline_is_fatal;
    /* If the VMM catches a signal and exits as if all were well: what it prints before the number.
     */
    const char *signal_notice;

    /* Checks that the VMM works here, and completes `host` from `arena`. ERROR_UNSUPPORTED says
     * why it does not. */
    int (*probe)(struct vmm_host *host, struct arena *arena, struct error *err);

    /* Has the keeper start the VMM, under the VM's id, and returns its pid. The guest's console
     * goes to the VMM's output, and a guest that panics, reboots or powers off ends the VMM. */
    pid_t (*spawn)(const struct vmm_host *host, const struct vmm_vm *vm, struct error *err);
    /* Takes a spawned VMM to the point where the guest runs, or fails with ERROR_DEADLINE. */
    int (*start)(const struct vmm_vm *vm, int64_t timeout_ms, struct error *err);

    /* Once it returns, the disk's file holds every write that the guest saw complete. */
    int (*pause)(const struct vmm_vm *vm, struct error *err);
    int (*resume)(const struct vmm_vm *vm, struct error *err);

    /* Tells the guest that its root disk's file now has this size. */
    int (*grow_disk)(const struct vmm_vm *vm, uint64_t bytes, struct error *err);
    /* The same for one of `drive_paths`. A restored guest remembers the size that its snapshot had
     * there, so this must reach it even if the file is as it was when the VMM started. */
    int (*grow_drive)(const struct vmm_vm *vm, size_t slot, uint64_t bytes, struct error *err);

    /* Writes a paused VM's "memory" and "state" into `folder`, as CaptureVmRequest describes. */
    int (*capture)(const struct vmm_vm *vm, pid_t pid, const char *folder, uint64_t *out_written,
                   struct error *err);

    /* See BareRestore in vm.proto. */
    int (*bare_restore)(const struct vmm_host *host, const struct vmm_vm *vm, struct arena *arena,
                        char ***out_argv, size_t *out_count, struct error *err);
};

/* NULL if this release has none of that name. */
const struct vmm_driver *vmm_driver_find(const char *name);

/* Probes the driver named `wanted` or, for "auto", each in turn, best first. `*out_reason` says why
 * the one in `host` was chosen. */
int vmm_choose(const char *wanted, struct vmm_host *host, struct arena *arena,
               const char **out_reason, struct error *err);
