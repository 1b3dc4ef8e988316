#include "lib/rpc/shortcut.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/rpc/frame.h"
#include "lib/rpc/standard.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "lib/sys/unix.h"

#define OPENING_TIMEOUT_MS 10000
#define ACCEPT_PAUSE_MS 100 /* for want of descriptors */

struct shortcut {
    struct rpc_server *server;
    void *context;
    struct pool *pool;
    int listen_fd, stop_fd;
    pthread_t thread;
};

struct connection {
    const struct shortcut *shortcut;
    struct frames frames;
};

static int handle(struct connection *connection, struct error *err)
{
    struct frame opening;
    int received =
        frame_receive(&connection->frames, clock_now_ms() + OPENING_TIMEOUT_MS, &opening, err);
    if (received <= 0)
        return received;
    if (opening.kind != FRAME_OPENING)
        return error_set(err, ERROR_INVALID, "the call names no method");

    struct rpc_call call = {
        .server = connection->shortcut->server,
        .context = connection->shortcut->context,
        .arrival.details.method = grpc_slice_from_static_buffer(opening.data, opening.size),
        .frames = &connection->frames,
        .began_us = clock_now_us(),
        .deadline_ms = CLOCK_NEVER,
        .cancel_fd = -1,
    };
    int result = server_handle(&call, err);
    server_record(&call, result < 0 ? err : NULL);
    call_cancel(&call);
    call_release(&call);
    return result;
}

/* `failure` is NULL after success. */
static void finish(struct connection *connection, const struct error *failure)
{
    struct error ignored;
    (void)frame_send_text(&connection->frames, failure ? failure->kind : ERROR_NONE,
                          failure ? failure->message : "", clock_now_ms(), &ignored);
    frames_close(&connection->frames);
    free(connection);
}

static void serve(void *connection)
{
    struct error err;
    finish(connection, handle(connection, &err) < 0 ? &err : NULL);
}

static void *accept_calls(void *argument)
{
    const struct shortcut *shortcut = argument;
    for (;;) {
        struct pollfd polled[] = {{shortcut->stop_fd, POLLIN, 0}, {shortcut->listen_fd, POLLIN, 0}};
        if (poll(polled, COUNT_OF(polled), -1) > 0 && polled[0].revents)
            return NULL;
        AUTO(drop_fd)
        int fd = accept4(shortcut->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct connection *connection = fd < 0 ? NULL : malloc(sizeof(*connection));
        if (!connection) {
            clock_sleep_ms(errno == EAGAIN ? 0 : ACCEPT_PAUSE_MS);
            continue;
        }
        *connection =
            (struct connection){shortcut, {.fd = take_fd(&fd), .stop_fd = shortcut->stop_fd}};
        struct error err;
        if (pool_run(shortcut->pool, serve, connection, &err) < 0)
            finish(connection, &err);
    }
}

static int set_up(struct shortcut *shortcut, const char *socket, struct error *err)
{
    char path[PATH_MAX];
    shortcut->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (shortcut->stop_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    if (file_path(path, err, "%s" FRAME_SOCKET_SUFFIX, socket) < 0 ||
        (shortcut->listen_fd = unix_listen(path, SOCK_STREAM, err)) < 0)
        return -1;
    if (chmod(path, SERVER_SOCKET_MODE) < 0)
        return error_errno(err, errno, "set the mode of %s", path);
    return thread_start(accept_calls, shortcut, &shortcut->thread, err);
}

int shortcut_start(struct rpc_server *server, void *context, const char *socket, struct pool *pool,
                   struct shortcut **out, struct error *err)
{
    struct shortcut *shortcut = malloc(sizeof(*shortcut));
    if (!shortcut)
        return error_no_memory(err);
    *shortcut = (struct shortcut){
        .server = server, .context = context, .pool = pool, .listen_fd = -1, .stop_fd = -1};
    if (set_up(shortcut, socket, err) < 0) {
        shortcut_free(shortcut);
        return -1;
    }
    *out = shortcut;
    return 0;
}

void shortcut_stop(struct shortcut *shortcut)
{
    if (!shortcut)
        return;
    (void)eventfd_write(shortcut->stop_fd, 1);
    pthread_join(shortcut->thread, NULL);
    drop_fd(&shortcut->listen_fd);
}

void shortcut_free(struct shortcut *shortcut)
{
    if (!shortcut)
        return;
    drop_fd(&shortcut->listen_fd);
    drop_fd(&shortcut->stop_fd);
    free(shortcut);
}
