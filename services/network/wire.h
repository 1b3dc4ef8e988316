#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

/* What the network service and the gateway share. gateway.proto describes their conversation. */

#define WIRE_VERSION 1
#define WIRE_CALL_MAX (64 * KIB)
#define WIRE_CONFIG_MAX (16 * MIB) /* and an answer */

/* The descriptors that a gateway starts with. The first three are in the sandbox's namespace. */
enum wire_fd {
    WIRE_FD_TCP = 3,
    WIRE_FD_DNS_UDP,
    WIRE_FD_DNS_TCP,
    WIRE_FD_SERVICE,
    WIRE_FD_ANCHORS,
};

/* The file at WIRE_FD_ANCHORS holds the authorities to trust: each is this, then its DER. */
struct wire_anchor {
    uint32_t subject_hash;
    uint32_t size;
};

/* Appends the message after its length. */
void wire_append(struct buffer *out, const ProtobufCMessage *message);

/* Reads one message from the front of `data` into `arena`, and sets `*out_message`. Returns the
 * bytes that it took, or 0 if the message is not all there yet, or -1. */
ssize_t wire_parse(const void *data, size_t size, size_t limit,
                   const ProtobufCMessageDescriptor *type, struct arena *arena, void *out_message,
                   struct error *err);

/* Starts or stops listening on the socket that both hold as WIRE_FD_TCP. It may be repeated. */
int wire_admit(int tcp_fd, bool admit, struct error *err);
