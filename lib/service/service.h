#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "lib/service/privileges.h"

struct rpc_service;

/* The life of a service's process: settings, log, signals, gRPC server, readiness and shutdown. */
struct service {
    const char *name;                          /* as in "vm", which names its target too */
    const struct rpc_service *const *services; /* ends with NULL */
    void *context;                             /* for the hooks and rpc_call_context() */
    uint64_t privileges;                       /* optional: the only capabilities that it keeps */

    /* Optional. More services, on the socket of another name, for callers that must reach no
     * others. They become ready with the rest. */
    const char *second_name;
    const struct rpc_service *const *second_services;

    /* Optional. Called before any thread starts, if BERTH_CONFINE is on (see lib/confine). */
    int (*confine)(struct error *err);
    /* Reads settings and builds the context. A failure ends the process. */
    int (*open)(void *context, struct error *err);
    /* Optional. Reaches dependencies and reconciles; until it succeeds the service is not ready.
     * It is tried again after ERROR_UNAVAILABLE, and any other failure ends the process. */
    int (*start)(void *context, struct error *err);
    /* Optional. True while it has yet to reach a dependency without which it still serves some
     * calls. Only /readyz heeds it. Must not block. */
    bool (*is_waiting)(void *context);
    /* Optional. Sets the service's gauges, for each scrape of /metrics while it is ready. */
    int (*measure)(void *context, struct error *err);
    /* Optional. Called once the server has stopped, even after a failed open or start. */
    void (*close)(void *context);
    /* Optional. Answers --clean, in place of all the hooks above, by removing what the service
     * holds on the host. It is refused while the service runs. */
    int (*clean)(void *context, struct error *err);
    /* Optional. Answers --drain, in the same way but while the service runs. */
    int (*drain)(void *context, struct error *err);
};

/* The whole of a service's main(). Also answers --version, and --check, which asks the running
 * service for its health and exits 0 if it is serving. */
int service_main(const struct service *service, int argc, char **argv);

/* Sleeps until the deadline (see clock.h). Returns false, at once, if the service is stopping. */
bool service_sleep_until(int64_t deadline_ms);
