#pragma once

#include "services/api/sandbox/sandbox.h"

/* What a machine needs beside its rules: a voucher, and its guest's identity. The vault may be down
 * and a guest can refuse or stall, and neither must hold up a change. So a failure is noted in the
 * sandbox's row, and a timer tries again, ever less often. */

/* Gives a running guest its identity again. */
void refresh_identity(struct operation *operation, const struct sandbox *sandbox);

/* Vouches for the sandbox's machine again. This and the next fail only if the row cannot be
 * written. */
int refresh_voucher(struct operation *operation, const struct sandbox *sandbox, struct error *err);

/* Does both, or for a paused guest only the latter. */
int refresh_all(struct operation *operation, const struct sandbox *sandbox, struct error *err);

/* Fails, naming one, if any running guest of the project has yet to get its identity. */
int refresh_check_project(struct api *api, const char *project_id, struct error *err);
