#pragma once

#include <stdint.h>

#include "services/api/journal/operation.h"

struct rpc_call;

/* Starts operations, drives each to its end, and takes over those of a replica that died. */
struct journal;

/* `kinds` ends with NULL. `finished` follows every operation, once its outcome is committed. */
int journal_new(const struct operation_kind *const *kinds, void (*finished)(struct operation *),
                struct journal **out, struct error *err);

/* Returns false if operations are still running at the deadline. */
bool journal_await_idle(struct journal *journal, int64_t deadline_ms);

/* How many operations of a kind this replica is driving, or still clearing up after. */
int journal_count(struct journal *journal, const struct operation_kind *kind);

/* Accepts NULL. No operation may be running. */
void journal_free(struct journal *journal);

struct journal_order {
    const struct operation_kind *kind;
    const char *sandbox_id;          /* may be NULL */
    const ProtobufCMessage *request; /* NULL for an empty one */
    const char *cause;               /* NULL for "on request" */
    const void *admission;           /* for the kind's admit() */
    const char *volume;              /* "PROJECT/NAME" if it works on one, or NULL */
    struct rpc_call *call;           /* optional: its end stops journal_run() waiting for a turn */
};

/* Serves a user's call with an operation, honouring its Idempotency-Key and Prefer metadata. Fills
 * `reply` with the result, or leaves it empty for a caller who does not wait. */
int journal_serve(struct rpc_call *call, const struct journal_order *order, ProtobufCMessage *reply,
                  struct error *err);

/* Runs an operation of Berth's own: waits for its turn, and then for its end. */
int journal_run(struct api *api, const struct journal_order *order, struct error *err);

/* Starts it in the background. ERROR_CONFLICT if the sandbox is busy. */
int journal_spawn(struct api *api, const struct journal_order *order, struct error *err);

/* Undoes, or runs again, each operation that nobody is driving. */
int journal_recover(struct api *api, struct error *err);
