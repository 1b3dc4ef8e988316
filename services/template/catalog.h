#pragma once

#include "berth/v1/template.pb-c.h"
#include "lib/db/db.h"

struct rpc_call;

/* Templates' names, and the versions that they point at. */

/* Fills `out` with what the name means in that project. */
int catalog_find(struct db *db, const char *project_id, const char *name, struct arena *arena,
                 Berth__V1__Template *out, struct error *err);

/* The same for one of the project's versions, published or not. */
int catalog_find_version(struct db *db, const char *project_id, const char *version,
                         struct arena *arena, Berth__V1__Template *out, struct error *err);

/* Refuses "base", which is no project's to change. */
int catalog_check_own(const char *name, struct error *err);

int catalog_check_pool_size(uint32_t size, struct error *err);

int catalog_get(struct rpc_call *call, const Berth__V1__TemplateRef *request,
                Berth__V1__Template *reply, struct error *err);
int catalog_list(struct rpc_call *call, const Berth__V1__ProjectTemplatesRequest *request,
                 Berth__V1__ListTemplatesResponse *reply, struct error *err);
int catalog_set_pool_size(struct rpc_call *call, const Berth__V1__PoolSize *request,
                          Berth__V1__Template *reply, struct error *err);
int catalog_delete(struct rpc_call *call, const Berth__V1__TemplateRef *request,
                   Berth__V1__Empty *reply, struct error *err);

/* Among the versions that a name and its tags point at, one with the recipe digest of `like`.
 * Returns 1, or 0. */
int catalog_find_digest(struct db *db, const Berth__V1__Template *like, struct arena *arena,
                        Berth__V1__Template *out, struct error *err);
