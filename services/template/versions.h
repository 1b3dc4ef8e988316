#pragma once

#include "berth/v1/template.pb-c.h"
#include "lib/db/db.h"

struct rpc_call;

/* A version's life: recorded, published under its name, and forgotten once replaced. */

/* Points the name "base" at the image that is installed in the share folder. */
int versions_install_base(struct db *db, struct error *err);

int versions_record(struct rpc_call *call, const Berth__V1__Template *request,
                    Berth__V1__Empty *reply, struct error *err);
int versions_publish(struct rpc_call *call, const Berth__V1__VersionRef *request,
                     Berth__V1__Empty *reply, struct error *err);
int versions_forget(struct rpc_call *call, const Berth__V1__VersionRef *request,
                    Berth__V1__Empty *reply, struct error *err);
int versions_list_published(struct rpc_call *call, const Berth__V1__ListPublishedRequest *request,
                            Berth__V1__ListPublishedResponse *reply, struct error *err);
