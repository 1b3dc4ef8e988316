#include <jansson.h>
#include <string.h>
#include <strings.h>

#include "berth/v1/port.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/http/door.h"
#include "services/api/http/reply.h"
#include "services/api/http/splice.h"
#include "services/api/port/answer.h"
#include "services/api/port/pass.h"
#include "services/api/port/question.h"
#include "services/api/port/service.h"

/* How much of its answer a guest may send before the request has ended. */
#define EARLY_BODY_MAX MIB

/* E2B's SDKs choose an exception by these words. */
#define NOT_FOUND "The sandbox was not found"
#define NOT_OPEN "The sandbox is running but port is not open"

/* One request, and the connection to the guest that it gets. */
struct proxy {
    const struct door_inside *inside;
    struct http_request *http;
    struct door_address address;
    struct question question;
    struct rpc_stream *stream;
    bool guest_is_deaf; /* it takes no more of the request */
    struct answer answer;
};

static void refuse(const struct proxy *proxy, int status, const char *message)
{
    json_auto_t *body = json_pack("{ss si ss si}", "sandboxId", proxy->address.sandbox_id, "port",
                                  proxy->address.port, "message", message, "code", status);
    AUTO(drop_memory) char *text = json_dumps(body, JSON_COMPACT);
    http_add_header(proxy->http, "X-Content-Type-Options", "nosniff");
    http_respond(proxy->http, (unsigned)status, "application/json", text, text ? strlen(text) : 0);
}

/* Only the owner may learn why Berth itself failed, and here it is anyone who asks. */
static void refuse_for(const struct proxy *proxy, const struct error *failure)
{
    switch (failure->kind) {
    case ERROR_NOT_FOUND:
        refuse(proxy, 502, NOT_FOUND);
        break;
    case ERROR_DENIED:
    case ERROR_UNAUTHENTICATED:
        refuse(proxy, 403, failure->message);
        break;
    case ERROR_EXHAUSTED:
        reply_advise_retry(proxy->http, 429, failure);
        refuse(proxy, 429, failure->message);
        break;
    default:
        if (failure->kind != ERROR_CANCELLED)
            log_info("reach port %u of sandbox %s: %s", proxy->address.port,
                     proxy->address.sandbox_id, failure->message);
        reply_advise_retry(proxy->http, 503, failure);
        refuse(proxy, 503, "The sandbox cannot be reached at the moment");
    }
}

static bool is_out_of_reach(const struct e2b_access *access)
{
    return access->asleep && !access->wakes;
}

/* A failure on the way to the guest may mean that its sandbox has just gone. */
static void blame_guest(const struct proxy *proxy, const char *complaint)
{
    struct error err;
    struct e2b_access access;
    if (e2b_access_find(proxy->inside->api, proxy->address.sandbox_id, http_arena(proxy->http),
                        &access, &err) < 0)
        refuse_for(proxy, &err);
    else
        refuse(proxy, 502, is_out_of_reach(&access) ? NOT_FOUND : complaint);
}

static void fail(const struct proxy *proxy, struct error *failure)
{
    if (failure->kind != ERROR_INVALID)
        error_record(failure, failure->kind, "the connection was lost");
    error_prefix(failure, "The server on port %u failed", proxy->address.port);
    blame_guest(proxy, failure->message);
}

/* A page's address is shown, kept and read by its scripts, so a browser trades the token in it for
 * a cookie. */
static bool trade_token(const struct proxy *proxy, const struct pass *pass)
{
    struct http_request *http = proxy->http;
    if (!pass->query_token || !text_equal(http_method(http), "GET") ||
        !http_header_has(http, "Accept", "text/html"))
        return false;
    bool secure = http_is_tls(http) || http_header_has(http, "X-Forwarded-Proto", "https");
    struct arena *arena = http_arena(http);
    const char *cookie =
        arena_printf(arena, PASS_TOKEN_NAME "=%s; Path=/; HttpOnly; SameSite=Lax%s",
                     pass->query_token, secure ? "; Secure" : "");
    const char *location = arena_printf(arena, "//%s%s%s%s", http_header(http, "Host"),
                                        http_path(http), *pass->query ? "?" : "", pass->query);
    if (cookie && location) {
        http_add_header(http, "Set-Cookie", cookie);
        http_add_header(http, "Location", location);
    }
    http_add_header(http, "Cache-Control", "no-store");
    http_respond(http, 303, "text/plain", "", 0);
    return true;
}

static int take_reply(struct proxy *proxy, struct error *err)
{
    Berth__V1__TunnelReply *reply;
    int count = rpc_stream_receive(proxy->stream, &reply, err);
    if (count < 0 ||
        (count > 0 && answer_feed(&proxy->answer, reply->data.data, reply->data.len, err) < 0))
        return -1;
    return count == 0 || reply->end ? answer_end(&proxy->answer, err) : 0;
}

static int connect_guest(struct proxy *proxy, const struct pass *pass, struct error *err)
{
    AUTO(buffer_free) struct buffer head = {0};
    question_write_head(proxy->http, &proxy->question, &head);
    if (head.failed || http_arena(proxy->http)->failed)
        return error_no_memory(err);

    struct rpc_metadata metadata[3] = {{"authorization", pass->authorization}};
    const char *project = http_header(proxy->http, "Berth-Project");
    if (project && pass->by_key)
        metadata[1] = (struct rpc_metadata){"berth-project", project};
    const struct rpc_options options = {.metadata = metadata};
    const struct rpc_stub tunnels = {proxy->inside->self, &berth__v1__tunnel_service__descriptor};
    if (rpc_stream_open(tunnels, "Connect", &options, &proxy->stream, err) < 0)
        return -1;
    door_cancel_on_hangup(proxy->http, proxy->stream);

    Berth__V1__TunnelRequest first = BERTH__V1__TUNNEL_REQUEST__INIT;
    first.sandbox_id = proxy->address.sandbox_id;
    first.port = proxy->address.port;
    first.data = (ProtobufCBinaryData){head.size, (uint8_t *)head.data};
    /* If the call has been refused already, the receive says why. */
    (void)rpc_stream_send(proxy->stream, &first.base, err);
    return take_reply(proxy, err);
}

static void start(struct proxy *proxy)
{
    struct http_request *http = proxy->http;
    struct error err;
    struct e2b_access access;
    struct pass pass;
    if (e2b_access_find(proxy->inside->api, proxy->address.sandbox_id, http_arena(http), &access,
                        &err) < 0 ||
        pass_check(proxy->inside->api, http, &access, proxy->address.port, &pass, &err) < 0) {
        refuse_for(proxy, &err);
        return;
    }
    if (trade_token(proxy, &pass))
        return;

    proxy->question = (struct question){
        .query = pass.query,
        .mask_host = access.mask_host,
        .port = proxy->address.port,
        .chunked = http_header(http, "Transfer-Encoding") != NULL,
        .upgrades = proxy->address.by_host && http_header_has(http, "Upgrade", "websocket"),
    };
    proxy->answer.to_head = text_equal(http_method(http), "HEAD");
    proxy->answer.to_upgrade = proxy->question.upgrades;
    http_allow_long_body(http);
    if (connect_guest(proxy, &pass, &err) == 0)
        return;
    if (err.kind == ERROR_PRECONDITION)
        blame_guest(proxy, NOT_OPEN);
    else
        refuse_for(proxy, &err);
}

static void *on_begin(struct http_request *http, void *inside)
{
    struct proxy *proxy = arena_alloc(http_arena(http), 1, sizeof(*proxy));
    if (!proxy)
        return NULL;
    *proxy = (struct proxy){.inside = inside, .http = http, .address = door_address(http)};
    if (!proxy->address.port || !*proxy->address.sandbox_id)
        refuse(proxy, 400, "Invalid host: it must be PORT-ID.DOMAIN");
    else if (!proxy->address.by_host && proxy->address.port != PASS_INTERPRETER_PORT)
        refuse(proxy, 400, "A port is not served at the API's address: use PORT-ID.DOMAIN");
    else
        start(proxy);
    return proxy;
}

static void send_bytes(struct proxy *proxy, const void *data, size_t size)
{
    struct error ignored;
    if (!proxy->guest_is_deaf && !proxy->answer.complete)
        proxy->guest_is_deaf = splice_send(proxy->stream, data, size, &ignored) < 0;
}

/* A guest that cannot write may stop reading, so an answer that comes early is taken in. */
static int take_early_replies(struct proxy *proxy, struct error *err)
{
    while (!proxy->answer.complete && rpc_stream_wait(proxy->stream, clock_now_ms())) {
        if (take_reply(proxy, err) < 0)
            return -1;
        if (proxy->answer.body.size > EARLY_BODY_MAX)
            return error_set(err, ERROR_INVALID, "it sent over 1 MiB before the request had ended");
    }
    return 0;
}

static void on_receive(void *state, const void *data, size_t size)
{
    struct proxy *proxy = state;
    struct error err;
    AUTO(buffer_free) struct buffer chunk = {0};
    if (proxy->question.chunked) {
        buffer_printf(&chunk, "%zx\r\n", size);
        buffer_append(&chunk, data, size);
        buffer_append_text(&chunk, "\r\n");
        data = chunk.data;
        size = chunk.size;
    }
    if (buffer_check(&chunk, &err) < 0 || take_early_replies(proxy, &err) < 0)
        fail(proxy, &err);
    else
        send_bytes(proxy, data, size);
}

static int produce_body(void *state, struct buffer *out)
{
    struct proxy *proxy = state;
    struct answer *answer = &proxy->answer;
    struct error ignored;
    bool broken = answer->body.size == 0 && !answer->complete && take_reply(proxy, &ignored) < 0;
    buffer_append(out, answer->body.data, answer->body.size);
    answer->body.size = 0;
    return broken ? -1 : !answer->complete;
}

static void pass_headers(const struct proxy *proxy)
{
    /* The SDK wants only the interpreter's JSON, and at the API's origin nothing else may act. */
    if (!proxy->address.by_host) {
        http_add_header(proxy->http, "Content-Type", "application/json");
        http_add_header(proxy->http, "X-Content-Type-Options", "nosniff");
        http_add_header(proxy->http, "Content-Security-Policy", "sandbox");
        http_add_header(proxy->http, "Cache-Control", "no-store");
        return;
    }
    for (size_t i = 0; i < proxy->answer.header_count; i++) {
        const struct answer_header *header = &proxy->answer.headers[i];
        /* libmicrohttpd takes no empty value. */
        if (!question_is_hop_header(header->name))
            http_add_header(proxy->http, header->name, *header->value ? header->value : " ");
    }
}

static void on_finish(void *state)
{
    static const char last_chunk[] = "0\r\n\r\n";
    struct proxy *proxy = state;
    const struct answer *answer = &proxy->answer;
    if (proxy->question.chunked)
        send_bytes(proxy, last_chunk, strlen(last_chunk));
    struct error err;
    while (!answer->status) {
        if (take_reply(proxy, &err) < 0) {
            fail(proxy, &err);
            return;
        }
    }
    pass_headers(proxy);
    if (answer->status != HTTP_STATUS_SWITCHING_PROTOCOLS) {
        http_respond_stream_as(proxy->http, answer->status, answer->size, produce_body);
        return;
    }
    http_add_header(proxy->http, "Upgrade", "websocket");
    splice_run(proxy->http, proxy->stream, answer->body.data, answer->body.size);
}

static void on_release(void *state)
{
    struct proxy *proxy = state;
    rpc_stream_drop(&proxy->stream);
    answer_free(&proxy->answer);
}

const struct door port_door = {
    .application = {.begin = on_begin,
                    .receive = on_receive,
                    .finish = on_finish,
                    .release = on_release},
};
