#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

struct buffer;

/* The home's own PostgreSQL. It runs as the distribution's user, and listens only on a socket that
 * no other user but root can reach. */

#define POSTGRES_USER "postgres"

/* Finds the programs of the version that made the home's data, or else of the newest. */
int postgres_find_programs(char out[PATH_MAX], struct error *err);

bool postgres_is_initialised(void);

/* Makes the cluster, with a role and a schema for each service: all of it or nothing. */
int postgres_initialise(const char *log_path, struct error *err);

/* Becomes the server. The caller knows that no other is running on this home. */
int postgres_exec(struct error *err);

/* Appends the URL by which a service logs in. */
void postgres_url(const char *service, struct buffer *out);

bool postgres_is_healthy(int64_t deadline_ms);
