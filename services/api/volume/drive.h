#pragma once

#include "berth/v1/vm.pb-c.h"
#include "services/api/journal/operation.h"

struct machine;

/* A drive is a machine's own copy-on-write disk of a volume. No VM ever has the volume itself, so
 * discarding a machine undoes all that it wrote. A drive's row is written before its disk is made,
 * and goes with its machine's. */

#define DRIVES_MAX 4

struct drive_plan {
    const char *volume_id;
    uint64_t size_bytes;
    const char *contents_id; /* the volume's present contents, or "" for a blank disk */
    const char *captured_id; /* what the memory to be restored was captured with, or "" */
    bool read_only;
    const char *path; /* NULL leaves it unmounted */
    bool file_root;   /* see DriveMount */
};

struct drive_plans {
    struct drive_plan items[DRIVES_MAX];
    size_t count;
};

/* Makes the disks of a machine that has its row, and adds them to the request that will start it.
 * That is a restore if it has a `snapshot_path`. */
int drives_make(const struct api *api, const struct machine *machine,
                const struct drive_plans *plans, struct arena *arena,
                Berth__V1__StartVmRequest *request, struct error *err);

/* Removes the disks of a machine whose VM is gone. */
int drives_remove(const struct api *api, const struct machine *machine, struct error *err);

/* Brings a running machine's writable drives, and their file systems, to their volumes' sizes. */
int drives_grow(const struct api *api, const struct machine *machine, struct error *err);
