#include "services/network/netlink.h"

#include <errno.h>
#include <sys/socket.h>

static void close_message(struct netlink_batch *batch)
{
    if (batch->open && !batch->bytes.failed)
        batch->bytes.size -= NETLINK_MESSAGE_MAX - MNL_ALIGN(batch->open->nlmsg_len);
    batch->open = NULL;
}

struct nlmsghdr *netlink_begin(struct netlink_batch *batch, uint16_t type, uint16_t flags,
                               size_t extra_size)
{
    close_message(batch);
    void *room = buffer_extend(&batch->bytes, NETLINK_MESSAGE_MAX);
    struct nlmsghdr *message = mnl_nlmsg_put_header(room ? room : batch->spare);
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    message->nlmsg_seq = ++batch->count;
    mnl_nlmsg_put_extra_header(message, extra_size);
    batch->open = message;
    return message;
}

int netlink_open(int protocol, struct error *err)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    return fd < 0 ? error_errno(err, errno, "open a netlink socket") : fd;
}

int netlink_send(int fd, struct netlink_batch *batch, struct error *err)
{
    close_message(batch);
    if (buffer_check(&batch->bytes, err) < 0)
        return -1;
    if (send(fd, batch->bytes.data, batch->bytes.size, 0) < 0)
        return error_errno(err, errno, "send to netlink");

    /* The kernel does the work within send(), and no acknowledgement was asked for: whatever is
     * waiting now is a failure. */
    struct {
        struct nlmsghdr header;
        struct nlmsgerr body;
    } reply;
    ssize_t size = recv(fd, &reply, sizeof(reply), 0);
    if (size < 0)
        return errno == EAGAIN ? 0 : error_errno(err, errno, "read from netlink");
    if (size < (ssize_t)sizeof(reply) || reply.header.nlmsg_type != NLMSG_ERROR)
        return error_set(err, ERROR_INTERNAL, "netlink sent an unexpected reply");
    return error_errno(err, -reply.body.error, "netlink request %u of %u", reply.header.nlmsg_seq,
                       batch->count);
}

void netlink_batch_free(struct netlink_batch *batch)
{
    buffer_free(&batch->bytes);
}
