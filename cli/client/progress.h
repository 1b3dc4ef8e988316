#pragma once

#include <jansson.h>
#include <stdint.h>

#include "cli/client/api.h"

/* Tells the user what a slow change of a sandbox is doing.
 *
 * The change itself is one plain request, so a quick one pays nothing for this. If it is slow, a
 * second connection repeats it with the same Idempotency-Key and "Prefer: respond-async", which
 * yields its operation, and then polls that. */
struct progress {
    int64_t due_ms; /* when to call progress_report(); CLOCK_NEVER if there is nothing to report */
    const struct api_request *request;
    struct api *api;
    json_t *operation;
};

/* Borrows `request`. */
struct progress progress_begin(const struct api_request *request);

/* Prints the operation's progress if it has changed. A failure to learn it is ignored. */
void progress_report(struct progress *progress, int cancel_fd);

/* Suits AUTO. */
void progress_free(struct progress *progress);

/* Sends a change of a sandbox without waiting for it. Returns its operation, or NULL. */
json_t *progress_find_operation(struct api *api, const struct api_request *request,
                                struct error *err);
