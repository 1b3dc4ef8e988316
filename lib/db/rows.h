#pragma once

#include <libpq-fe.h>

#include "lib/db/db.h"

/* Private to lib/db: copies a result into an arena, decoding each bytea. */
int rows_copy(const PGresult *result, struct arena *arena, struct db_rows *out, struct error *err);
