#pragma once

#include <stdatomic.h>

#include "lib/rpc/client.h"

/* The api's background jobs; see controllers.c. */
enum api_worker {
    WORKER_LISTENER,
    WORKER_CONTROLLER,
    WORKER_REAPER,
    WORKER_COLLECTOR,
    WORKER_INSPECTOR,
    WORKER_WATCHER,
    WORKER_FAILOVER,
    WORKER_POOL,
    WORKER_VERSIONS,
    WORKER_JANITOR,
    WORKER_COUNT,
};

/* What every part of the api service shares. It is each call's rpc_call_context(). */
struct api {
    struct db *db;
    struct redis *redis;
    struct rpc_stub template;
    struct rpc_stub credential;

    struct presence *presence;
    struct journal *journal;
    struct waiters *waiters;
    struct activity *activity;
    struct directory *directory;
    struct local_node *local;
    struct placement *placement;
    struct failover *failover;
    struct warm_pool *pool;
    struct http_front *front;
    struct worker *workers[WORKER_COUNT];
};

/* Calls another service, and waits a while for one that is restarting. The call is not tied to a
 * user's, since an operation goes on when its caller leaves. */
int api_call(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
             struct arena *arena, void *out_reply, struct error *err);

/* The same, for a call whose time depends on the size of a snapshot or a boot. */
int api_call_long(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
                  struct arena *arena, void *out_reply, struct error *err);

/* The request of a call that takes nothing. */
const ProtobufCMessage *api_empty(void);
