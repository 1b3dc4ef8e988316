#pragma once

#include <sys/types.h>

#include "keeper/cgroup.h"
#include "lib/keeper/wire.h"

/* All that it takes to start one confined process. Everything is borrowed. */
struct launch {
    const Berth__V1__ChildSpec *spec; /* already checked */
    const struct keeper_fds *fds;
    int output_fd;
    uid_t uid;
    const struct cgroups *cgroups;
    const char *group;
    int empty_namespace_fd; /* see root.h */
    int lifeline_fd;        /* the writing end of a pipe that only the keeper holds */
};

/* Returns the pid once the program is running. A failure leaves no process. */
pid_t launch_child(const struct launch *launch, struct error *err);
