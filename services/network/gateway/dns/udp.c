#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "services/network/gateway/dns/question.h"
#include "services/network/gateway/dns/server.h"

#define PENDING_MAX 256
#define READS_PER_RUN 32
#define REPLY_MAX 512

struct udp_server {
    struct task task;
    struct watch watch;
    struct gateway *gateway;
    int fd;
    struct list pending;
    size_t pending_count;
};

struct datagram {
    struct list link;
    struct question *question;
    struct sockaddr_in guest;
    /* It holds the address that the guest asked, from which the reply must come. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static struct msghdr header_for(struct datagram *datagram, struct iovec *part)
{
    return (struct msghdr){
        .msg_name = &datagram->guest,
        .msg_namelen = sizeof(datagram->guest),
        .msg_iov = part,
        .msg_iovlen = 1,
        .msg_control = datagram->control,
        .msg_controllen = sizeof(datagram->control),
    };
}

static void receive_query(struct udp_server *server)
{
    AUTO(drop_memory) struct datagram *datagram = calloc(1, sizeof(*datagram));
    if (!datagram)
        return;
    char query[QUESTION_SIZE_MAX];
    struct iovec part = {query, sizeof(query)};
    struct msghdr header = header_for(datagram, &part);
    ssize_t size = recvmsg(server->fd, &header, 0);
    server->watch.readable = size >= 0;
    if (size < 0)
        return;
    datagram->question = question_start(server->gateway, query, (size_t)size, &server->task);
    if (!datagram->question)
        return;
    list_append(&server->pending, &TAKE(datagram)->link);
    server->pending_count++;
}

static void reply_if_ready(struct udp_server *server, struct datagram *datagram)
{
    AUTO(buffer_free) struct buffer reply = {0};
    if (!question_reply(datagram->question, REPLY_MAX, &reply))
        return;
    struct iovec part = {reply.data, reply.size};
    struct msghdr header = header_for(datagram, &part);
    if (reply.size > 0)
        (void)sendmsg(server->fd, &header, 0); /* if this is lost, the guest asks again */
    question_free(datagram->question);
    list_remove(&datagram->link);
    server->pending_count--;
    free(datagram);
}

static bool may_receive(const struct udp_server *server)
{
    return server->gateway->rules && server->watch.readable && server->pending_count < PENDING_MAX;
}

static void run(struct task *task)
{
    struct udp_server *server = CONTAINER_OF(task, struct udp_server, task);
    for (int i = 0; i < READS_PER_RUN && may_receive(server); i++)
        receive_query(server);
    LIST_EACH (link, &server->pending)
        reply_if_ready(server, CONTAINER_OF(link, struct datagram, link));
    if (may_receive(server))
        task_wake(task);
}

int dns_serve_udp(struct gateway *gateway, int fd, struct error *err)
{
    struct udp_server *server = malloc(sizeof(*server));
    if (!server)
        return error_no_memory(err);
    *server = (struct udp_server){.watch.task = &server->task, .gateway = gateway, .fd = fd};
    list_init(&server->pending);
    task_start(&server->task, &gateway->loop, run);
    return loop_watch(&gateway->loop, fd, &server->watch, err);
}
