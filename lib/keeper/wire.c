#include "lib/keeper/wire.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/sys/unix.h"
#include "lib/text/fnv.h"

/* Above what distributions give to users and containers, and below 2^31. */
#define FIRST_UID UINT32_C(0x70000000)
#define UID_BLOCKS 16000

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(KEEPER_MAX_FDS * sizeof(int))];
};

void keeper_fds_close(struct keeper_fds *fds)
{
    while (fds->count > 0)
        drop_fd(&fds->fds[--fds->count]);
}

int keeper_socket_path(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/keeper/keeper.sock", config_run_dir());
}

uint64_t keeper_node_hash(void)
{
    return fnv_add(FNV_START, config_node_dir(), strlen(config_node_dir()));
}

uint32_t keeper_first_uid(keeper_role role)
{
    uint32_t block = (uint32_t)(keeper_node_hash() % UID_BLOCKS);
    return FIRST_UID + (2 * block + (role == KEEPER_ROLE_GATEWAY)) * KEEPER_UIDS_PER_ROLE;
}

static int connection_lost(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "the keeper's connection was lost");
}

int keeper_wire_send(int fd, const ProtobufCMessage *message, const int *fds, size_t fd_count,
                     int64_t deadline_ms, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    ProtobufCBinaryData packet = arena_pack(&arena, message);
    if (!packet.data)
        return error_no_memory(err);
    if (packet.len > KEEPER_PACKET_MAX || fd_count > KEEPER_MAX_FDS)
        return error_set(err, ERROR_INVALID, "the keeper takes at most %d bytes and %d descriptors",
                         KEEPER_PACKET_MAX, KEEPER_MAX_FDS);

    while (unix_send(fd, packet.data, packet.len, fds, fd_count) < 0) {
        if (errno == EPIPE || errno == ECONNRESET)
            return connection_lost(err);
        if (errno != EAGAIN)
            return error_errno(err, errno, "send on the keeper's socket");
        if (io_wait(fd, POLLOUT, deadline_ms, err) < 0)
            return -1;
    }
    return 0;
}

void *keeper_wire_receive(int fd, const ProtobufCMessageDescriptor *type, int64_t deadline_ms,
                          struct arena *arena, struct keeper_fds *out_fds, struct error *err)
{
    if (io_wait(fd, POLLIN, deadline_ms, err) < 0)
        return NULL;

    char packet[KEEPER_PACKET_MAX];
    union control control = {0};
    struct iovec part = {packet, sizeof(packet)};
    struct msghdr header = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = out_fds ? &control : NULL,
        .msg_controllen = out_fds ? sizeof(control) : 0,
    };
    ssize_t size = recvmsg(fd, &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (out_fds && control.header.cmsg_type == SCM_RIGHTS) {
        out_fds->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(out_fds->fds, CMSG_DATA(&control.header), out_fds->count * sizeof(int));
    }
    if (size <= 0) {
        (void)connection_lost(err);
        return NULL;
    }
    void *message = NULL;
    if (!(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        message = arena_unpack(arena, type, packet, (size_t)size);
    if (!message)
        error_record(err, ERROR_INVALID, "a malformed packet came on the keeper's socket");
    return message;
}
