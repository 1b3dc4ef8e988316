#include "cli/client/http.h"

#include <errno.h>
#include <poll.h>

#include "lib/sys/cleanup.h"

#define READ_SIZE (64 * 1024)
#define FIRST_FINAL_STATUS 200

static int on_head(llhttp_t *parser)
{
    struct http_client *client = parser->data;
    if (parser->status_code >= FIRST_FINAL_STATUS || parser->upgrade)
        client->status = parser->status_code;
    return 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct http_client *client = parser->data;
    buffer_append(&client->body, data, size);
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    struct http_client *client = parser->data;
    client->complete = client->status != 0;
    if (!llhttp_should_keep_alive(parser))
        client->reusable = false;
    return 0;
}

/* Parses what has arrived. Returns 1, or 0 if nothing has, or -1. */
static int take_input(struct http_client *client, struct error *err)
{
    char data[READ_SIZE];
    ssize_t count = connection_receive(client->connection, data, sizeof(data), err);
    if (count < 0)
        return count == CONNECTION_AGAIN ? 0 : -1;
    if (count == 0) {
        client->reusable = false;
        llhttp_finish(&client->parser);
        return client->complete ? 1 : connection_failure(ECONNRESET, err);
    }
    llhttp_errno_t result = llhttp_execute(&client->parser, data, (size_t)count);
    if (result == HPE_PAUSED_UPGRADE) {
        const char *rest = llhttp_get_error_pos(&client->parser);
        buffer_append(&client->body, rest, (size_t)(data + count - rest));
        client->reusable = false;
    } else if (result != HPE_OK) {
        return error_set(err, ERROR_INTERNAL, "what answers at %s does not speak HTTP: %s",
                         client->endpoint->url, llhttp_get_error_reason(&client->parser));
    }
    return buffer_check(&client->body, err) < 0 ? -1 : 1;
}

static int await_input(struct http_client *client, struct error *err)
{
    int taken;
    while ((taken = take_input(client, err)) == 0) {
        if (connection_wait(client->connection, POLLIN, client->limits, err) < 0)
            return -1;
    }
    return taken;
}

static bool can_reuse(struct http_client *client)
{
    char byte;
    struct error ignored;
    return client->connection && client->complete && client->reusable &&
           connection_receive(client->connection, &byte, 1, &ignored) == CONNECTION_AGAIN;
}

int http_begin(struct http_client *client, struct error *err)
{
    static const llhttp_settings_t callbacks = {
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_complete,
    };
    if (!can_reuse(client)) {
        connection_close(TAKE(client->connection));
        if (connection_open(client->endpoint, client->limits, &client->connection, err) < 0)
            return -1;
    }
    llhttp_init(&client->parser, HTTP_RESPONSE, &callbacks);
    client->parser.data = client;
    buffer_consume(&client->body, client->body.size);
    client->handed_on = 0;
    client->status = 0;
    client->complete = false;
    client->reusable = true;
    return 0;
}

int http_send(struct http_client *client, const void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            connection_send(client->connection, (const char *)data + done, size - done, err);
        if (count >= 0) {
            done += (size_t)count;
            continue;
        }
        /* A server that refuses a body stops reading it, and its answer says why. */
        int taken = client->status ? 0 : take_input(client, err);
        if (client->status) {
            client->reusable = false;
            return 0;
        }
        if (taken < 0 || count != CONNECTION_AGAIN ||
            connection_wait(client->connection, POLLIN | POLLOUT, client->limits, err) < 0)
            return -1;
    }
    return 1;
}

int http_send_chunk(struct http_client *client, const void *data, size_t size, struct error *err)
{
    AUTO(buffer_free) struct buffer chunk = {0};
    buffer_printf(&chunk, "%zx\r\n", size);
    buffer_append(&chunk, data, size);
    buffer_append_text(&chunk, "\r\n");
    return buffer_check(&chunk, err) < 0 ? -1 : http_send(client, chunk.data, chunk.size, err);
}

int http_receive_status(struct http_client *client, struct error *err)
{
    while (!client->status) {
        if (await_input(client, err) < 0)
            return -1;
    }
    return client->status;
}

ssize_t http_receive(struct http_client *client, const char **out, struct error *err)
{
    buffer_consume(&client->body, client->handed_on);
    client->handed_on = 0;
    while (client->body.size == 0 && !client->complete) {
        if (await_input(client, err) < 0)
            return -1;
    }
    *out = client->body.data;
    client->handed_on = client->body.size;
    return (ssize_t)client->body.size;
}

void http_client_free(struct http_client *client)
{
    connection_close(TAKE(client->connection));
    buffer_free(&client->body);
}
