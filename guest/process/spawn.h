#pragma once

#include <sys/types.h>

#include "guest/process/cgroup.h"
#include "guest/process/launch.h"

/* Both ends of a command's standard streams, by their usual numbers. A terminal has no standard
 * error of its own on the agent's side. */
struct streams {
    int agent[3]; /* non-blocking */
    int child[3];
};

// clang-format off
#define STREAMS_CLOSED {{-1, -1, -1}, {-1, -1, -1}}
// clang-format on

/* Fills closed `streams`, which need closing even if this fails. */
int streams_open(struct streams *streams, const struct launch *launch, struct error *err);

/* Suits AUTO. */
void streams_close(struct streams *streams);

/* Starts the command in a session of its own, and in `cgroup` if that can be joined.
 * The kernel sets `*pid` before the child can end, so a reaper on another thread knows it.
 *
 * A program that cannot be run is no failure: the child says why on its standard error, and exits
 * with 127 or 126. After a failure, `*pid` is still set if there is a child to reap. */
int spawn(const struct launch *launch, const struct streams *streams, struct cgroup *cgroup,
          pid_t *pid, struct error *err);
