#include <string.h>

#include "lib/db/connection.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define CHANNEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"
#define CHANNEL_MAX 63

struct db_listener {
    struct connection *connection;
    PGnotify *last;
};

int db_listen(struct db *db, const char *channel, struct db_listener **out, struct error *err)
{
    size_t length = strspn(channel, CHANNEL_LETTERS);
    if (length == 0 || length > CHANNEL_MAX || channel[length] != '\0')
        return error_set(err, ERROR_INVALID, "\"%s\" is not a channel's name", channel);
    char statement[CHANNEL_MAX + sizeof("LISTEN \"\"")];
    text_format(statement, sizeof(statement), "LISTEN \"%s\"", channel);

    AUTO(db_listener_drop) struct db_listener *listener = calloc(1, sizeof(*listener));
    if (!listener)
        return error_no_memory(err);
    if (db_connect_apart(db, &listener->connection, err) < 0 ||
        connection_execute_script(listener->connection, statement, CONNECTION_STATEMENT_TIMEOUT_MS,
                                  err) < 0)
        return -1;
    *out = TAKE(listener);
    return 0;
}

int db_listener_next(struct db_listener *listener, int64_t deadline_ms, const char **out_payload,
                     struct error *err)
{
    PQfreemem(TAKE(listener->last));
    int got = connection_next_notification(listener->connection, deadline_ms, &listener->last, err);
    if (got > 0)
        *out_payload = listener->last->extra;
    return got;
}

void db_listener_drop(struct db_listener **listener)
{
    if (!*listener)
        return;
    PQfreemem((*listener)->last);
    connection_close((*listener)->connection);
    free(TAKE(*listener));
}
