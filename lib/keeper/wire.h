#pragma once

#include <limits.h>
#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/keeper/keeper.h"

/* What the keeper and its client share: names, and packets that carry descriptors. */

#define KEEPER_PACKET_MAX 65536

struct keeper_fds {
    int fds[KEEPER_MAX_FDS];
    size_t count;
};

/* Closes them all. Suits AUTO. */
void keeper_fds_close(struct keeper_fds *fds);

int keeper_socket_path(char out[PATH_MAX], struct error *err);

/* Tells this node's things on the host from those of another home. */
uint64_t keeper_node_hash(void);

int keeper_wire_send(int fd, const ProtobufCMessage *message, const int *fds, size_t fd_count,
                     int64_t deadline_ms, struct error *err);

/* Returns the message, or NULL; a peer that has gone is ERROR_UNAVAILABLE. `out_fds` is NULL to
 * accept no descriptors, and otherwise must be closed even after a failure. */
void *keeper_wire_receive(int fd, const ProtobufCMessageDescriptor *type, int64_t deadline_ms,
                          struct arena *arena, struct keeper_fds *out_fds, struct error *err);
