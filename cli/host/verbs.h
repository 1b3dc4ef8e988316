#pragma once

#include "cli/verb.h"

/* The verbs that act on this host. Each is defined in the file of its name. */

extern const struct verb backup_verb;
extern const struct verb doctor_verb;
extern const struct verb down_verb;
extern const struct verb env_verb;
extern const struct verb restore_verb; /* in backup.c */
extern const struct verb status_verb;
extern const struct verb systemd_verb;
extern const struct verb up_verb;

/* Steps of `berth up` and `berth down` that other verbs take too. */

int up_check_host(struct error *err);

/* Makes the embedded database, if it is wanted and missing. */
int up_prepare_database(struct error *err);

/* Does all that must come before the units start. */
int up_prepare_home(struct error *err);

/* As startup_await(), within BERTH_UP_TIMEOUT. */
int up_await(bool was_running, struct error *err);

/* Suspends this host's sandboxes. */
int down_drain(struct invocation *call, struct error *err);
