#include "guest/server/server.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "berth/v1/guest.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"

/* Threads that wait in accept(), so that a call does not pay for starting one. */
#define IDLE_WORKERS 4
#define RETIRED_CHANNELS 16
#define OPENING_MAX 1024
/* How long the host may take to name its call, and to hang up after the status. */
#define COURTESY_MS 60000

struct connection {
    LIST_ENTRY(connection) link;
    int fd;
};

struct server {
    int listener;
    const struct service *const *services;
    struct agent *agent;

    pthread_mutex_t mutex;
    unsigned idle;
    uint64_t channel;
    LIST_HEAD(, connection) connections; /* those that have named a channel */
    uint64_t retired[RETIRED_CHANNELS];
    unsigned retired_count;
};

/* A new channel means that the guest was restored or its host restarted. The earlier connections
 * lead nowhere now, and their readers would hold output back, so they are ended. One that a
 * snapshot caught before its first frame was read must not turn the tables on the new host. */
static int join_channel(struct server *server, struct connection *joining, uint64_t channel,
                        struct error *err)
{
    LOCKED(&server->mutex);
    if (channel != server->channel) {
        for (size_t i = 0; i < RETIRED_CHANNELS; i++) {
            if (server->retired[i] == channel)
                return error_set(err, ERROR_PRECONDITION, "a later channel has taken over");
        }
        server->retired[server->retired_count++ % RETIRED_CHANNELS] = server->channel;
        server->channel = channel;
        for (struct connection *stale = LIST_FIRST(&server->connections); stale;
             stale = LIST_NEXT(stale, link))
            (void)shutdown(stale->fd, SHUT_RDWR);
    }
    LIST_INSERT_HEAD(&server->connections, joining, link);
    return 0;
}

static void leave_channel(struct server *server, struct connection *leaving)
{
    LOCKED(&server->mutex);
    LIST_REMOVE(leaving, link);
}

static int run_method(struct call *call, const struct service *service, const struct method *method,
                      struct error *err)
{
    const ProtobufCMessageDescriptor *type =
        protobuf_c_service_descriptor_get_method_by_name(service->descriptor, method->name)->input;
    void *request;
    int received = call_receive(call, type, &call->arena, &request, err);
    if (received == 0)
        return error_set(err, ERROR_INVALID, "the call has no request");
    return received < 0 ? -1 : method->handle(call, request, err);
}

static int dispatch(struct server *server, struct call *call, const char *name, struct error *err)
{
    for (const struct service *const *service = server->services; *service; service++) {
        const char *rest = text_after(name, (*service)->descriptor->short_name);
        if (!rest || *rest != '/')
            continue;
        for (const struct method *method = (*service)->methods; method->name; method++) {
            if (text_equal(method->name, rest + 1))
                return run_method(call, *service, method, err);
        }
    }
    return error_set(err, ERROR_UNSUPPORTED,
                     "this sandbox's agent is from Berth " BERTH_VERSION ", which has no %s", name);
}

static int serve_call(struct server *server, struct call *call, struct error *err)
{
    struct wire_frame frame;
    call->wire.deadline_ms = clock_now_ms() + COURTESY_MS;
    if (wire_receive(&call->wire, OPENING_MAX, &frame, err) < 0)
        return -1;
    call->wire.deadline_ms = CLOCK_NEVER;
    if (frame.type != WIRE_OPENING)
        return error_set(err, ERROR_INTERNAL, "a frame is out of place");
    const Berth__V1__CallOpening *opening =
        wire_decode(&frame, &berth__v1__call_opening__descriptor, MIB, &call->arena, err);
    if (!opening)
        return -1;
    if (opening->version < 1 || opening->version > WIRE_VERSION)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this sandbox's agent speaks version %d of the protocol, not %u",
                         WIRE_VERSION, opening->version);

    struct connection connection = {.fd = call->wire.fd};
    if (join_channel(server, &connection, opening->channel, err) < 0)
        return -1;
    int result = dispatch(server, call, opening->method, err);
    leave_channel(server, &connection);
    return result;
}

/* The host closes first, since closing with requests unread could destroy the status in flight. */
static void await_hang_up(struct wire *wire)
{
    struct error ignored;
    wire->deadline_ms = clock_now_ms() + COURTESY_MS;
    while (wire_wait(wire, POLLIN, &ignored) == 0) {
        char unread[16 * KIB];
        if (recv(wire->fd, unread, sizeof(unread), MSG_DONTWAIT) <= 0)
            return;
    }
}

static void serve_connection(struct server *server, int fd, int wake_fd)
{
    struct call call = {.agent = server->agent, .wire = wire_on(fd), .wake_fd = wake_fd};
    struct error failure;
    Berth__V1__CallStatus status = BERTH__V1__CALL_STATUS__INIT;
    if (serve_call(server, &call, &failure) < 0) {
        status.code = failure.kind;
        status.message = call_bytes(failure.message);
    }
    arena_free(&call.arena);

    struct error ignored;
    if (wire_send(&call.wire, WIRE_STATUS, &status.base, &ignored) == 0 &&
        wire_flush(&call.wire, &ignored) == 0)
        await_hang_up(&call.wire);
    struct linger reset = {.l_onoff = 1};
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    wire_close(&call.wire);
}

static void *work(void *argument);

/* With the mutex held. */
static int add_worker(struct server *server, struct error *err)
{
    if (thread_start(work, server, NULL, err) < 0)
        return -1;
    server->idle++;
    return 0;
}

/* If no thread can be started, new calls wait for one that is busy. */
static void become_busy(struct server *server)
{
    LOCKED(&server->mutex);
    struct error err;
    if (--server->idle == 0 && add_worker(server, &err) < 0)
        log_warn("%s", err.message);
}

/* Returns false if enough others are idle. */
static bool become_idle(struct server *server)
{
    LOCKED(&server->mutex);
    if (server->idle >= IDLE_WORKERS)
        return false;
    server->idle++;
    return true;
}

/* In a guest that is out of memory or descriptors, a worker can only wait for better times. */
static void back_off(void)
{
    clock_sleep_ms(100);
}

/* A thread shares its root, working folder and umask with those that it starts, and a call may
 * change them. */
static void unshare_folders(void)
{
    while (unshare(CLONE_FS) < 0)
        back_off();
}

static void *work(void *argument)
{
    struct server *server = argument;
    AUTO(drop_fd) int wake_fd = -1;
    while ((wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        back_off();
    unshare_folders();
    (void)umask(022);

    do {
        int fd;
        while ((fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC)) < 0) {
            if (errno != ECONNABORTED)
                back_off();
        }
        become_busy(server);
        unshare_folders();
        serve_connection(server, fd, wake_fd);
    } while (become_idle(server));
    return NULL;
}

int server_start(int listener, const struct service *const *services, struct agent *agent,
                 struct error *err)
{
    struct server *server = malloc(sizeof(*server));
    if (!server)
        return error_no_memory(err);
    *server = (struct server){
        .listener = listener,
        .services = services,
        .agent = agent,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    LOCKED(&server->mutex);
    for (int i = 0; i < IDLE_WORKERS; i++) {
        if (add_worker(server, err) < 0)
            return -1;
    }
    return 0;
}
