#include "services/api/http/splice.h"

#include <stdatomic.h>

#include "berth/v1/port.pb-c.h"
#include "lib/http/raw.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/quantity.h"

#define PIECE_SIZE (64 * KIB)
/* For a client to take a piece. */
#define STALL_MS 600000

struct splice {
    struct http_request *http;
    struct rpc_stream *stream;
    atomic_bool guest_has_ended;
};

int splice_send(struct rpc_stream *stream, const void *data, size_t size, struct error *err)
{
    Berth__V1__TunnelRequest request = BERTH__V1__TUNNEL_REQUEST__INIT;
    request.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    return rpc_stream_send(stream, &request.base, err);
}

static void *carry_to_guest(void *argument)
{
    const struct splice *splice = argument;
    struct error ignored;
    char piece[PIECE_SIZE];
    ssize_t size;
    while ((size = http_raw_read(splice->http, piece, sizeof(piece), &ignored)) > 0) {
        if (splice_send(splice->stream, piece, (size_t)size, &ignored) < 0)
            return NULL;
    }
    if (size == 0) {
        rpc_stream_close_send(splice->stream);
        http_raw_await_close(splice->http);
        /* The call then ends by itself, once the guest has all that is on its way. */
        if (splice->guest_has_ended)
            return NULL;
    }
    rpc_stream_cancel(splice->stream);
    return NULL;
}

static int carry_to_client(struct splice *splice, struct error *err)
{
    Berth__V1__TunnelReply *reply;
    int count;
    while ((count = rpc_stream_receive(splice->stream, &reply, err)) > 0) {
        if (http_raw_write(splice->http, reply->data.data, reply->data.len,
                           clock_now_ms() + STALL_MS, err) < 0)
            return -1;
        if (reply->end && !splice->guest_has_ended) {
            splice->guest_has_ended = true;
            http_raw_end(splice->http);
        }
    }
    return count;
}

void splice_run(struct http_request *http, struct rpc_stream *stream, const void *early,
                size_t early_size)
{
    struct splice splice = {.http = http, .stream = stream};
    struct error ignored;
    pthread_t thread;
    if (http_respond_upgrade(http, &ignored) < 0 ||
        http_raw_write(http, early, early_size, clock_now_ms() + STALL_MS, &ignored) < 0 ||
        thread_start(carry_to_guest, &splice, &thread, &ignored) < 0)
        return;
    bool whole = carry_to_client(&splice, &ignored) == 0 || splice.guest_has_ended;
    rpc_stream_cancel(stream);
    http_raw_break(http, !whole);
    pthread_join(thread, NULL);
}
