#include "services/network/gateway/tunnel.h"

#include "lib/sys/cleanup.h"
#include "services/network/gateway/refusal.h"

struct tunnel {
    struct gateway *gateway;
    const struct route *route;
    struct stream *guest, server;
    struct dial *dial;
    struct dial_result dialled;
};

struct tunnel *tunnel_new(struct gateway *gateway, struct task *task, struct stream *guest,
                          const struct route *route)
{
    struct tunnel *tunnel = malloc(sizeof(*tunnel));
    if (!tunnel)
        return NULL;
    *tunnel = (struct tunnel){.gateway = gateway, .route = route, .guest = guest};
    stream_init(&tunnel->server, task);
    tunnel->dial = dial_new(gateway, route, false, task, &tunnel->server);
    if (tunnel->dial)
        return tunnel;
    free(tunnel);
    return NULL;
}

void tunnel_free(struct tunnel *tunnel, bool reset)
{
    if (!tunnel)
        return;
    dial_free(tunnel->dial);
    stream_close(&tunnel->server, reset);
    free(tunnel);
}

bool tunnel_address_stands(const struct tunnel *tunnel)
{
    struct error ignored;
    return dial_recheck(tunnel->gateway, tunnel->route, &tunnel->dialled, &ignored) == 0;
}

/* Returns false once `from` has failed and all that it sent before has been passed on. */
static bool carry(struct stream *from, struct stream *to)
{
    if (stream_has_room(to))
        stream_write_queue(to, &from->in);
    if (!from->ended || queue_size(&from->in) > 0)
        return true;
    if (from->broken || from->write_failed) {
        stream_send(to);
        return !stream_is_sent(to);
    }
    stream_finish(to);
    return true;
}

enum pump_result tunnel_pump(struct tunnel *tunnel)
{
    struct stream *guest = tunnel->guest, *server = &tunnel->server;
    if (tunnel->dial) {
        struct error err;
        int result = dial_step(tunnel->dial, &tunnel->dialled, &err);
        if (result < 0 && err.kind == ERROR_DENIED)
            refusal_record(tunnel->gateway, tunnel->route, NULL, err.message, NULL);
        if (result <= 0)
            return result < 0 ? PUMP_RESET : PUMP_GOING;
        dial_free(TAKE(tunnel->dial));
    }

    stream_fill(guest);
    stream_fill(server);
    if (!carry(guest, server) || !carry(server, guest))
        return PUMP_RESET;
    stream_flush(guest);
    stream_flush(server);
    return guest->finished && server->finished ? PUMP_DONE : PUMP_GOING;
}
