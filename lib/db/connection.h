#pragma once

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/db/db.h"
#include "lib/db/url.h"

/* Private to lib/db: one connection to the server. Use from one thread at a time. */
struct connection;

/* How long a statement may take, including waits for locks. */
#define CONNECTION_STATEMENT_TIMEOUT_MS 60000

int connection_open(const struct db_url *url, const char *schema, struct connection **out,
                    struct error *err);

/* Accepts NULL. */
void connection_close(struct connection *connection);

/* True if it is outside any transaction and the server has not hung up. Costs no round trip. */
bool connection_is_reusable(struct connection *connection);

/* Runs a statement, as db_query() describes. Returns its result, or NULL. */
PGresult *connection_run(struct connection *connection, const char *sql,
                         const struct db_value *args, struct error *err);

/* Runs any number of statements that take no parameters. Returns the last result, or NULL. */
PGresult *connection_run_script(struct connection *connection, const char *sql, int64_t timeout_ms,
                                struct error *err);

/* The same, for a script whose result is not wanted. */
int connection_execute_script(struct connection *connection, const char *sql, int64_t timeout_ms,
                              struct error *err);

/* Waits for a notification, which the caller frees with PQfreemem(). Returns 1, 0 at the deadline,
 * or -1. */
int connection_next_notification(struct connection *connection, int64_t deadline_ms, PGnotify **out,
                                 struct error *err);

static inline void drop_result(PGresult **result)
{
    PQclear(*result);
}

/* A connection to the pool's database that the pool does not count or keep. */
int db_connect_apart(struct db *db, struct connection **out, struct error *err);

const char *db_schema(const struct db *db);
