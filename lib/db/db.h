#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* PostgreSQL: a bounded pool of connections to one service's schema. Safe from any thread.
 *
 * A server that is down or restarting is ERROR_UNAVAILABLE, and a connection that died while idle
 * is replaced unnoticed. A unique violation is ERROR_EXISTS, a foreign key violation
 * ERROR_PRECONDITION, and a deadlock or serialisation failure ERROR_CONFLICT. */
struct db;

/* Connects lazily, to BERTH_<SERVICE>_DATABASE_URL or else BERTH_DATABASE_URL. The service's tables
 * are in the schema berth_<service>, which is the search path. */
int db_open(const char *service, struct db **out, struct error *err);

/* Accepts NULL. */
void db_close(struct db *db);

struct db_migration {
    int number;
    const char *sql;
};

/* Applies, in order and each in a transaction, those not yet applied. Replicas may race. Refuses a
 * schema that a later release has migrated. `migrations` ends with {0}. */
int db_migrate(struct db *db, const struct db_migration *migrations, struct error *err);

/* A statement's parameter. Make them with the macros below. */
struct db_value {
    enum {
        DB_VALUE_END,
        DB_VALUE_TEXT,
        DB_VALUE_INT,
        DB_VALUE_BYTES,
        DB_VALUE_MESSAGE
    } type;
    const void *data; /* NULL is SQL's NULL, but for DB_VALUE_INT */
    int64_t number;   /* the integer, or the size of the bytes */
};

// clang-format off
#define DB_TEXT(text) {DB_VALUE_TEXT, (text), 0}
#define DB_INT(value) {DB_VALUE_INT, NULL, (int64_t)(value)}
#define DB_BOOL(value) DB_TEXT((value) ? "t" : "f")
#define DB_BYTES(data, size) {DB_VALUE_BYTES, (data), (int64_t)(size)}
#define DB_MESSAGE(message) {DB_VALUE_MESSAGE, (message), 0} /* a protobuf message, as bytea */
#define DB_ARGS(...) ((const struct db_value[]){__VA_ARGS__, {0}})
// clang-format on

/* Formats a timestamptz expression as RFC 3339, for pasting into a statement. */
#define DB_RFC3339(expression)                                                                     \
    "to_char((" expression ") AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z\"')"

/* A result, copied into an arena. */
struct db_rows {
    int count;
    int columns;
    struct arena *arena;
    struct db_cell *cells;
};

/* Runs one statement. `sql` must be a string literal: it is prepared once for each connection, and
 * known by its address. `args` may be NULL. Returns the number of rows returned or changed. */
int db_query(struct db *db, const char *sql, const struct db_value *args, struct arena *arena,
             struct db_rows *out, struct error *err);

/* The same, for a statement whose rows are not wanted. */
int db_execute(struct db *db, const char *sql, const struct db_value *args, struct error *err);

/* Begins a transaction. `*out` is a handle on its one connection, which db_query() and
 * db_execute() take in place of the pool. */
int db_begin(struct db *db, struct db **out, struct error *err);

/* Commits, frees the handle and clears `*transaction`, whatever the result. */
int db_commit(struct db **transaction, struct error *err);

/* The same, but rolls back. Accepts a cleared handle, so it suits AUTO. */
void db_rollback(struct db **transaction);

/* Cells live as long as the arena. NULL reads as "", 0, false, no bytes or no message. */
bool db_is_null(const struct db_rows *rows, int row, int column);
char *db_text(const struct db_rows *rows, int row, int column);
int64_t db_int(const struct db_rows *rows, int row, int column);
bool db_bool(const struct db_rows *rows, int row, int column);
ProtobufCBinaryData db_bytes(const struct db_rows *rows, int row, int column);
void *db_message(const struct db_rows *rows, int row, int column,
                 const ProtobufCMessageDescriptor *type);

/* A connection of its own that receives NOTIFY on one channel. Use from one thread. */
struct db_listener;

int db_listen(struct db *db, const char *channel, struct db_listener **out, struct error *err);

/* Returns 1 with a payload that is valid until the next call, 0 at the deadline (see clock.h), or
 * -1 once the connection is lost; notifications may be missed until a new listener is made. */
int db_listener_next(struct db_listener *listener, int64_t deadline_ms, const char **out_payload,
                     struct error *err);

/* Frees it and clears `*listener`, which may be NULL. Suits AUTO. */
void db_listener_drop(struct db_listener **listener);
