#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* A cgroup for each command. It holds every descendant, even one that has left the process group,
 * and limits their number so that one fork bomb starves neither the agent nor other commands.
 *
 * The guest's root can take cgroups away. Then a command runs without one, and all that is here
 * does nothing. Nothing here locks. */

struct cgroup {
    uint64_t serial; /* zero if there is none */
    int members_fd;  /* a process joins by writing "0" to it */
    int events_fd;
    bool spoiled; /* not to be used again: it could not be joined, or a kill may be watching it */
};

struct cgroup_tree {
    int root_fd;
    uint64_t last_serial;
    uint64_t command_tasks_max;
    uint64_t all_tasks_max;
    struct cgroup spare; /* an empty one, as making one is the dearest part of a short command */
};

void cgroup_tree_open(struct cgroup_tree *tree);

struct cgroup cgroup_take(struct cgroup_tree *tree);

bool cgroup_is_populated(const struct cgroup *cgroup);

/* Sends SIGKILL to all that is in it. */
void cgroup_kill(struct cgroup_tree *tree, struct cgroup *cgroup);

/* Gives it back, and leaves none in its place. What still runs in it goes on. */
void cgroup_release(struct cgroup_tree *tree, struct cgroup *cgroup);

/* A descriptor for cgroup_await_empty() that outlives a release, or -1. */
int cgroup_watch(const struct cgroup_tree *tree, const struct cgroup *cgroup);
int cgroup_await_empty(int watch_fd, int64_t deadline_ms, struct error *err);
