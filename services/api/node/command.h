#pragma once

#include "berth/v1/process.pb-c.h"
#include "berth/v1/template.pb-c.h"
#include "services/api/node/machine.h"

/* Commands that the api runs for itself, in machines that are no sandbox's. */

int command_stub(const struct api *api, const struct machine *machine, struct rpc_stub *out,
                 struct error *err);

/* A line for the guest's shell. Borrows both. */
Berth__V1__Command command_line(const struct machine *machine, const char *line);

int command_run(const struct api *api, const struct machine *machine,
                const Berth__V1__Command *command, struct arena *arena,
                Berth__V1__CommandResult **out, struct error *err);

/* Asked now and then during a long wait, which ends if it fails. Zero never does. */
struct patience {
    int (*check)(void *context, struct error *err);
    void *context;
};

/* Starts the template's start command, and waits until its readiness check succeeds. */
int command_start_template(const struct api *api, const struct machine *machine,
                           const Berth__V1__Template *template, struct patience patience,
                           struct error *err);
