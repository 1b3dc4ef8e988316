#include "services/network/wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/rpc/validate.h"

void wire_append(struct buffer *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint32_t length = htonl((uint32_t)size);
    buffer_append(out, &length, sizeof(length));
    uint8_t *body = buffer_extend(out, size);
    if (body)
        protobuf_c_message_pack(message, body);
}

ssize_t wire_parse(const void *data, size_t size, size_t limit,
                   const ProtobufCMessageDescriptor *type, struct arena *arena, void *out_message,
                   struct error *err)
{
    uint32_t length;
    if (size < sizeof(length))
        return 0;
    memcpy(&length, data, sizeof(length));
    length = ntohl(length);
    if (length > limit)
        return error_set(err, ERROR_INVALID, "a %s is over %zu bytes", type->short_name, limit);
    if (size - sizeof(length) < length)
        return 0;

    const char *body = (const char *)data + sizeof(length);
    if (validate_unpack(arena, type, body, length, out_message, err) < 0)
        return error_wrap(err, "a %s", type->short_name);
    return (ssize_t)(sizeof(length) + length);
}

/* Not shutdown(): on a socket that is not listening, that leaves a mark which every connection
 * accepted later inherits, and so finds its input at an end. */
int wire_admit(int tcp_fd, bool admit, struct error *err)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if ((admit ? listen(tcp_fd, SOMAXCONN) : connect(tcp_fd, &nowhere, sizeof(nowhere))) < 0)
        return error_errno(err, errno, "listen for the guest");
    return 0;
}
