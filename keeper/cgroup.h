#pragma once

#include <stdbool.h>

#include "berth/v1/keeper.pb-c.h"
#include "lib/error/error.h"

/* The node's folder in each cgroup hierarchy that it needs, with one group in it for each child. */
struct cgroups;

/* Makes the folders, having noted their paths in the file `ledger`. */
int cgroups_open(const char *ledger, struct cgroups **out, struct error *err);

/* Accepts NULL. Leaves the host alone. */
void cgroups_free(struct cgroups *cgroups);

/* Kills what is left in the folders that `ledger` names, and removes them and it. */
int cgroups_clean(const char *ledger, struct error *err);

/* Makes a group with the limits in `spec`. Remove it even after a failure. */
int cgroup_create(const struct cgroups *cgroups, const char *group,
                  const Berth__V1__ChildSpec *spec, struct error *err);

/* Moving a process between groups stalls for an RCU grace period, which is tens of milliseconds.
 * So under version 2 a child is born in its group, whose descriptor this gives; under version 1
 * this gives -1, and the child moves its one thread with cgroup_join(). */
int cgroup_open_for_clone(const struct cgroups *cgroups, const char *group, int *out_fd,
                          struct error *err);
int cgroup_join(const struct cgroups *cgroups, const char *group, struct error *err);

bool cgroup_saw_oom_kill(const struct cgroups *cgroups, const char *group);

/* Succeeds if there is none. */
int cgroup_remove(const struct cgroups *cgroups, const char *group, struct error *err);
