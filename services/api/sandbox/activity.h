#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct db;

/* Which sandboxes have calls in this replica. A call costs no write: the database hears of all of
 * them at once, when this is flushed. Safe from any thread. */
struct activity;

int activity_new(struct activity **out, struct error *err);

/* Accepts NULL. */
void activity_free(struct activity *activity);

/* One call's use of a sandbox. */
struct visit;

int activity_enter(struct activity *activity, const char *project_id, const char *sandbox_id,
                   struct visit **out, struct error *err);

/* Accepts a NULL `*visit`, so it suits AUTO. */
void activity_leave(struct visit **visit);

/* True if it has a call now, or had one that is not yet flushed. */
bool activity_is_recent(struct activity *activity, const char *project_id, const char *sandbox_id);

/* Restarts the idle timer of each such sandbox. */
int activity_flush(struct activity *activity, struct db *db, struct error *err);
