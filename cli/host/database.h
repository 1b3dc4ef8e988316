#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct unit;

/* The home's database, embedded or outside, as `berth backup` and `berth restore` use it: with
 * each service's own login, and so one schema at a time. Hold home_lock(). */

struct database {
    bool started;        /* the embedded server runs only for us */
    struct pg_conn *pin; /* see database_pin_snapshots() */
    char instant[64];    /* see database_freeze() */
};

/* Starts the embedded server, if there is one and it is not running. */
int database_open(struct database *database, struct error *err);

/* Undoes that, and the pin. Suits AUTO. */
void database_close(struct database *database);

/* Keeps the api from deleting any snapshot, until the database is closed. A second call fails if
 * the first one's pin was lost. */
int database_pin_snapshots(struct database *database, struct error *err);

/* After the pin. Dumps show this instant until the thaw, where their database is the api's. */
int database_freeze(struct database *database, struct error *err);

int database_thaw(struct database *database, struct error *err);

int database_dump(const struct database *database, const struct unit *service, const char *path,
                  struct error *err);

/* Makes the service's schema if need be. ERROR_PRECONDITION if it holds anything. */
int database_check_empty(const struct unit *service, struct error *err);

/* Loads a dump into such a schema: all of it, or nothing. */
int database_load(const struct database *database, const struct unit *service, const char *path,
                  struct error *err);
