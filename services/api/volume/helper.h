#pragma once

#include "services/api/journal/operation.h"
#include "services/api/node/machine.h"

struct rpc_call;

/* The host never mounts a volume, so whatever the api does inside one is done by a helper: a VM of
 * the base template with no network, which lasts for one call. */

struct helper_task {
    struct rpc_call *call;
    const char *name; /* of the caller's volume */
    enum {
        HELPER_READS,
        HELPER_WRITES,  /* waits for other helpers, and is refused if a sandbox uses the volume */
        HELPER_FORMATS, /* gets a blank drive, which is not mounted */
    } mode;

    /* What the work wrote is stored only if it succeeds. */
    int (*work)(const struct helper_task *task, const struct machine *machine, struct error *err);
    void *context;

    /* For HELPER_FORMATS. `keep` adds the volume, in the transaction that ends the operation. */
    const char *volume_id;
    uint64_t size_bytes;
    int (*keep)(const struct helper_task *task, struct db *transaction, const char *contents_id,
                struct error *err);
};

int helper_run(const struct helper_task *task, struct error *err);

/* Runs a line in the helper's shell, and fails unless that succeeds. `purpose` is a verb. */
int helper_shell(const struct helper_task *task, const struct machine *machine, const char *line,
                 const char *purpose, struct error *err);

/* It depends on its caller, so after a crash it is undone and never run again. */
extern const struct operation_kind helper_operation;
