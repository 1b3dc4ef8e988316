#include "berth/v1/port.pb-c.h"
#include "services/api/http/exchange.h"
#include "services/api/http/reply.h"
#include "services/api/http/splice.h"

#define PROTOCOL "berth-tcp"

static int start_tunnel(struct exchange *exchange, struct error *err)
{
    Berth__V1__TunnelReply *opened;
    if (exchange_read_json(exchange, err) < 0 || exchange_open(exchange, err) < 0 ||
        rpc_stream_receive(exchange->stream, &opened, err) < 0)
        return -1;
    http_add_header(exchange->http, "Upgrade", PROTOCOL);
    if (http_header_has(exchange->http, "Upgrade", PROTOCOL)) {
        splice_run(exchange->http, exchange->stream, NULL, 0);
        return 0;
    }
    error_record(err, ERROR_INVALID, "the port is open; send \"Upgrade: " PROTOCOL "\" to use it");
    reply_error_as(exchange->http, 426, err);
    return 0;
}

const struct transfer tunnel_transfer = {exchange_expect_small_body, exchange_gather, start_tunnel};
