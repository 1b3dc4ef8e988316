#pragma once

#include <jansson.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "lib/text/buffer.h"

/* One conversation with QEMU's monitor, all of which must end by one deadline. A guest may have
 * taken over its QEMU, so what comes back is bounded and never trusted. */
struct qmp {
    int fd;
    int64_t deadline_ms;
    struct buffer input;
    const char *expected_event; /* NULL once it has come */
};

#define QMP_CLOSED                                                                                 \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

/* Close it even after a failure. A QEMU that has gone is ERROR_UNAVAILABLE, here and below. */
int qmp_open(struct qmp *qmp, const char *socket_path, int64_t deadline_ms, struct error *err);

/* Suits AUTO, for one that starts as QMP_CLOSED. */
void qmp_close(struct qmp *qmp);

/* Runs a command, and returns its result for the caller to release, or NULL. Takes over
 * `arguments`, which may be NULL. Unless `fd` is -1, it is sent along. */
json_t *qmp_ask(struct qmp *qmp, const char *command, json_t *arguments, int fd, struct error *err);

/* The same, for a command with no descriptor whose result is not wanted. */
int qmp_run(struct qmp *qmp, const char *command, json_t *arguments, struct error *err);

/* Names an event to look out for from now on, even while waiting for a command's result. */
void qmp_expect(struct qmp *qmp, const char *event);

/* Returns once that event has come, which it may already have. */
int qmp_await(struct qmp *qmp, struct error *err);
