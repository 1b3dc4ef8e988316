#pragma once

#include "services/network/gateway/http/message.h"
#include "services/network/gateway/io/stream.h"

/* Writes the fields and the end of a head whose first line is written, with framing of our own.
 * `connection` is the value of that header, or NULL. */
void http1_write_fields(struct stream *stream, const struct head *head, bool chunked,
                        const char *connection);

/* Writes what there is of the body, if there is room. Returns true when it writes the end. */
bool http1_write_body(struct stream *stream, struct message *message, bool chunked);

/* After an upgrade: carries bytes both ways, and each end after them. */
int http1_relay(struct stream *stream, struct message *incoming, struct message *outgoing,
                struct error *err);
