#pragma once

#include "lib/http/server.h"
#include "lib/rpc/client.h"

/* Joins a client's connection to a call of TunnelService.Connect whose first reply has come. */

int splice_send(struct rpc_stream *stream, const void *data, size_t size, struct error *err);

/* From `finish`: answers 101, sends `early`, and then carries bytes both ways until both sides have
 * closed or one has failed. */
void splice_run(struct http_request *http, struct rpc_stream *stream, const void *early,
                size_t early_size);
