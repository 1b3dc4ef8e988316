#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct rpc_call;

/* A connection to one server, remade within a moment whenever it is lost. Safe from any thread. */
struct rpc_channel;

/* Takes a "unix://" target. Connects lazily, so the server need not be up. */
int rpc_channel_new(const char *target, struct rpc_channel **out, struct error *err);

/* The same, but also takes HOST:PORT, which needs rpc_own_identity(). There, the server must prove
 * that it has `role` and, unless that is NULL, belongs to `node`. */
int rpc_channel_new_to(const char *target, const char *role, const char *node,
                       struct rpc_channel **out, struct error *err);

/* Accepts NULL. No call may be in progress. */
void rpc_channel_free(struct rpc_channel *channel);

/* One service on a channel. */
struct rpc_stub {
    struct rpc_channel *channel;
    const ProtobufCServiceDescriptor *service;
};

/* Makes a stub on a new channel to the target in a setting, such as BERTH_VM_GRPC for "vm". */
int rpc_dial(const char *name, const ProtobufCServiceDescriptor *service, struct rpc_stub *out,
             struct error *err);

struct rpc_metadata {
    const char *key;
    const char *value;
};

#define RPC_DEFAULT_TIMEOUT_MS 60000
#define RPC_METADATA_VALUE_MAX 1024
/* The most that a client or a server takes in one message. Streams should send far smaller ones,
 * of 64 to 256 KiB: a message is the unit of backpressure. */
#define RPC_MESSAGE_MAX (16 * 1024 * 1024)

/* NULL, or zero, gives the defaults. */
struct rpc_options {
    /* Zero means RPC_DEFAULT_TIMEOUT_MS for a unary call, and no limit for a stream. */
    int64_t timeout_ms;
    /* How long to wait for a server that is down or not ready, before ERROR_UNAVAILABLE. */
    int64_t connect_wait_ms;
    /* A call being served: when it is cancelled or reaches its deadline, so does this one. */
    struct rpc_call *parent;
    /* Ends with {0}. A value that gRPC cannot carry is ERROR_INVALID. */
    const struct rpc_metadata *metadata;
    /* For a unary call: receives the trailing metadata, in its arena and ending with {0}. */
    const struct rpc_metadata **out_trailers;
    /* For a unary call with no time limit and no parent: if this process is the server, the handler
     * runs on this thread, which saves the socket and four wake-ups. */
    bool direct;
};

/* Makes a unary call. `out_reply` is the address of a pointer to the method's output type, which
 * is put in `arena`; both may be NULL to drop the reply. A status other than OK fills `err`. */
int rpc_unary(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
              const struct rpc_options *options, struct arena *arena, void *out_reply,
              struct error *err);

/* A streaming call of any kind. One thread may send while another receives. */
struct rpc_stream;

int rpc_stream_open(struct rpc_stub stub, const char *method, const struct rpc_options *options,
                    struct rpc_stream **out, struct error *err);

/* Waits while the server is behind. If this fails, rpc_stream_receive() tells why. */
int rpc_stream_send(struct rpc_stream *stream, const ProtobufCMessage *message, struct error *err);

/* Tells the server that no more requests follow. */
void rpc_stream_close_send(struct rpc_stream *stream);

/* Opens a server stream: the three calls above in one. */
int rpc_stream_request(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
                       const struct rpc_options *options, struct rpc_stream **out,
                       struct error *err);

/* True once rpc_stream_receive() would return at once; false if the deadline passed first. */
bool rpc_stream_wait(struct rpc_stream *stream, int64_t deadline_ms);

/* Waits for the next reply. Returns 1 and sets `*out_message`, which is valid until another
 * is received; or 0 if the call ended well; or -1 with its status. */
int rpc_stream_receive(struct rpc_stream *stream, void *out_message, struct error *err);

/* Ends the call from any thread; blocked sends and receives return. */
void rpc_stream_cancel(struct rpc_stream *stream);

/* Cancels the call if it is still open, frees it and clears `*stream`, which may be NULL. Suits
 * AUTO. */
void rpc_stream_drop(struct rpc_stream **stream);
