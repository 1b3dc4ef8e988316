#pragma once

#include <stdint.h>

#include "lib/error/error.h"

/* The commands that are running, and those that have ended and are still remembered. Safe from any
 * thread. It lasts as long as the guest. */
struct process_table;

/* SIGCHLD and SIGPIPE must be blocked in every thread. */
int process_table_new(struct process_table **out, struct error *err);

/* Moves commands' input and output, enforces their timeouts, and reaps every child of the agent,
 * orphans included. Returns only if it fails. */
int process_table_supervise(struct process_table *table, struct error *err);

/* Sets the generation that event ids carry from now on. */
void process_table_set_generation(struct process_table *table, uint64_t generation);
