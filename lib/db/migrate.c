#include <stdlib.h>

#include "lib/db/connection.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"

#define MIGRATION_TIMEOUT_MS (INT64_C(10) * 60 * 1000)

/* Takes a lock that lasts as long as the connection, and returns the last migration applied.
 * CREATE SCHEMA needs a privilege even with IF NOT EXISTS, which a role that was handed its schema
 * may lack. */
static int lock_schema(struct connection *connection, const char *schema, struct error *err)
{
    AUTO(buffer_free) struct buffer script = {0};
    buffer_printf(&script,
                  "SELECT pg_advisory_lock(hashtext('%1$s'), 0);"
                  "DO $$ BEGIN"
                  "  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '%1$s') THEN"
                  "    CREATE SCHEMA %1$s;"
                  "  END IF;"
                  "END $$;"
                  "CREATE TABLE IF NOT EXISTS %1$s.migrations ("
                  "  number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());"
                  "SELECT coalesce(max(number), 0) FROM %1$s.migrations",
                  schema);
    if (buffer_check(&script, err) < 0)
        return -1;
    AUTO(drop_result)
    PGresult *result = connection_run_script(connection, script.data, MIGRATION_TIMEOUT_MS, err);
    return result ? (int)strtol(PQgetvalue(result, 0, 0), NULL, 10) : -1;
}

/* The server runs the statements of one script in one transaction. */
static int apply(struct connection *connection, const struct db_migration *migration,
                 struct error *err)
{
    AUTO(buffer_free) struct buffer script = {0};
    buffer_printf(&script, "INSERT INTO migrations (number) VALUES (%d);\n%s", migration->number,
                  migration->sql);
    if (buffer_check(&script, err) < 0 ||
        connection_execute_script(connection, script.data, MIGRATION_TIMEOUT_MS, err) < 0)
        return error_wrap(err, "apply migration %d", migration->number);
    log_info("applied migration %d", migration->number);
    return 0;
}

static int migrate(struct connection *connection, const char *schema,
                   const struct db_migration *migrations, struct error *err)
{
    int applied = lock_schema(connection, schema, err);
    if (applied < 0)
        return -1;
    int newest = 0;
    for (const struct db_migration *migration = migrations; migration->sql; migration++) {
        newest = migration->number;
        if (migration->number > applied && apply(connection, migration, err) < 0)
            return -1;
    }
    if (applied > newest)
        return error_set(err, ERROR_PRECONDITION,
                         "a later release has migrated the schema %s to version %d; this one knows "
                         "up to %d",
                         schema, applied, newest);
    return 0;
}

int db_migrate(struct db *db, const struct db_migration *migrations, struct error *err)
{
    struct connection *connection;
    if (db_connect_apart(db, &connection, err) < 0)
        return -1;
    int result = migrate(connection, db_schema(db), migrations, err);
    connection_close(connection);
    /* A deadlock with a replica that is serving undid the migration, so it can be tried again. */
    if (result < 0 && err->kind == ERROR_CONFLICT)
        err->kind = ERROR_UNAVAILABLE;
    return result;
}
