#pragma once

#include "lib/error/error.h"

/* Private to lib/db: where a service's database is, and how far it is verified. */
struct db_url {
    const char *text;
    /* What libpq is given where the URL and its own variables say nothing; each may be NULL. */
    const char *sslmode;
    const char *sslrootcert;
};

/* Reads BERTH_<SERVICE>_DATABASE_URL, or else BERTH_DATABASE_URL. An error names the key. */
int db_url_read(const char *service, struct db_url *out, struct error *err);
