#pragma once

#include "services/api/e2b/archives.h"

/* Threads that send builds their contexts. A builder takes its upload only once it has booted, and
 * the SDK does not wait for that. */
struct e2b_feeders;

int e2b_feeders_new(struct e2b_feeders **out, struct error *err);

/* Cuts off those that are at work, which fails their builds. */
void e2b_feeders_free(struct e2b_feeders *feeders);

/* Starts to send a tar archive that has each of `archives` as a file named by its hash. */
int e2b_feed(struct e2b_call *call, const char *build_id, const struct e2b_archive *archives,
             size_t count, struct error *err);
