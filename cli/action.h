#pragma once

#include <protobuf-c/protobuf-c.h>

#include "cli/invocation.h"
#include "cli/output.h"

/* The bodies that most verbs share: one call of the API, and its result printed. Each first fills
 * `request` from the verb's first group of flags. Routes are written as in cli/client/api.h. With
 * --json, each prints what the API answered. */

/* A first group for a verb whose flags fill no request. */
extern const struct flag action_no_flags[];

/* Prints every page of a list, as a table or a JSON array. */
int action_list(struct invocation *call, const char *route, ProtobufCMessage *request,
                const struct column *columns, struct error *err);

/* Prints the reply's fields. */
int action_show(struct invocation *call, const char *route, ProtobufCMessage *request,
                struct error *err);

/* Prints the reply's `field` alone, or nothing if that is NULL. Long work reports its progress. */
int action_change(struct invocation *call, const char *route, ProtobufCMessage *request,
                  const char *field, struct error *err);

/* Makes the change once for each argument, which goes in `*target`, a field of `request`. Reports a
 * failure and goes on, and returns the exit status. Prints nothing else. */
int action_change_each(struct invocation *call, const char *route, ProtobufCMessage *request,
                       char **target, struct error *err);
