#pragma once

#include <jansson.h>
#include <stdint.h>

#include "lib/error/error.h"

/* One connection to Firecracker's HTTP API, all of whose calls must end by one deadline. A guest
 * may have taken over its VMM, so what comes back is bounded and never trusted. */
struct fc_api {
    int fd;
    int64_t deadline_ms;
};

#define FC_API_CLOSED                                                                              \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

/* Suits AUTO, for one that starts as FC_API_CLOSED. */
void fc_api_close(struct fc_api *api);

/* Returns the answer for the caller to release, or NULL. A Firecracker that has gone is
 * ERROR_UNAVAILABLE, and a refusal is ERROR_INTERNAL with Firecracker's own words. */
json_t *fc_api_get(struct fc_api *api, const char *path, struct error *err);

/* The same for a change. Takes over `body`, which is NULL if it could not be made. */
int fc_api_send(struct fc_api *api, const char *method, const char *path, json_t *body,
                struct error *err);
