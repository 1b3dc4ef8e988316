#pragma once

#include <sys/types.h>

#include "cli/client/api.h"

/* Sees to it that a sandbox is deleted, however this process ends. A child process waits for that
 * end, and deletes the sandbox unless it was dismissed: so even SIGKILL leaves nothing. */
struct disposal {
    const struct api_request *create;
    pid_t child;
    int child_fd;
};

/* Borrows `create`, the request that is about to make the sandbox, which must have an idempotency
 * key. Call it before `api` has connected, and before starting threads. */
int disposal_begin(struct disposal *disposal, struct api *api, const struct api_request *create,
                   struct error *err);

/* Deletes the sandbox now, and dismisses the child if that works. `sandbox_id` is NULL if the
 * create has not returned. */
int disposal_finish(struct disposal *disposal, struct api *api, const char *sandbox_id,
                    struct error *err);

/* For when no sandbox was made. */
void disposal_dismiss(struct disposal *disposal);
