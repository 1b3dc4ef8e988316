#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/rpc/role.h"

/* A gRPC server whose handlers are plain, blocking C functions. Each call runs on a thread of its
 * own. A handler returns 0, or -1 with `err` filled, which becomes the call's status.
 *
 * Every server also answers the standard health and reflection services. A request whose strings
 * are not UTF-8 without NUL, or whose enums are out of range, is refused before its handler runs.
 * Around each handler are the fault points SERVICE.METHOD.before and SERVICE.METHOD.after, as in
 * "VmService.Restore.before". */
struct rpc_server;

/* How many calls a server runs at once. One more is refused with ERROR_EXHAUSTED. */
#define RPC_CALLS_MAX 4096

/* One call in progress. Valid until its handler returns. */
struct rpc_call;

/* A handler takes its own message types in place of `void`; the macros below cast it.
 *
 *   unary           int f(struct rpc_call *, const Request *, Reply *, struct error *)
 *   server stream   int f(struct rpc_call *, const Request *, struct error *)
 *   client or bidi  int f(struct rpc_call *, struct error *)
 *
 * A unary reply arrives initialised, and what it points at must outlive the handler: use the
 * call's arena. The others send each reply, even a single one, with rpc_call_send(). */
typedef int (*rpc_unary_handler)(struct rpc_call *, const void *, void *, struct error *);
typedef int (*rpc_server_stream_handler)(struct rpc_call *, const void *, struct error *);
typedef int (*rpc_stream_handler)(struct rpc_call *, struct error *);

struct rpc_method {
    const char *name;
    rpc_unary_handler unary;
    rpc_server_stream_handler server_stream;
    rpc_stream_handler stream;
    unsigned flags; /* for the service's own use */
};

// clang-format off
#define RPC_UNARY(method, fn, ...) {.name = (method), .unary = (rpc_unary_handler)(fn), __VA_ARGS__}
#define RPC_SERVER_STREAM(method, fn, ...) {.name = (method), .server_stream = (rpc_server_stream_handler)(fn), __VA_ARGS__}
#define RPC_STREAM(method, fn, ...) {.name = (method), .stream = (fn), __VA_ARGS__}
// clang-format on

/* Runs in place of a handler, which it calls through rpc_call_proceed(). `request` is NULL for a
 * client stream, and `reply` is NULL unless the method is unary. */
typedef int (*rpc_interceptor)(struct rpc_call *call, const ProtobufCMessage *request,
                               ProtobufCMessage *reply, struct error *err);

struct rpc_service {
    const ProtobufCServiceDescriptor *descriptor;
    const struct rpc_method *methods; /* one for each of the descriptor's, then {0} */
    rpc_interceptor intercept;        /* optional */
    /* Also serves its two-way streams to an rpc_dialogue, on a second Unix socket with no HTTP/2.
     * That spares each message two changes of thread. Such a call has no metadata or deadline, and
     * learns that its client has gone only when it receives or sends. */
    bool has_shortcut;
};

/* Binds a "unix://" target, making its folder with mode 0700 if missing. Fails if another server
 * has it. `context` is what rpc_call_context() returns. */
int rpc_server_new(const char *target, void *context, struct rpc_server **out, struct error *err);

/* Listens on HOST:PORT or :PORT as well, which needs rpc_own_identity(). A caller there must show a
 * certificate whose role access.c allows the call. Call before rpc_server_start(). */
int rpc_server_listen(struct rpc_server *server, const char *address, struct error *err);

/* Borrows `service` for good. Call before rpc_server_start(). */
int rpc_server_add(struct rpc_server *server, const struct rpc_service *service, struct error *err);

int rpc_server_start(struct rpc_server *server, struct error *err);

/* A server starts not ready: health says NOT_SERVING, and other services answer UNAVAILABLE. */
void rpc_server_set_ready(struct rpc_server *server, bool ready);

/* Refuses new calls, gives running ones until the deadline, cancels the rest, and waits for their
 * handlers. Accepts NULL. */
void rpc_server_free(struct rpc_server *server, int64_t deadline_ms);

void *rpc_call_context(const struct rpc_call *call);

/* Wiped and freed when the call ends. */
struct arena *rpc_call_arena(struct rpc_call *call);

const ProtobufCServiceDescriptor *rpc_call_service(const struct rpc_call *call);
const ProtobufCMethodDescriptor *rpc_call_descriptor(const struct rpc_call *call);
const struct rpc_method *rpc_call_method(const struct rpc_call *call);

/* Who is calling over TCP; or NULL on a Unix socket, whose permissions are its guard. */
const struct rpc_identity *rpc_call_peer(const struct rpc_call *call);

/* Checks the caller again, for a stream that must not outlive its certificate. */
int rpc_call_readmit(struct rpc_call *call, struct error *err);

/* The request's metadata under a lower-case key, or NULL. */
const char *rpc_call_metadata(const struct rpc_call *call, const char *key);

/* Adds metadata to the call's status, on success or failure. Copies both. */
void rpc_call_add_trailer(struct rpc_call *call, const char *key, const char *value);

/* What an interceptor hands to the handler, such as who is calling. */
void rpc_call_set_data(struct rpc_call *call, void *data);
void *rpc_call_data(const struct rpc_call *call);

/* Runs the handler, from an interceptor. */
int rpc_call_proceed(struct rpc_call *call, struct error *err);

/* When it arrived, as clock_now_us() gives it. */
int64_t rpc_call_began_us(const struct rpc_call *call);

/* The caller's deadline (see clock.h), or CLOCK_NEVER. */
int64_t rpc_call_deadline(const struct rpc_call *call);

/* True once the caller has gone, its deadline has passed, or a stopping server has cut it off. */
bool rpc_call_cancelled(const struct rpc_call *call);

/* A descriptor that becomes readable at that moment, for poll(). The call owns it. */
int rpc_call_cancel_fd(struct rpc_call *call, struct error *err);

/* Waits for the next request. Returns 1 and sets `*out_message`, a pointer to the method's input
 * type that is valid until the next receive; or 0 at the end of the stream; or -1. A caller that
 * cancels is an error, never an end. One thread may receive while another sends. */
int rpc_call_receive(struct rpc_call *call, void *out_message, struct error *err);

/* Waits while the reader is behind, so a slow reader slows the handler and fills no memory. */
int rpc_call_send(struct rpc_call *call, const ProtobufCMessage *message, struct error *err);
