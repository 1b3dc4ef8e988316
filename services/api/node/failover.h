#pragma once

#include <stdint.h>

#include "lib/error/error.h"

struct api;

/* Deciding that a node is dead. */
struct failover;

/* All follow from BERTH_NODE_GRACE, and count from a heartbeat. */
struct node_timing {
    int64_t beat_ms;   /* the next is due */
    int64_t silent_ms; /* the node is given no work */
    int64_t pause_ms;  /* its vm service pauses its VMs */
    int64_t stop_ms;   /* its keeper stops their processes, in case the vm service did not */
    int64_t fail_ms;   /* it may be declared dead */
};

int failover_new(struct failover **out, struct error *err);

/* Accepts NULL. */
void failover_free(struct failover *failover);

const struct node_timing *failover_timing(const struct failover *failover);

/* A worker's job: declares nodes dead, fails their sandboxes, and refreshes the directory. */
int failover_run(struct api *api, struct error *err);

/* Forgets a node whose lease has ended, and the disks that it had. */
int failover_remove_node(struct api *api, const char *node_id, struct error *err);
