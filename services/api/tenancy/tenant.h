#pragma once

#include "berth/v1/common.pb-c.h"
#include "services/api/tenancy/lookup.h"

struct rpc_call;

/* What organisations and projects have in common: a name and a ceiling. */

/* Checks the settings of a new one, or with `is_update` lets the name be empty. `ceiling` may be
 * NULL. */
int tenant_check(const char *name, const Berth__V1__Policy *ceiling, bool is_update,
                 struct error *err);

/* Rewords the database's refusal of a name that is taken. Returns -1. */
int tenant_explain_name(const char *noun, const char *name, struct error *err);

/* Puts a change, such as "project.create", in the organisation's audit log. */
void tenant_record(struct rpc_call *call, const struct tenant *tenant, const char *action,
                   const char *name, const Berth__V1__Policy *ceiling);

/* Brings running sandboxes under a ceiling that was just stored. */
int tenant_push_ceiling(struct rpc_call *call, const struct tenant *tenant, struct error *err);
