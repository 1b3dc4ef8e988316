#include "cli/host/database.h"

#include <errno.h>
#include <libpq-fe.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cli/host/environment.h"
#include "cli/host/postgres.h"
#include "cli/host/process.h"
#include "cli/host/unit.h"
#include "cli/library.h"
#include "cli/output.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define START_TIMEOUT_MS 300000
#define POLL_MS 100
#define SCHEMA_SIZE 32
#define COMPLAINT_MAX MIB
#define BEGIN_FROZEN "BEGIN ISOLATION LEVEL REPEATABLE READ; "

#define LIBPQ_CALLS(X)                                                                             \
    X(PQclear)                                                                                     \
    X(PQconnectdb)                                                                                 \
    X(PQconninfoParse)                                                                             \
    X(PQerrorMessage)                                                                              \
    X(PQexec)                                                                                      \
    X(PQgetvalue)                                                                                  \
    X(PQfinish)                                                                                    \
    X(PQntuples)                                                                                   \
    X(PQresultStatus)                                                                              \
    X(PQstatus)

static struct {
    LIBPQ_CALLS(LIBRARY_POINTER)
} pq;

struct tool {
    const struct unit *service;
    const char *const *argv;
};

static void drop_connection(PGconn **connection)
{
    if (*connection)
        pq.PQfinish(TAKE(*connection));
}

static int refuse(const PGconn *connection, struct error *err)
{
    const char *reason = pq.PQerrorMessage(connection);
    return error_set(err, ERROR_UNAVAILABLE, "database: %.*s", (int)strcspn(reason, "\n"), reason);
}

/* Returns the number of rows that the last statement gave. Connects `*connection` if it is NULL. */
static int query(const struct unit *service, PGconn **connection, const char *sql,
                 struct error *err)
{
    AUTO(buffer_free) struct buffer url = {0};
    environment_database_url(service, &url);
    if (buffer_check(&url, err) < 0)
        return -1;
    if (!*connection)
        *connection = pq.PQconnectdb(url.data);
    if (pq.PQstatus(*connection) != CONNECTION_OK)
        return refuse(*connection, err);
    PGresult *result = pq.PQexec(*connection, sql);
    int count = pq.PQresultStatus(result) == PGRES_TUPLES_OK ? pq.PQntuples(result) : -1;
    pq.PQclear(result);
    return count < 0 ? refuse(*connection, err) : count;
}

int database_open(struct database *database, struct error *err)
{
    static const char *const names[] = {LIBPQ_CALLS(LIBRARY_NAME) NULL};
    const struct unit *postgres = unit_named("postgres");
    if (library_load("libpq.so.5", names, &pq, err) < 0)
        return -1;
    if (!unit_is_wanted(postgres) || unit_pid(postgres))
        return 0;
    if (unit_start(postgres, err) < 0)
        return -1;
    database->started = true;

    char complaint[ERROR_MESSAGE_MAX];
    int64_t deadline_ms = clock_now_ms() + START_TIMEOUT_MS;
    for (; !postgres_is_healthy(deadline_ms); clock_sleep_ms(POLL_MS)) {
        if (!unit_pid(postgres) || clock_now_ms() >= deadline_ms)
            return error_set(err, ERROR_UNAVAILABLE, "PostgreSQL does not start: %s",
                             unit_complaint(postgres, complaint));
    }
    return 0;
}

void database_close(struct database *database)
{
    struct error err;
    drop_connection(&database->pin);
    if (database->started && unit_stop(unit_named("postgres"), &err) < 0)
        output_note("%s", err.message);
    database->started = false;
}

int database_pin_snapshots(struct database *database, struct error *err)
{
    /* The api's collector asks for the same lock. */
    return query(unit_named("api"), &database->pin,
                 "SELECT pg_advisory_lock(hashtext('backup'), 0)", err);
}

int database_freeze(struct database *database, struct error *err)
{
    PGresult *result = pq.PQexec(database->pin, BEGIN_FROZEN "SELECT pg_export_snapshot()");
    bool exported = pq.PQresultStatus(result) == PGRES_TUPLES_OK &&
                    TEXT_COPY(database->instant, pq.PQgetvalue(result, 0, 0));
    pq.PQclear(result);
    return exported ? 0 : refuse(database->pin, err);
}

int database_thaw(struct database *database, struct error *err)
{
    return query(unit_named("api"), &database->pin, "COMMIT; SELECT", err);
}

/* Only a service that has the api's database can. */
static bool sees_instant(const struct database *database, const struct unit *service)
{
    char sql[256];
    text_format(sql, sizeof(sql), BEGIN_FROZEN "SET TRANSACTION SNAPSHOT '%s'; SELECT",
                database->instant);
    AUTO(drop_connection) PGconn *connection = NULL;
    struct error ignored;
    return query(service, &connection, sql, &ignored) >= 0;
}

/* The login goes by the environment, where other users cannot read its password. */
static int exec_tool(const void *context, struct error *err)
{
    const struct tool *tool = context;
    AUTO(buffer_free) struct buffer url = {0};
    environment_database_url(tool->service, &url);
    const PQconninfoOption *option = url.data ? pq.PQconninfoParse(url.data, NULL) : NULL;
    if (!option)
        return error_set(err, ERROR_INVALID, "the database's URL cannot be read");
    for (; option->keyword; option++) {
        if (option->envvar && option->val && setenv(option->envvar, option->val, 1) < 0)
            return error_errno(err, errno, "set %s", option->envvar);
    }
    umask(077);

    /* Those of the embedded server's version, or else whatever is on the PATH. */
    char programs[PATH_MAX];
    if (environment_embed_postgres() &&
        (postgres_find_programs(programs, err) < 0 || setenv("PATH", programs, 1) < 0))
        return -1;
    return process_exec(tool->argv, err);
}

static int run_tool(const struct unit *service, const char *const *argv, struct error *err)
{
    char path[PATH_MAX];
    AUTO(drop_fd) int output = memfd_create("output", MFD_CLOEXEC);
    if (output < 0)
        return error_errno(err, errno, "make a file for the output of %s", argv[0]);
    text_format(path, sizeof(path), "/proc/self/fd/%d", output);
    pid_t pid = process_spawn(exec_tool, &(struct tool){service, argv}, path, err);
    if (pid < 0)
        return -1;
    if (process_finish(pid, CLOCK_NEVER, err) == 0)
        return 0;

    struct error unread;
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, COMPLAINT_MAX, &text, &unread) < 0 || text.size == 0)
        return error_wrap(err, "%s", argv[0]);
    return error_set(err, ERROR_INTERNAL, "%.*s", (int)strcspn(text.data, "\n"), text.data);
}

static const char *schema_of(const struct unit *service, char out[SCHEMA_SIZE])
{
    text_format(out, SCHEMA_SIZE, "berth_%s", service->name);
    return out;
}

int database_dump(const struct database *database, const struct unit *service, const char *path,
                  struct error *err)
{
    char schema[SCHEMA_SIZE];
    const char *at_instant = sees_instant(database, service) ? "--snapshot" : NULL;
    return run_tool(service,
                    (const char *[]){"pg_dump", "--no-password", "--format=custom", "--schema",
                                     schema_of(service, schema), "--file", path, at_instant,
                                     database->instant, NULL},
                    err);
}

int database_check_empty(const struct unit *service, struct error *err)
{
    char schema[SCHEMA_SIZE], sql[512];
    text_format(sql, sizeof(sql),
                "DO $$ BEGIN IF to_regnamespace('%1$s') IS NULL THEN CREATE SCHEMA %1$s; END IF;"
                " END $$; SELECT FROM pg_class WHERE relnamespace = '%1$s'::regnamespace",
                schema_of(service, schema));
    AUTO(drop_connection) PGconn *connection = NULL;
    int count = query(service, &connection, sql, err);
    if (count > 0)
        return error_set(err, ERROR_PRECONDITION,
                         "the database's schema %s is not empty: restore into a new database",
                         schema);
    return count;
}

int database_load(const struct database *database, const struct unit *service, const char *path,
                  struct error *err)
{
    /* With --schema, it leaves out CREATE SCHEMA, which the service's role may not run. */
    char schema[SCHEMA_SIZE];
    return run_tool(service,
                    (const char *[]){"pg_restore", "--no-password", "--single-transaction",
                                     "--no-owner", "--no-privileges", "--dbname=postgresql://",
                                     "--schema", schema_of(service, schema), "--", path, NULL},
                    err);
}
