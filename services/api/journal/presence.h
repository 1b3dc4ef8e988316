#pragma once

#include <stdint.h>

#include "lib/error/error.h"

struct db;

/* Shows other replicas that this one lives, by holding a PostgreSQL advisory lock on a random
 * number. The lock goes the moment the process does, so its work is taken over with no timeout to
 * wait for: `pg_try_advisory_xact_lock_shared(owner)` is true for a replica that is gone. It is
 * shared so that one who asks does not pass for the owner with another. */
struct presence;

int presence_new(struct db *db, struct presence **out, struct error *err);

/* Takes the lock, or checks that it is still held. Call it from one thread at a time. */
int presence_keep(struct presence *presence, struct error *err);

/* The number. Safe from any thread. */
int64_t presence_owner(const struct presence *presence);

/* Accepts NULL. */
void presence_free(struct presence *presence);
