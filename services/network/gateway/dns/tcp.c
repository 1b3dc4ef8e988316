#include <arpa/inet.h>

#include "lib/sys/cleanup.h"
#include "services/network/gateway/dns/question.h"
#include "services/network/gateway/dns/server.h"
#include "services/network/gateway/io/stream.h"

#define CONNECTIONS_MAX 32
#define IDLE_TIMEOUT_MS 15000

/* Answers its queries one at a time. Each message follows its length, in two bytes. */
struct connection {
    struct task task;
    struct gateway *gateway;
    struct stream stream;
    struct question *question;
};

/* Returns false if there is no whole query, or it deserves no reply. */
static bool read_query(struct connection *connection)
{
    struct queue *in = &connection->stream.in;
    uint16_t size;
    if (queue_size(in) < sizeof(size))
        return false;
    memcpy(&size, queue_data(in), sizeof(size));
    size = ntohs(size);
    if (queue_size(in) - sizeof(size) < size)
        return false;
    connection->question =
        question_start(connection->gateway, queue_data(in) + sizeof(size), size, &connection->task);
    queue_consume(in, sizeof(size) + size);
    task_set_timeout(&connection->task, IDLE_TIMEOUT_MS);
    return connection->question;
}

static bool write_reply(struct connection *connection)
{
    AUTO(buffer_free) struct buffer reply = {0};
    if (!stream_has_room(&connection->stream) ||
        !question_reply(connection->question, UINT16_MAX, &reply))
        return false;
    uint16_t size = htons((uint16_t)reply.size);
    stream_write(&connection->stream, &size, sizeof(size));
    stream_write(&connection->stream, reply.data, reply.size);
    question_free(TAKE(connection->question));
    return true;
}

static void connection_free(struct connection *connection)
{
    question_free(connection->question);
    stream_close(&connection->stream, false);
    task_stop(&connection->task);
    connection->gateway->dns_connection_count--;
    free(connection);
}

static void run(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    struct stream *stream = &connection->stream;
    stream_fill(stream);
    if ((connection->question || read_query(connection)) && write_reply(connection))
        task_wake(task);
    else if (stream->ended && !connection->question)
        stream_finish(stream);
    stream_flush(stream);
    if (task->expired || stream->finished)
        connection_free(connection);
}

void dns_accept(struct gateway *gateway, int fd)
{
    struct connection *connection =
        gateway->dns_connection_count < CONNECTIONS_MAX ? calloc(1, sizeof(*connection)) : NULL;
    if (!connection) {
        drop_fd(&fd);
        return;
    }
    connection->gateway = gateway;
    gateway->dns_connection_count++;
    task_start(&connection->task, &gateway->loop, run);
    task_set_timeout(&connection->task, IDLE_TIMEOUT_MS);
    stream_init(&connection->stream, &connection->task);
    struct error ignored;
    if (stream_open(&connection->stream, fd, &ignored) < 0)
        connection_free(connection);
}
