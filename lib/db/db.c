#include "lib/db/db.h"

#include "lib/config/config.h"
#include "lib/db/connection.h"
#include "lib/db/rows.h"
#include "lib/metrics/metrics.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

#define CONNECTIONS_DEFAULT 16
#define CONNECTIONS_MAX 256
#define CONNECTION_WAIT_MS 30000

static struct metric failed_connections =
    METRIC_COUNTER("berth_database_connect_failures_total", "Failures to connect to PostgreSQL.");

struct pool {
    struct db_url url;
    char schema[ID_SIZE];
    size_t limit;

    pthread_mutex_t mutex;
    pthread_cond_t returned;
    size_t lent;
    size_t idle_count;
    struct connection *idle[CONNECTIONS_MAX];
};

struct db {
    struct pool *pool;
    struct connection *transaction; /* NULL in the handle that owns the pool */
};

int db_open(const char *service, struct db **out, struct error *err)
{
    struct db_url url;
    uint64_t limit;
    if (id_check(service, "service", err) < 0 || db_url_read(service, &url, err) < 0 ||
        config_count("BERTH_DATABASE_CONNECTIONS", CONNECTIONS_DEFAULT, 2, CONNECTIONS_MAX, &limit,
                     err) < 0)
        return -1;

    AUTO(drop_memory) struct db *db = calloc(1, sizeof(*db));
    AUTO(drop_memory) struct pool *pool = calloc(1, sizeof(*pool));
    if (!db || !pool)
        return error_no_memory(err);
    pool->url = url;
    pool->limit = limit;
    text_format(pool->schema, sizeof(pool->schema), "berth_%s", service);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->returned, NULL);
    db->pool = TAKE(pool);
    *out = TAKE(db);
    return 0;
}

void db_close(struct db *db)
{
    if (!db)
        return;
    struct pool *pool = db->pool;
    for (size_t i = 0; i < pool->idle_count; i++)
        connection_close(pool->idle[i]);
    pthread_cond_destroy(&pool->returned);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
    free(db);
}

const char *db_schema(const struct db *db)
{
    return db->pool->schema;
}

int db_connect_apart(struct db *db, struct connection **out, struct error *err)
{
    return connection_open(&db->pool->url, db->pool->schema, out, err);
}

/* Takes one of the pool's places, and with it an idle connection if there is one. */
static int reserve(struct pool *pool, struct connection **out, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + CONNECTION_WAIT_MS;
    LOCKED(&pool->mutex);
    while (pool->lent == pool->limit) {
        if (!thread_wait(&pool->returned, &pool->mutex, deadline_ms))
            return error_set(err, ERROR_UNAVAILABLE, "all %zu database connections are busy",
                             pool->limit);
    }
    pool->lent++;
    *out = pool->idle_count > 0 ? pool->idle[--pool->idle_count] : NULL;
    return 0;
}

/* Frees a place. `connection` may be NULL. */
static void give_back(struct pool *pool, struct connection *connection)
{
    LOCKED(&pool->mutex);
    if (connection)
        pool->idle[pool->idle_count++] = connection;
    pool->lent--;
    pthread_cond_signal(&pool->returned);
}

static int borrow(struct pool *pool, struct connection **out, struct error *err)
{
    struct connection *connection;
    if (reserve(pool, &connection, err) < 0)
        return -1;
    if (!connection || !connection_is_reusable(connection)) {
        connection_close(connection);
        if (connection_open(&pool->url, pool->schema, &connection, err) < 0) {
            metric_add(&failed_connections, NULL, 1);
            give_back(pool, NULL);
            return -1;
        }
    }
    *out = connection;
    return 0;
}

/* A statement is never sent twice: once the server may have seen it, only the caller can know
 * whether a repeat is safe. */
static PGresult *run(struct db *db, const char *sql, const struct db_value *args, struct error *err)
{
    if (db->transaction)
        return connection_run(db->transaction, sql, args, err);
    struct connection *connection;
    if (borrow(db->pool, &connection, err) < 0)
        return NULL;
    PGresult *result = connection_run(connection, sql, args, err);
    give_back(db->pool, connection);
    return result;
}

static int count_rows(PGresult *result)
{
    if (PQresultStatus(result) == PGRES_TUPLES_OK)
        return PQntuples(result);
    return (int)strtol(PQcmdTuples(result), NULL, 10);
}

int db_query(struct db *db, const char *sql, const struct db_value *args, struct arena *arena,
             struct db_rows *out, struct error *err)
{
    AUTO(drop_result) PGresult *result = run(db, sql, args, err);
    if (!result || rows_copy(result, arena, out, err) < 0)
        return -1;
    return count_rows(result);
}

int db_execute(struct db *db, const char *sql, const struct db_value *args, struct error *err)
{
    AUTO(drop_result) PGresult *result = run(db, sql, args, err);
    return result ? count_rows(result) : -1;
}

/* Returns false, with `err` filled, unless the server says that it did `command`. */
static bool end_transaction(struct db **transaction, const char *command, struct error *err)
{
    AUTO(drop_memory) struct db *db = TAKE(*transaction);
    AUTO(drop_result)
    PGresult *result =
        connection_run_script(db->transaction, command, CONNECTION_STATEMENT_TIMEOUT_MS, err);
    give_back(db->pool, db->transaction);
    if (!result)
        return false;
    if (text_equal(PQcmdStatus(result), command))
        return true;
    error_set(err, ERROR_INTERNAL, "the transaction was rolled back after a failed statement");
    return false;
}

int db_begin(struct db *db, struct db **out, struct error *err)
{
    if (db->transaction)
        return error_set(err, ERROR_INTERNAL, "transactions do not nest");
    AUTO(drop_memory) struct db *handle = calloc(1, sizeof(*handle));
    if (!handle)
        return error_no_memory(err);
    handle->pool = db->pool;
    if (borrow(db->pool, &handle->transaction, err) < 0)
        return -1;
    if (connection_execute_script(handle->transaction, "BEGIN", CONNECTION_STATEMENT_TIMEOUT_MS,
                                  err) < 0) {
        give_back(db->pool, handle->transaction);
        return -1;
    }
    *out = TAKE(handle);
    return 0;
}

int db_commit(struct db **transaction, struct error *err)
{
    return end_transaction(transaction, "COMMIT", err) ? 0 : -1;
}

void db_rollback(struct db **transaction)
{
    /* A connection that could not roll back is not reused, and closing it rolls back too. */
    struct error ignored;
    if (*transaction)
        end_transaction(transaction, "ROLLBACK", &ignored);
}
