#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/text/id.h"

struct api;
struct db;
struct operation;

/* An operation is journalled, then prepares machines and snapshots that name it, and then makes
 * them count in one transaction. So there is one way to undo any of them, at any step: discard
 * what it prepared, and make its sandbox's VM match the database again. */
struct operation_kind {
    const char *name;
    const ProtobufCMessageDescriptor *request_type;
    const ProtobufCMessageDescriptor *result_type; /* NULL for none */

    /* Optional. Adds or holds what it works on, in the transaction that journals the operation.
     * ERROR_CONFLICT makes it wait for its turn. Without it, the operation holds its sandbox. */
    int (*admit)(struct operation *operation, const void *admission, struct db *transaction,
                 struct error *err);
    /* Optional, in place of that transaction, for a kind that can do with one statement. That has
     * LEDGER_ARGS() for journal_operation(). If it sets `answer`, the caller waits no longer. */
    int (*enter)(struct operation *operation, const void *admission, struct error *err);
    /* Does the work, and ends with operation_succeed(). */
    int (*run)(struct operation *operation, struct error *err);
    /* Optional. Follows a run that failed or was cut off, while the sandbox is still held. */
    void (*undo)(struct operation *operation);
};

struct operation {
    struct api *api;
    const struct operation_kind *kind;
    char id[ID_SIZE];
    char project_id[ID_SIZE]; /* empty for Berth's own work */
    char sandbox_id[ID_SIZE]; /* empty if it holds none */
    const char *cause;        /* as events tell it: "on request", "after being idle" */
    const void *request;
    struct arena arena; /* holds the two above, and is wiped with the operation */
    /* The caller's. Only what journal_run() starts may use it after admit(). */
    const void *admission;
    bool caller_waits;
    const ProtobufCMessage *answer;
    /* A run that fails with this set is left to recovery, as long as it has attempts left. */
    bool persists;

    /* For the journal alone. */
    const char *volume; /* as in its order, or empty */
    int attempts_left;
    bool interrupted;
    int64_t began_us;
    _Atomic int64_t stepped_us;
    ProtobufCMessage *result;
    struct operation *next;
};

/* This replica, for own_operation() in SQL, through which whatever is prepared names its operation.
 */
int64_t operation_owner(const struct operation *operation);

/* ERROR_UNAVAILABLE unless it is still running, and this replica's. */
int operation_confirm(const struct operation *operation, struct error *err);

/* Begins a transaction in which the operation is certain to be this replica's and still running. */
int operation_lock(struct operation *operation, struct db **out_transaction, struct error *err);

/* Ends the operation well, by committing that transaction. `result` may be NULL; what it points at
 * must be in the operation's arena. */
int operation_succeed(struct operation *operation, struct db **transaction,
                      ProtobufCMessage *result, struct error *err);

/* Both of those, for an operation with no result and nothing left to commit. */
int operation_conclude(struct operation *operation, struct error *err);

/* Says what it is doing, to whoever polls it. */
void operation_report(struct operation *operation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Ends a phase in the metrics, and is the fault point api.KIND.STEP. */
int operation_step(const struct operation *operation, const char *step, struct error *err);
