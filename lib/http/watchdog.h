#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "lib/error/error.h"

/* Private to lib/http. Watches connections whose own threads cannot: it shuts one that is slow to
 * send its request, and reports a client that leaves while a handler is blocked. */
struct watchdog;

/* One connection. Its fields are the watchdog's. */
struct watch {
    LIST_ENTRY(watch) link;
    struct watchdog *watchdog;
    int fd;
    uint64_t serial;
    int64_t deadline_ms;
    void (*on_hangup)(void *);
    void *argument;
};

int watchdog_start(struct watchdog **out, struct error *err);

/* Accepts NULL. Every watch must have ended. */
void watchdog_stop(struct watchdog *watchdog);

/* `fd` must stay open until watch_end(). */
void watch_begin(struct watch *watch, struct watchdog *watchdog, int fd);
void watch_end(struct watch *watch);

/* CLOCK_NEVER lifts the deadline. */
void watch_set_deadline(struct watch *watch, int64_t deadline_ms);

/* NULL ends the reports, waiting for one that is in progress. */
void watch_set_hangup(struct watch *watch, void (*on_hangup)(void *), void *argument);
