#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

/* The home of a single host, as a whole. */

/* Returns a descriptor that keeps any other `berth up` or `berth down` of this home waiting. */
int home_lock(struct error *err);

/* Writes the file `url`, from BERTH_LISTEN, and those of domain.h. */
int home_write_url(struct error *err);

/* Points this process's API clients at the home, whatever BERTH_URL and BERTH_API_KEY say. */
int home_aim_client(struct error *err);

/* False if the clients' settings name an API other than this home's. */
bool home_is_client_target(void);

/* Stops every process of the home, and removes all that they hold on the host. Stored state and
 * logs stay. It goes on past a failure, and may be repeated. */
int home_stop(struct error *err);
