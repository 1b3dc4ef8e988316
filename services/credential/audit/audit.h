#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/db/db.h"

struct keyring;

/* Writes the audit logs. Safe from any thread, and beside other replicas. It gives each record its
 * sequence, time and hash. */
struct audit;

/* Borrows both. */
int audit_new(struct db *db, struct keyring *keyring, struct audit **out, struct error *err);

/* Accepts NULL. No append may be in progress. */
void audit_free(struct audit *audit);

#define AUDIT_UNCONDITIONAL INT64_MAX

/* Returns 0 once the records are durable. Callers that arrive during a commit share the next one.
 * Returns 1, and writes nothing, if secrets have changed more than `secret_changes` times in all:
 * see stored.h. */
int audit_append(struct audit *audit, const char *log_id, const Berth__V1__AuditRecord *records,
                 size_t count, int64_t secret_changes, struct error *err);

/* Adds the record to a transaction and commits it, so that no change goes unrecorded. */
int audit_commit_with(struct audit *audit, struct db **transaction, const char *log_id,
                      const Berth__V1__AuditRecord *record, struct error *err);

/* The start of a change's record. Borrows both; `caller` may be NULL. */
Berth__V1__AuditRecord audit_change(const Berth__V1__Caller *caller, const char *action);
