/* A whole session over socket pairs, with the input as both the guest and the server. Whatever they
 * say, the server must receive only well-formed requests that the policy allows.
 *
 * The first byte chooses the versions of HTTP. In the rest, MARK and a byte name the next action,
 * and the bytes up to the next MARK are what it sends. */

#include <sys/socket.h>

#include "lib/policy/path.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/http/http1_parser.h"
#include "services/network/gateway/session.h"
#include "tests/fuzz/harness.h"

#define MARK 0xfe
#define SERVERS_MAX 16
#define SETTINGS_FRAME "\0\0\0\4\0\0\0\0\0"
#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" SETTINGS_FRAME

enum action {
    GUEST_SENDS,
    SERVER_SENDS,
    GUEST_CLOSES,
    SERVER_CLOSES,
    RULES_ARE_RENEWED,
    ACTION_COUNT,
};

static struct rig {
    struct task task;
    struct stream stream;
    struct session *session;
    bool server_speaks_http2;
    int guest_fd, server_fds[SERVERS_MAX];
    size_t server_count;
} rig;

/* Returns the far end. */
static int open_pair(struct stream *stream)
{
    int fds[2];
    struct error err;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    REQUIRE(stream_open(stream, fds[0], &err) == 0);
    return fds[1];
}

struct dial {
    struct stream *stream;
};

struct dial *dial_new(struct gateway *gateway, const struct route *route, bool plain_http,
                      struct task *task, struct stream *stream)
{
    REQUIRE(route->by_name && text_equal(route->name, HARNESS_NAME));
    struct dial *dial = malloc(sizeof(*dial));
    dial->stream = stream;
    return dial;
}

int dial_step(struct dial *dial, struct dial_result *out, struct error *err)
{
    if (rig.server_count == SERVERS_MAX)
        return error_set(err, ERROR_UNAVAILABLE, "no more servers");
    int fd = rig.server_fds[rig.server_count++] = open_pair(dial->stream);
    /* As when a server declines HTTP/2 in its handshake. */
    CONTAINER_OF(dial->stream, struct upstream, stream)->pool->offers_http2 =
        rig.server_speaks_http2;
    if (rig.server_speaks_http2)
        (void)send(fd, SETTINGS_FRAME, sizeof(SETTINGS_FRAME) - 1, MSG_NOSIGNAL);
    return 1;
}

void dial_free(struct dial *dial)
{
    free(dial);
}

int dial_recheck(const struct gateway *gateway, const struct route *route,
                 const struct dial_result *result, struct error *err)
{
    return 0;
}

static void end_session(void)
{
    session_free(TAKE(rig.session));
    stream_close(&rig.stream, false);
    task_stop(&rig.task);
}

static void run(struct task *task)
{
    if (session_pump(rig.session) != PUMP_GOING)
        end_session();
}

static void settle(struct loop *loop)
{
    struct error err;
    for (int turns = 0;; turns++) {
        REQUIRE(turns < 1000);      /* no task may keep waking itself */
        loop->next_deadline_ms = 0; /* so that it does not wait */
        if (loop_turn(loop, &err) == 0)
            return;
    }
}

static void act(enum action action, const uint8_t *data, size_t size)
{
    int server_fd = rig.server_count > 0 ? rig.server_fds[rig.server_count - 1] : -1;
    int fd = action == SERVER_SENDS || action == SERVER_CLOSES ? server_fd : rig.guest_fd;
    (void)send(fd, data, size, MSG_NOSIGNAL);
    if (action == GUEST_CLOSES || action == SERVER_CLOSES)
        (void)shutdown(fd, SHUT_WR);
    if (action == RULES_ARE_RENEWED && rig.session)
        session_recheck(rig.session);
}

static void require_allowed(const struct head *head)
{
    struct path path;
    path_read(head->target, &path);
    REQUIRE(text_equal(head->authority, HARNESS_NAME) ||
            text_equal(head->authority, HARNESS_NAME ":80"));
    REQUIRE(!path.ambiguous && text_after(path.strict, HARNESS_PATH));
}

/* Returns whether another request may follow. */
static bool check_request(struct queue *in)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(http1_parser_free) struct http1_parser parser = {0};
    AUTO(message_discard) struct message message = {.arena = &arena};
    struct error err;
    http1_parser_expect_request(&parser);
    enum http1_event event = http1_parse(&parser, in, false, &message, &err);
    if (event == HTTP1_HEAD) {
        require_allowed(&message.head);
        REQUIRE(message_publish(&message, &err) == 0);
        event = http1_parse(&parser, in, false, &message, &err);
    }
    /* HTTP/2 allows methods and bytes in a target that llhttp does not know. */
    REQUIRE(event != HTTP1_FAILED || !message.has_head);
    return event == HTTP1_END && !message.head.websocket;
}

static void check_received(int fd)
{
    AUTO(queue_clear) struct queue in = {0};
    ssize_t size = recv(fd, queue_reserve(&in, STREAM_WINDOW), STREAM_WINDOW, 0);
    queue_commit(&in, size > 0 ? (size_t)size : 0);
    while (!rig.server_speaks_http2 && check_request(&in))
        continue;
}

static void begin(struct gateway *gateway, bool http2, bool server_speaks_http2)
{
    rig = (struct rig){.server_speaks_http2 = server_speaks_http2};
    task_start(&rig.task, &gateway->loop, run);
    stream_init(&rig.stream, &rig.task);
    rig.guest_fd = open_pair(&rig.stream);
    struct route route = {.port = ROUTE_HTTP_PORT};
    REQUIRE(address_parse("203.0.113.1", &route.address));
    rig.session = session_new(gateway, &rig.task, &rig.stream, &route, http2);
    if (http2)
        act(GUEST_SENDS, (const uint8_t *)PREFACE, sizeof(PREFACE) - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct gateway *gateway = harness_gateway();
    begin(gateway, data[0] % 3 > 0, data[0] % 3 > 1);
    enum action action = GUEST_SENDS;
    for (size_t at = 1; at < size && rig.session;) {
        const uint8_t *mark = memchr(data + at, MARK, size - at);
        size_t end = mark ? (size_t)(mark - data) : size;
        act(action, data + at, end - at);
        settle(&gateway->loop);
        action = end + 1 < size ? data[end + 1] % ACTION_COUNT : GUEST_SENDS;
        at = end + 2;
    }

    end_session();
    REQUIRE(gateway->exchange_count == 0 && gateway->upstream_count == 0);
    drop_fd(&rig.guest_fd);
    for (size_t i = 0; i < rig.server_count; i++) {
        check_received(rig.server_fds[i]);
        drop_fd(&rig.server_fds[i]);
    }
    return 0;
}
