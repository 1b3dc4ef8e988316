#pragma once

#include "berth/v1/build.pb-c.h"
#include "lib/db/db.h"

struct rpc_call;

/* Builds as their users see them. A build has the id and the outcome of its operation. */

#define BUILD_RUNNING BERTH__V1__BUILD__STATE__STATE_RUNNING

/* Fills `out` with one of the caller's builds, in `arena`. */
int record_find(struct rpc_call *call, const char *id, struct arena *arena, Berth__V1__Build *out,
                struct error *err);

/* Asks a build to fail with `cause`, unless it has been asked already. */
int record_stop(struct db *db, const char *id, const struct error *cause, struct error *err);

int record_get(struct rpc_call *call, const Berth__V1__BuildRef *request, Berth__V1__Build *reply,
               struct error *err);
int record_list(struct rpc_call *call, const Berth__V1__ListBuildsRequest *request,
                Berth__V1__ListBuildsResponse *reply, struct error *err);
int record_watch(struct rpc_call *call, const Berth__V1__WatchBuildRequest *request,
                 struct error *err);
int record_cancel(struct rpc_call *call, const Berth__V1__BuildRef *request,
                  Berth__V1__Build *reply, struct error *err);
