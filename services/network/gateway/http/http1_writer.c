#include "services/network/gateway/http/http1_writer.h"

#include "lib/text/quantity.h"
#include "lib/text/text.h"

static void write_field(struct stream *stream, const struct field *field)
{
    stream_write(stream, field->name, field->name_length);
    stream_write_text(stream, ": ");
    stream_write(stream, field->value, field->value_length);
    stream_write_text(stream, "\r\n");
}

/* HTTP/2 may split the one Cookie header that HTTP/1.1 allows. */
static void write_cookies(struct stream *stream, const struct fields *fields, size_t first)
{
    stream_write(stream, fields->items[first].name, fields->items[first].name_length);
    for (size_t i = first; i < fields->count; i++) {
        if (field_is(&fields->items[i], "cookie")) {
            stream_write_text(stream, i == first ? ": " : "; ");
            stream_write(stream, fields->items[i].value, fields->items[i].value_length);
        }
    }
    stream_write_text(stream, "\r\n");
}

static void write_list(struct stream *stream, const struct fields *fields)
{
    bool cookies_written = false;
    for (size_t i = 0; i < fields->count; i++) {
        if (!field_is(&fields->items[i], "cookie")) {
            write_field(stream, &fields->items[i]);
        } else if (!cookies_written) {
            write_cookies(stream, fields, i);
            cookies_written = true;
        }
    }
}

void http1_write_fields(struct stream *stream, const struct head *head, bool chunked,
                        const char *connection)
{
    write_list(stream, &head->fields);
    if (chunked) {
        stream_write_text(stream, "Transfer-Encoding: chunked\r\n");
    } else if (head->length != HEAD_NO_LENGTH) {
        char length[QUANTITY_TEXT_SIZE];
        stream_write_text(stream, "Content-Length: ");
        stream_write_text(stream, quantity_format_count((uint64_t)head->length, length));
        stream_write_text(stream, "\r\n");
    }
    if (head->websocket) {
        stream_write_text(stream, "Upgrade: websocket\r\nConnection: Upgrade\r\n");
    } else if (connection) {
        stream_write_text(stream, "Connection: ");
        stream_write_text(stream, connection);
        stream_write_text(stream, "\r\n");
    }
    stream_write_text(stream, "\r\n");
}

bool http1_write_body(struct stream *stream, struct message *message, bool chunked)
{
    size_t size;
    const char *data = message_peek(message, &size);
    if (size > 0 && stream_has_room(stream)) {
        if (chunked) {
            char line[24];
            text_format(line, sizeof(line), "%zx\r\n", size);
            stream_write_text(stream, line);
        }
        stream_write(stream, data, size);
        if (chunked)
            stream_write_text(stream, "\r\n");
        message_take(message, size);
    }
    if (!message_is_drained(message))
        return false;
    if (chunked) {
        stream_write_text(stream, "0\r\n");
        write_list(stream, &message->trailers);
        stream_write_text(stream, "\r\n");
    }
    return true;
}

int http1_relay(struct stream *stream, struct message *incoming, struct message *outgoing,
                struct error *err)
{
    if (message_has_room(incoming) && message_append_queue(incoming, &stream->in, err) < 0)
        return -1;
    if (stream->ended && queue_size(&stream->in) == 0) {
        if (stream->broken || stream->write_failed)
            return error_set(err, ERROR_UNAVAILABLE, "the connection was reset");
        message_end(incoming);
    }
    if (http1_write_body(stream, outgoing, false))
        stream_finish(stream);
    return 0;
}
