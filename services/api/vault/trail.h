#pragma once

#include "berth/v1/common.pb-c.h"

struct api;

/* A change that the api itself has made, for the audit log. */
struct trail_change {
    const char *org_id;
    const char *project_id; /* NULL for the organisation's log */
    const char *sandbox_id; /* optional */
    const char *key_id;
    const char *action;              /* such as "key.create" */
    const char *subject;             /* optional */
    const Berth__V1__Policy *policy; /* optional */
};

/* If the vault cannot record it, it goes to the service's log: access must not stay open because
 * the vault is down. */
void trail_record(struct api *api, struct trail_change change);
