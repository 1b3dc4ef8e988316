#pragma once

#include "services/api/build/job.h"
#include "services/api/node/machine.h"

struct rpc_call;

/* What goes into a builder. It is passed on as it comes, and nothing of it is kept or opened here.
 */

/* Unpacks a tar archive of the share folder in the builder. */
int upload_tools(struct job *job, const struct machine *machine, const char *file,
                 const char *folder, struct error *err);

/* Lets the user's upload into the builder, and waits until all of it is there. */
int upload_await(struct job *job, const struct machine *machine, struct error *err);

/* BuildService.UploadToBuild, on any replica. */
int upload_serve(struct rpc_call *call, struct error *err);
