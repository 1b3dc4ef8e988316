#include "keeper/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "keeper/deadman.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

/* More wait in the socket's backlog. */
#define MAX_CLIENTS 256
/* The longest that a client which does not read can hold up the others. */
#define REPLY_TIMEOUT_MS 5000
/* A guest can flood its console. Resting between reads leaves it waiting on a full pipe. */
#define OUTPUT_REST_MS 20

struct client {
    int fd;
    /* What its request waits for. With neither, the request is yet to come. */
    const struct child *stopping;
    keeper_role watching;
};

struct server {
    struct children *children;
    struct client clients[MAX_CLIENTS]; /* those that are closed stay until the next turn */
    size_t client_count;
    struct deadman deadman;
    int64_t output_rests_until_ms;
};

static void hang_up(struct client *client)
{
    drop_fd(&client->fd);
    *client = (struct client){.fd = -1};
}

static void send_reply(struct client *client, const Berth__V1__KeeperReply *reply,
                       int64_t deadline_ms)
{
    struct error ignored;
    if (client->fd >= 0 &&
        keeper_wire_send(client->fd, &reply->base, NULL, 0, deadline_ms, &ignored) < 0)
        hang_up(client);
}

static void send_child(struct client *client, struct child *child, int64_t deadline_ms)
{
    Berth__V1__KeeperReply reply = BERTH__V1__KEEPER_REPLY__INIT;
    reply.child = &child->status;
    send_reply(client, &reply, deadline_ms);
}

/* `failure` may be NULL. */
static void finish(struct client *client, struct error *failure)
{
    Berth__V1__KeeperReply reply = BERTH__V1__KEEPER_REPLY__INIT;
    reply.done = true;
    if (failure) {
        reply.error_code = failure->kind;
        reply.error_message = failure->message;
    }
    send_reply(client, &reply, clock_now_ms() + REPLY_TIMEOUT_MS);
    hang_up(client);
}

static void send_matching(struct server *server, struct client *client,
                          const Berth__V1__ChildSpec *wanted, bool only_exited)
{
    int64_t deadline_ms = clock_now_ms() + REPLY_TIMEOUT_MS;
    for (struct child *child = children_first(server->children); child; child = child->next)
        if (child->status.role == wanted->role && (child->status.exited || !only_exited) &&
            (!*wanted->name || text_equal(wanted->name, child->name)))
            send_child(client, child, deadline_ms);
}

static void start(struct server *server, struct client *client, const Berth__V1__ChildSpec *spec,
                  const struct keeper_fds *fds)
{
    struct error err;
    struct child *child = children_start(server->children, spec, fds, &err);
    if (child)
        send_child(client, child, clock_now_ms() + REPLY_TIMEOUT_MS);
    finish(client, child ? NULL : &err);
}

static void stop(struct server *server, struct client *client, const Berth__V1__ChildSpec *spec)
{
    struct child *child = children_find(server->children, spec->role, spec->name);
    if (child && !child->status.exited) {
        child_kill(child);
        client->stopping = child;
        return;
    }
    if (child)
        children_forget(server->children, child);
    finish(client, NULL);
}

static void serve(struct server *server, struct client *client)
{
    if (client->stopping || client->watching) {
        hang_up(client); /* it has nothing more to say, so it has gone */
        return;
    }
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    AUTO(keeper_fds_close) struct keeper_fds fds = {0};
    const Berth__V1__KeeperRequest *request = keeper_wire_receive(
        client->fd, &berth__v1__keeper_request__descriptor, clock_now_ms(), &arena, &fds, &err);
    if (!request) {
        finish(client, &err);
        return;
    }

    switch (request->child ? request->verb : BERTH__V1__KEEPER_REQUEST__VERB__VERB_UNSPECIFIED) {
    case BERTH__V1__KEEPER_REQUEST__VERB__VERB_START:
        start(server, client, request->child, &fds);
        break;
    case BERTH__V1__KEEPER_REQUEST__VERB__VERB_STOP:
        stop(server, client, request->child);
        break;
    case BERTH__V1__KEEPER_REQUEST__VERB__VERB_LIST:
        send_matching(server, client, request->child, false);
        finish(client, NULL);
        break;
    case BERTH__V1__KEEPER_REQUEST__VERB__VERB_WATCH:
        client->watching = request->child->role;
        send_matching(server, client, request->child, true);
        break;
    default:
        error_record(&err, ERROR_UNSUPPORTED, "this keeper does not know that request");
        finish(client, &err);
    }
}

static void announce_exit(struct server *server, struct child *child)
{
    if (!child->stopping) {
        for (size_t i = 0; i < server->client_count; i++)
            if (server->clients[i].watching == child->status.role)
                send_child(&server->clients[i], child, clock_now_ms());
        return;
    }

    /* They are answered only once its cgroup is gone too. */
    bool waiting[MAX_CLIENTS] = {0};
    for (size_t i = 0; i < server->client_count; i++)
        waiting[i] = server->clients[i].stopping == child;
    children_forget(server->children, child);
    for (size_t i = 0; i < server->client_count; i++)
        if (waiting[i])
            finish(&server->clients[i], NULL);
}

/* Returns false if the keeper is to stop. */
static bool take_signals(struct server *server, int signal_fd)
{
    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof(info)) == sizeof(info))
        if (info.ssi_signo != SIGCHLD)
            return false;
    for (struct child *child; (child = children_reap(server->children));)
        announce_exit(server, child);
    return true;
}

static void drop_closed_clients(struct server *server)
{
    size_t kept = 0;
    for (size_t i = 0; i < server->client_count; i++)
        if (server->clients[i].fd >= 0)
            server->clients[kept++] = server->clients[i];
    server->client_count = kept;
}

static void accept_client(struct server *server, int listen_fd)
{
    int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        server->clients[server->client_count++] = (struct client){.fd = fd};
}

enum {
    SIGNALS,
    LISTENER,
    OUTPUT,
    FIRST_CLIENT
};

/* Returns 1 to go on, 0 to stop, or -1. */
static int turn(struct server *server, int listen_fd, int signal_fd, struct error *err)
{
    drop_closed_clients(server);
    deadman_check(&server->deadman, server->children);
    size_t count = server->client_count;
    bool resting = clock_now_ms() < server->output_rests_until_ms;
    struct pollfd watched[FIRST_CLIENT + MAX_CLIENTS] = {
        [SIGNALS] = {signal_fd, POLLIN, 0},
        [LISTENER] = {count < MAX_CLIENTS ? listen_fd : -1, POLLIN, 0},
        [OUTPUT] = {resting ? -1 : children_output_fd(server->children), POLLIN, 0},
    };
    for (size_t i = 0; i < count; i++)
        watched[FIRST_CLIENT + i] = (struct pollfd){server->clients[i].fd, POLLIN, 0};
    int timeout =
        clock_poll_timeout(resting ? server->output_rests_until_ms : server->deadman.due_ms);
    if (poll(watched, FIRST_CLIENT + count, timeout) < 0 && errno != EINTR)
        return error_errno(err, errno, "poll");

    if (watched[OUTPUT].revents) {
        children_read_output(server->children);
        server->output_rests_until_ms = clock_now_ms() + OUTPUT_REST_MS;
    }
    if (watched[SIGNALS].revents && !take_signals(server, signal_fd))
        return 0;
    for (size_t i = 0; i < count; i++)
        if (watched[FIRST_CLIENT + i].revents && server->clients[i].fd >= 0)
            serve(server, &server->clients[i]);
    if (watched[LISTENER].revents)
        accept_client(server, listen_fd);
    return 1;
}

int server_run(int listen_fd, int signal_fd, struct children *children, struct error *err)
{
    struct server server = {.children = children};
    int result;
    do
        result = turn(&server, listen_fd, signal_fd, err);
    while (result > 0);
    for (size_t i = 0; i < server.client_count; i++)
        hang_up(&server.clients[i]);
    return result;
}
