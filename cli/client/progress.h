#pragma once

#include <jansson.h>
#include <stdint.h>

#include "cli/client/api.h"

/* Tells the user what a slow change of a sandbox is doing.
 *
 * The change itself is one plain request, so a quick one pays nothing for this. If it is slow, a
 * second connection polls its operation, found by its Idempotency-Key. Repeating the change would
 * name the operation too, but would start it again if it had just failed. */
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
