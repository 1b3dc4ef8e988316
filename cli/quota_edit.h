#pragma once

#include "berth/v1/tenancy.pb-c.h"
#include "cli/invocation.h"

/* Changing an organisation's or a project's quota by flags. */

extern const struct flag quota_edit_flags[];

#define QUOTA_EDIT_HELP                                                                            \
    "A quota's flag changes that limit alone, and the value 'none' lifts it. Paused\n"             \
    "sandboxes count as running. 'show' gives the quota and how much of it is used.\n"

/* If any of those flags was given, sets `*out` to a changed quota: that of the organisation or
 * project that `route` and `name` fetch, or an empty one if they are NULL. */
int quota_edit(struct invocation *call, const char *route, const ProtobufCMessage *name,
               Berth__V1__Quota **out, struct error *err);
