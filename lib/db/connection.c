#include "lib/db/connection.h"

#include <inttypes.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>

#include "lib/log/log.h"
#include "lib/metrics/metrics.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"

#define PARAMETERS_MAX 32
#define PREPARED_MAX 512
#define STATEMENT_NAME_SIZE 16

static struct metric statements =
    METRIC_HISTOGRAM("berth_database_statement_seconds", "SQL statements, from sending to result.");

struct connection {
    PGconn *server;
    bool broken;
    int prepared_count;
    const char *prepared[PREPARED_MAX];
};

struct parameters {
    int count;
    const char *values[PARAMETERS_MAX];
    int lengths[PARAMETERS_MAX];
    int is_binary[PARAMETERS_MAX];
};

static int lose(struct connection *connection, struct error *err)
{
    const char *reason = PQerrorMessage(connection->server);
    connection->broken = true;
    return error_set(err, ERROR_UNAVAILABLE, "the database is unavailable: %.*s",
                     (int)strcspn(reason, "\n"), reason);
}

static enum error_kind kind_of_state(const char *state)
{
    static const struct {
        const char *prefix;
        enum error_kind kind;
    } kinds[] = {
        {"08", ERROR_UNAVAILABLE},     /* connection exception */
        {"22", ERROR_INVALID},         /* a value that its type cannot hold */
        {"23503", ERROR_PRECONDITION}, /* foreign key */
        {"23505", ERROR_EXISTS},       /* unique */
        {"25006", ERROR_UNAVAILABLE},  /* read-only, as during a failover */
        {"40", ERROR_CONFLICT},        /* deadlock, serialisation */
        {"53", ERROR_UNAVAILABLE},     /* out of disk, memory or connections */
        {"55P03", ERROR_CONFLICT},     /* lock not available */
        {"57", ERROR_UNAVAILABLE},     /* shutdown, cancellation */
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_after(state, kinds[i].prefix))
            return kinds[i].kind;
    }
    return ERROR_INTERNAL;
}

static int check_result(struct connection *connection, const PGresult *result, struct error *err)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_EMPTY_QUERY)
        return 0;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!state)
        return lose(connection, err);
    /* One of our own functions refuses, with a kind and a message for the caller. */
    if (text_after(state, "BE"))
        return error_set(err, error_kind_from_code((int)strtol(state + 2, NULL, 10)), "%s",
                         PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    /* The detail is left out, because it quotes the row's values. */
    return error_set(err, kind_of_state(state), "database: %s",
                     PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

/* libpq may leave the rest of a TLS record with OpenSSL, where poll() cannot see it. */
static int await_socket(struct connection *connection, short events, int64_t deadline_ms,
                        struct error *err)
{
    const SSL *session = PQsslStruct(connection->server, "OpenSSL");
    if (session && SSL_pending(session) > 0)
        return 0;
    return io_wait(PQsocket(connection->server), events, deadline_ms, err);
}

/* Sends what is queued and reads until a result is ready. */
static int await_result(struct connection *connection, int64_t deadline_ms, struct error *err)
{
    for (;;) {
        int unsent = PQflush(connection->server);
        if (unsent < 0)
            return lose(connection, err);
        if (!unsent && !PQisBusy(connection->server))
            return 0;
        short events = unsent ? POLLIN | POLLOUT : POLLIN;
        if (await_socket(connection, events, deadline_ms, err) < 0) {
            connection->broken = true;
            return error_set(err, ERROR_UNAVAILABLE, "the database did not answer in time");
        }
        if (!PQconsumeInput(connection->server))
            return lose(connection, err);
    }
}

/* Takes what a PQsend function returned. The server stops at an error, so the last result tells. */
static PGresult *collect(struct connection *connection, int sent, int64_t timeout_ms,
                         struct error *err)
{
    if (!sent) {
        lose(connection, err);
        return NULL;
    }
    int64_t deadline_ms = clock_now_ms() + timeout_ms;
    AUTO(drop_result) PGresult *last = NULL;
    for (;;) {
        if (await_result(connection, deadline_ms, err) < 0)
            return NULL;
        PGresult *next = PQgetResult(connection->server);
        if (!next)
            break;
        PQclear(last);
        last = next;
    }
    return check_result(connection, last, err) < 0 ? NULL : TAKE(last);
}

PGresult *connection_run_script(struct connection *connection, const char *sql, int64_t timeout_ms,
                                struct error *err)
{
    return collect(connection, PQsendQuery(connection->server, sql), timeout_ms, err);
}

int connection_execute_script(struct connection *connection, const char *sql, int64_t timeout_ms,
                              struct error *err)
{
    AUTO(drop_result) PGresult *result = connection_run_script(connection, sql, timeout_ms, err);
    return result ? 0 : -1;
}

static void log_notice(void *unused, const char *message)
{
    log_debug("database: %.*s", (int)strcspn(message, "\n"), message);
}

static int start_session(struct connection *connection, const char *schema, struct error *err)
{
    if (PQstatus(connection->server) != CONNECTION_OK ||
        PQsetnonblocking(connection->server, 1) < 0)
        return lose(connection, err);
    PQsetNoticeProcessor(connection->server, log_notice, NULL);

    char settings[256];
    text_format(settings, sizeof(settings),
                "SET search_path = %s; SET bytea_output = hex; SET client_encoding = UTF8; "
                "SET TIME ZONE UTC; SET default_transaction_isolation = 'read committed'",
                schema);
    return connection_execute_script(connection, settings, CONNECTION_STATEMENT_TIMEOUT_MS, err);
}

int connection_open(const struct db_url *url, const char *schema, struct connection **out,
                    struct error *err)
{
    /* The URL comes last, so that it can override the others. */
    const char *const keys[] = {
        "connect_timeout", "keepalives_idle", "tcp_user_timeout", "fallback_application_name",
        "sslmode",         "sslrootcert",     "dbname",           NULL};
    const char *const values[] = {"10",      "30", "30000", schema, url->sslmode, url->sslrootcert,
                                  url->text, NULL};

    struct connection *connection = calloc(1, sizeof(*connection));
    if (!connection)
        return error_no_memory(err);
    connection->server = PQconnectdbParams(keys, values, 1);
    if (start_session(connection, schema, err) < 0) {
        connection_close(connection);
        return -1;
    }
    *out = connection;
    return 0;
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    PQfinish(connection->server);
    free(connection);
}

bool connection_is_reusable(struct connection *connection)
{
    if (connection->broken || PQtransactionStatus(connection->server) != PQTRANS_IDLE)
        return false;
    /* An idle server speaks only to say that it is going away. */
    struct pollfd socket = {.fd = PQsocket(connection->server), .events = POLLIN};
    return poll(&socket, 1, 0) == 0;
}

static int prepare(struct connection *connection, const char *sql, char name[STATEMENT_NAME_SIZE],
                   struct error *err)
{
    int index = 0;
    while (index < connection->prepared_count && connection->prepared[index] != sql)
        index++;
    text_format(name, STATEMENT_NAME_SIZE, "s%d", index);
    if (index < connection->prepared_count)
        return 0;
    if (index == PREPARED_MAX)
        return error_set(err, ERROR_INTERNAL, "more than %d different statements", PREPARED_MAX);

    int sent = PQsendPrepare(connection->server, name, sql, 0, NULL);
    AUTO(drop_result)
    PGresult *result = collect(connection, sent, CONNECTION_STATEMENT_TIMEOUT_MS, err);
    if (!result)
        return -1;
    connection->prepared[connection->prepared_count++] = sql;
    return 0;
}

static int bind_parameters(const struct db_value *args, struct arena *arena, struct parameters *out,
                           struct error *err)
{
    for (const struct db_value *arg = args; arg && arg->type != DB_VALUE_END; arg++) {
        if (out->count == PARAMETERS_MAX)
            return error_set(err, ERROR_INTERNAL, "more than %d parameters", PARAMETERS_MAX);
        int i = out->count++;
        out->values[i] = arg->data;
        out->is_binary[i] = arg->type == DB_VALUE_BYTES || arg->type == DB_VALUE_MESSAGE;
        if (arg->type == DB_VALUE_INT) {
            out->values[i] = arena_printf(arena, "%" PRId64, arg->number);
        } else if (arg->type == DB_VALUE_BYTES) {
            out->lengths[i] = (int)arg->number;
        } else if (arg->type == DB_VALUE_MESSAGE && arg->data) {
            ProtobufCBinaryData packed = arena_pack(arena, arg->data);
            out->values[i] = (const char *)packed.data;
            out->lengths[i] = (int)packed.len;
        }
    }
    return arena->failed ? error_no_memory(err) : 0;
}

PGresult *connection_run(struct connection *connection, const char *sql,
                         const struct db_value *args, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct parameters bound = {0};
    char name[STATEMENT_NAME_SIZE];
    if (bind_parameters(args, &arena, &bound, err) < 0 || prepare(connection, sql, name, err) < 0)
        return NULL;
    int64_t began_us = clock_now_us();
    int sent = PQsendQueryPrepared(connection->server, name, bound.count, bound.values,
                                   bound.lengths, bound.is_binary, 0);
    PGresult *result = collect(connection, sent, CONNECTION_STATEMENT_TIMEOUT_MS, err);
    metric_observe_us(&statements, NULL, clock_now_us() - began_us);
    return result;
}

int connection_next_notification(struct connection *connection, int64_t deadline_ms, PGnotify **out,
                                 struct error *err)
{
    for (;;) {
        *out = PQnotifies(connection->server);
        if (*out)
            return 1;
        if (PQstatus(connection->server) != CONNECTION_OK)
            return lose(connection, err);
        if (await_socket(connection, POLLIN, deadline_ms, err) < 0)
            return err->kind == ERROR_DEADLINE ? 0 : -1;
        if (!PQconsumeInput(connection->server))
            return lose(connection, err);
    }
}
