#pragma once

#include <jansson.h>

#include "berth/v1/common.pb-c.h"
#include "cli/invocation.h"

/* Changing a sandbox's policy, or a ceiling, by flags. */

extern const struct flag policy_edit_flags[];

/* The part of --help that goes with them. */
#define POLICY_EDIT_HELP                                                                           \
    "Each of --allow, --deny and --secret replaces its own list, unless --add is\n"                \
    "given, and leaves the others. Deny wins over allow, but --allow RULE lifts an\n"              \
    "earlier --deny of the very same rule.\n"

#define POLICY_CEILING_HELP                                                                        \
    "The rules are a ceiling: the most that any of its sandboxes may reach. With no\n"             \
    "allow rule, a ceiling only denies. 'berth policy --help' describes rules.\n"

/* True if any of those flags was given. */
bool policy_edit_wanted(const struct invocation *call);

/* Returns `current`, a policy as the API shows it or NULL for an empty one, as the flags change it.
 * Returns NULL on failure. */
Berth__V1__Policy *policy_edit(struct invocation *call, json_t *current, struct error *err);

/* If the flags ask for it, sets `*out` to a changed ceiling: that of the organisation or project
 * that `route` and `name` fetch, or an empty one if they are NULL. */
int policy_edit_ceiling(struct invocation *call, const char *route, const ProtobufCMessage *name,
                        Berth__V1__Policy **out, struct error *err);
