#pragma once

#include <grpc/grpc.h>
#include <protobuf-c/protobuf-c.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Private to lib/rpc: gRPC's C core, made blocking.
 *
 * A process has one completion queue, and one thread that sleeps on it. That thread does all of
 * the reading, so a closed connection is noticed at once, and it wakes whoever waits for a batch.
 */

/* Asks a server that is not ready to hold the call for this many milliseconds. */
#define METADATA_WAIT_READY "berth-wait-ready-ms"
/* Marks a failure that a server chose to send, as against one that gRPC made up on its behalf. */
#define TRAILER_ANSWERED "berth-answered"

/* Starts gRPC and the thread, the first time. Both last as long as the process. */
int core_start(struct error *err);

grpc_completion_queue *core_queue(void);

#define CORE_ARGUMENTS_MAX 24

/* What clients and servers are set up with, written to `room`. `host`, which is borrowed, is the
 * name that a client over TCP requires of its server; or NULL. */
grpc_channel_args core_arguments(bool tcp, const char *host, grpc_arg room[CORE_ARGUMENTS_MAX]);

gpr_timespec core_timespec(int64_t deadline_ms);
int64_t core_deadline(gpr_timespec time);

/* The socket's path in a "unix://" target. Any other target is ERROR_INVALID. */
int core_socket_path(const char *target, const char **out, struct error *err);

/* Fails with ERROR_INVALID unless it is HOST:PORT or [IPV6]:PORT. */
int core_check_address(const char *address, struct error *err);

/* One operation on the queue. A thread starts it and then waits for it; it can then be used again.
 * Its memory must last until then. */
struct batch {
    /* Optional. Runs in place of batch_finish(), on any thread, and must not block. */
    void (*on_done)(void *owner, bool ok);
    void *owner;
    bool pending;
    bool ok;
    sem_t done;
};

/* Marks the batch pending, and returns it as the tag for one of gRPC's functions. */
void *batch_tag(struct batch *batch);

void batch_start(struct batch *batch, grpc_call *call, const grpc_op *ops, size_t count);

/* Wakes the waiter, which may free the batch at once. */
void batch_finish(struct batch *batch, bool ok);

/* True once the batch is not pending; false if the deadline passed first. */
bool batch_wait_until(struct batch *batch, int64_t deadline_ms);

/* Waits without limit, and returns whether the batch succeeded. */
bool batch_wait(struct batch *batch);

/* Starts a batch and waits for it. */
bool batch_run(grpc_call *call, const grpc_op *ops, size_t count);

/* The caller destroys the result. */
grpc_byte_buffer *core_pack(const ProtobufCMessage *message);

/* Unpacks `*buffer` into `arena`, then destroys and clears it. A request is checked as validate.h
 * describes. A reply is not, since a newer server may know more values of an enum. */
int core_unpack_request(grpc_byte_buffer **buffer, const ProtobufCMessageDescriptor *type,
                        struct arena *arena, void *out_message, struct error *err);
int core_unpack_reply(grpc_byte_buffer **buffer, const ProtobufCMessageDescriptor *type,
                      struct arena *arena, void *out_message, struct error *err);

/* The slice as a string in `arena`, or NULL. */
char *core_text(struct arena *arena, grpc_slice slice);

/* The first value under `key`, or NULL. */
const grpc_slice *core_find_metadata(const grpc_metadata_array *metadata, const char *key);

/* Fills `out` with copies, which core_metadata_free() releases. Fails with ERROR_INVALID if gRPC
 * cannot carry them. */
int core_metadata_make(const char *key, const char *value, grpc_metadata *out, struct error *err);

#define CORE_METADATA_MAX 16

/* Makes one more, after the `*count` that a request has. */
int core_metadata_add(grpc_metadata entries[CORE_METADATA_MAX], size_t *count, const char *key,
                      const char *value, struct error *err);

struct rpc_metadata;

/* The copy ends with {0}. */
int core_metadata_copy(const grpc_metadata *entries, size_t count, struct arena *arena,
                       const struct rpc_metadata **out, struct error *err);

void core_metadata_free(grpc_metadata *entries, size_t count);
