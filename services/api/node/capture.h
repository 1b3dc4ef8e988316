#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "berth/v1/volume.pb-c.h"
#include "services/api/journal/operation.h"
#include "services/api/node/machine.h"

/* Making stored snapshots. This one path serves images, bases, suspend, checkpoint and fork. */

struct capture_plan {
    const char *project_id;
    const char *place;       /* where under the project its objects go, as "SANDBOX/EPOCH" */
    const char *shared_name; /* for an image or a base; else NULL */
    Berth__V1__Shape shape;

    /* One of these three; `extract` comes with the machine whose disk it reads. */
    const struct machine *machine;
    const char *image_file;
    const Berth__V1__ExtractImageRequest *extract; /* but for its two ids */

    /* Takes the disk of a machine that has a VM, and leaves the machine's own line of snapshots as
     * it is. The VM is paused for it, and with `resume_aside` runs on. */
    bool aside, resume_aside;
    bool has_drives; /* they are stored along with memory, and not with a disk alone */

    enum capture_mode {
        CAPTURE_DISK_ONLY,  /* no memory: there is no VM, or it is `aside` */
        CAPTURE_AND_STAY,   /* leaves the VM paused */
        CAPTURE_AND_RESUME, /* lets it run on while the snapshot is stored */
    } mode;
};

struct capture {
    char snapshot_id[ID_SIZE];
    uint64_t stored_bytes;
    uint64_t paused_ms;
};

/* Returns once the snapshot is durable and PostgreSQL has accepted it. From then on the machine
 * keeps it alive, until its next one. ERROR_EXISTS if another took `shared_name` first. */
int capture_snapshot(struct operation *operation, const struct capture_plan *plan,
                     struct capture *out, struct error *err);
