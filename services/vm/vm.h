#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "berth/v1/vm.pb-c.h"
#include "berth/v1/vm_storage.pb-c.h"
#include "lib/text/id.h"
#include "services/vm/drivers/driver.h"
#include "services/vm/guest/channel.h"

#define VM_STATE(name) BERTH__V1__VM__STATE__STATE_##name

/* One VM and its record on disk. Counted by reference. */
struct vm {
    /* Fixed. */
    char id[ID_SIZE];
    const struct vmm_driver *driver;
    struct vmm_vm vmm;
    struct guest_channel *channel; /* NULL for one that was adopted dead */

    /* Held throughout each operation, so that they do not overlap. Taken before `lock`. */
    pthread_mutex_t turn;
    atomic_bool fenced; /* changes under `turn`: it is paused only for want of a lease */

    /* Guards what follows, and is never held while waiting on the VMM or the guest. Apart from
     * `record->death` and `destroyed`, these change only under `turn` too. */
    pthread_mutex_t lock;
    pthread_cond_t died;
    Berth__V1__VmRecord *record;
    pid_t pid; /* zero until the VMM is spawned */
    bool destroyed;

    atomic_uint references;
    struct arena arena;
};

/* Copies `record`. Opens no channel and writes nothing. Returns one reference, or NULL. */
struct vm *vm_new(const char *id, const Berth__V1__VmRecord *record, struct error *err);

struct vm *vm_hold(struct vm *vm);

/* Gives up a reference and clears `*vm`, which may be NULL. Suits AUTO. */
void vm_drop(struct vm **vm);

/* The node's folders: of records, and of each VM's files. */
int vm_records_folder(char out[PATH_MAX], struct error *err);
int vm_files_folder(char out[PATH_MAX], struct error *err);

/* Writes the record, unless the VM is destroyed. The caller holds `lock`. */
int vm_save(struct vm *vm, struct error *err);

Berth__V1__Vm__State vm_state(struct vm *vm);

/* Fills an initialised message from `arena`. */
void vm_describe(struct vm *vm, struct arena *arena, Berth__V1__Vm *out);

/* Fails with `kind`, saying what state the VM is in and, if it is dead, why. */
int vm_refuse(struct vm *vm, enum error_kind kind, struct error *err);

/* Returns false, and does nothing, if it is already dead or destroyed. */
bool vm_mark_dead(struct vm *vm, const char *reason);

/* For an operation that failed with `err`: if that is because the VM has died, puts the reason for
 * the death there. Returns -1. */
int vm_explain_failure(struct vm *vm, struct error *err);

/* The size of its disk's file, and when that was last written. */
int vm_stat_disk(const char *path, uint64_t *out_bytes, int64_t *out_modified_ns,
                 struct error *err);

/* True if a start that did not finish can be made anew: the disk is still what a restore expects
 * and there is no drive that may not be, or the guest was booting. */
bool vm_can_start_anew(const struct vm *vm);
