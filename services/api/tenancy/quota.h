#pragma once

#include "berth/v1/tenancy.pb-c.h"
#include "lib/db/db.h"

struct rpc_call;

/* Quotas and rate limits. PostgreSQL holds and enforces them, so they bind all replicas together:
 * see the triggers in the migration "quotas". */

/* Checks a quota, and writes it as its column holds it. A NULL `quota` gives NULL. */
int quota_encode(const Berth__V1__Quota *quota, struct arena *arena, const char **out,
                 struct error *err);

/* For an INSERT or an UPDATE: the column's new value, from what quota_encode() wrote. */
#define QUOTA_VALUE(parameter, old) "nullif(coalesce(" parameter "::jsonb, " old "), '{}')"

/* NULL if the cell is. */
Berth__V1__Quota *quota_read(const struct db_rows *rows, int row, int column);

/* Adds up what an organisation or a project holds. */
int quota_usage(struct rpc_call *call, const char *tenant_id, Berth__V1__Usage **out,
                struct error *err);

/* Counts an authenticated call against the call rates over its project. */
int quota_admit_call(struct rpc_call *call, struct error *err);

/* After a change, which this replica then heeds at once, and the others within a second. */
void quota_changed(void);
