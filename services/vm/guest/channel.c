#include "services/vm/guest/channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "lib/guestnet/guestnet.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/random.h"
#include "lib/text/text.h"
#include "services/vm/guest/dial.h"

#define FIRST_DIAL_MS 100

struct guest_channel {
    atomic_uint references;
    atomic_uint calls, tunnels;
    uint64_t id;
    struct sockaddr_in address;
    int namespace_fd;
    int broken_fd;

    pthread_mutex_t mutex;
    bool broken;
    char reason[256];
};

static atomic_uint node_calls;

int guest_channel_open_at(const char *namespace_path, const struct sockaddr_in *address,
                          struct guest_channel **out, struct error *err)
{
    AUTO(drop_fd) int namespace_fd = -1;
    if (namespace_path) {
        namespace_fd = open(namespace_path, O_RDONLY | O_CLOEXEC);
        if (namespace_fd < 0)
            return error_errno(err, errno, "open the namespace %s", namespace_path);
    }
    AUTO(drop_fd) int broken_fd = eventfd(0, EFD_CLOEXEC);
    if (broken_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    struct guest_channel *channel = malloc(sizeof(*channel));
    if (!channel)
        return error_no_memory(err);

    *channel = (struct guest_channel){
        .references = 1,
        .address = *address,
        .namespace_fd = take_fd(&namespace_fd),
        .broken_fd = take_fd(&broken_fd),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    random_fill(&channel->id, sizeof(channel->id));
    *out = channel;
    return 0;
}

int guest_channel_open(const char *namespace_path, struct guest_channel **out, struct error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(GUESTNET_AGENT_PORT),
        .sin_addr.s_addr = inet_addr(GUESTNET_CONTROL_GUEST_IP),
    };
    return guest_channel_open_at(namespace_path, &address, out, err);
}

struct guest_channel *guest_channel_hold(struct guest_channel *channel)
{
    atomic_fetch_add(&channel->references, 1);
    return channel;
}

void guest_channel_drop(struct guest_channel **channel)
{
    struct guest_channel *dropped = TAKE(*channel);
    if (!dropped || atomic_fetch_sub(&dropped->references, 1) > 1)
        return;
    drop_fd(&dropped->namespace_fd);
    drop_fd(&dropped->broken_fd);
    free(dropped);
}

void guest_channel_break(struct guest_channel *channel, const char *reason)
{
    if (!channel)
        return;
    LOCKED(&channel->mutex);
    if (channel->broken)
        return;
    channel->broken = true;
    (void)TEXT_COPY(channel->reason, reason);
    (void)eventfd_write(channel->broken_fd, 1);
}

uint64_t guest_channel_id(const struct guest_channel *channel)
{
    return channel->id;
}

int guest_channel_broken_fd(const struct guest_channel *channel)
{
    return channel->broken_fd;
}

int guest_channel_check(struct guest_channel *channel, struct error *err)
{
    LOCKED(&channel->mutex);
    return channel->broken ? error_set(err, ERROR_UNAVAILABLE, "%s", channel->reason) : 0;
}

static bool count_in(atomic_uint *count, unsigned limit)
{
    if (atomic_fetch_add(count, 1) < limit)
        return true;
    atomic_fetch_sub(count, 1);
    return false;
}

/* A refusal also takes the call out of its VM's count. */
static int admit_to_node(atomic_uint *vm_count, unsigned limit, struct error *err)
{
    if (count_in(&node_calls, limit))
        return 0;
    atomic_fetch_sub(vm_count, 1);
    return error_set(err, ERROR_EXHAUSTED,
                     "the sandbox's node already has %u calls and connections in progress", limit);
}

int guest_channel_admit(struct guest_channel *channel, struct error *err)
{
    if (!count_in(&channel->calls, GUEST_CALLS_MAX))
        return error_set(err, ERROR_EXHAUSTED, "the sandbox already has %d calls in progress",
                         GUEST_CALLS_MAX);
    return admit_to_node(&channel->calls, GUEST_NODE_CALLS_MAX, err);
}

void guest_channel_leave(struct guest_channel *channel)
{
    atomic_fetch_sub(&channel->calls, 1);
    atomic_fetch_sub(&node_calls, 1);
}

int guest_channel_admit_tunnel(struct guest_channel *channel, struct error *err)
{
    if (!count_in(&channel->tunnels, GUEST_TUNNELS_MAX))
        return error_set(err, ERROR_EXHAUSTED, "the sandbox's ports already have %d connections",
                         GUEST_TUNNELS_MAX);
    return admit_to_node(&channel->tunnels, GUEST_NODE_TUNNELS_MAX, err);
}

void guest_channel_leave_tunnel(struct guest_channel *channel)
{
    atomic_fetch_sub(&channel->tunnels, 1);
    atomic_fetch_sub(&node_calls, 1);
}

static int open_socket(struct error *err)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(err, errno, "make a socket");
    /* Closing resets the connection, so that neither end keeps it: one that lingered would keep the
     * namespace alive, or enter a snapshot. */
    struct linger reset = {.l_onoff = 1};
    int on = 1;
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return fd;
}

/* A socket stays in the namespace in which it was made, so the thread need only visit. */
static int open_socket_in(int namespace_fd, struct error *err)
{
    AUTO(drop_fd) int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (home < 0 || setns(namespace_fd, CLONE_NEWNET) < 0)
        return error_errno(err, errno, "enter the VM's network namespace");
    int fd = open_socket(err);
    /* A thread that stayed would make its later sockets within a guest's reach. */
    if (setns(home, CLONE_NEWNET) < 0)
        abort();
    return fd;
}

static int dial_once(struct guest_channel *channel, struct wire *wire, struct error *err)
{
    drop_fd(&wire->fd);
    wire->fd =
        channel->namespace_fd < 0 ? open_socket(err) : open_socket_in(channel->namespace_fd, err);
    if (wire->fd < 0)
        return -1;

    int failure = 0;
    if (connect(wire->fd, (struct sockaddr *)&channel->address, sizeof(channel->address)) < 0)
        failure = errno;
    if (failure == EINPROGRESS) {
        if (wire_wait(wire, POLLOUT, err) < 0)
            return -1;
        socklen_t size = sizeof(failure);
        (void)getsockopt(wire->fd, SOL_SOCKET, SO_ERROR, &failure, &size);
    }
    if (failure)
        return error_set(err, ERROR_UNAVAILABLE, "connect: %s", strerrordesc_np(failure));
    return 0;
}

/* A SYN is lost if a restored guest still has a connection from the same port, and TCP would try
 * again only after a second. So an unanswered attempt is soon replaced by one from a new port. */
int guest_channel_dial(struct guest_channel *channel, struct wire *wire, struct error *err)
{
    int64_t deadline_ms = wire->deadline_ms;
    int result;
    int64_t patience_ms = FIRST_DIAL_MS;
    do {
        int64_t until_ms = clock_now_ms() + patience_ms;
        wire->deadline_ms = until_ms < deadline_ms ? until_ms : deadline_ms;
        result = dial_once(channel, wire, err);
        if (patience_ms < 1000)
            patience_ms *= 2;
    } while (result < 0 && err->kind == ERROR_DEADLINE && wire->deadline_ms < deadline_ms);
    wire->deadline_ms = deadline_ms;
    return result;
}
