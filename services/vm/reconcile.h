#pragma once

#include "services/vm/registry.h"

/* Keeping the registry true to the keeper's children. */

/* Fills an empty registry from the records. Stops each VMM, and removes each folder, that has no
 * record. */
int reconcile_adopt(struct registry *registry, struct error *err);

/* A thread that reports deaths as they happen. */
struct reconciler;

int reconciler_start(struct registry *registry, struct reconciler **out, struct error *err);

/* Accepts NULL. */
void reconciler_stop(struct reconciler *reconciler);
