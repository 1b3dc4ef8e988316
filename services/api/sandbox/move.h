#pragma once

#include <stdbool.h>

#include "services/api/journal/operation.h"

/* The second half of a drain's move: waking a sandbox that the first half has stored. Between the
 * two its row is marked, so any api can go on, and it keeps its share of a quota. A suspend, or any
 * change of its state, takes the mark away, and then the move does nothing. */

/* Marks the operation's sandbox, in the transaction that has suspended it, if any node is open. */
int move_begin(struct operation *operation, struct db *transaction, struct error *err);

/* Wakes it if it is still marked; one that finds no room stays suspended. Returns true if it then
 * runs on another node than `from_node_id`. */
bool move_finish(struct api *api, const char *sandbox_id, const char *from_node_id);

/* Takes up the moves that an api left half done. */
int move_recover(struct api *api, struct error *err);

extern const struct operation_kind move_operation;
