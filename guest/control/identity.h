#pragma once

#include <stdbool.h>

#include "berth/v1/guest.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Who this guest is, and what its commands get by default. Safe from any thread. */
struct identity;

int identity_new(struct identity **out, struct error *err);

/* Takes on what differs from before, so a guest that wakes as itself writes nothing to its disk.
 * Trouble with the disk is no failure. Returns 1 if there are new certificates, or else 0. */
int identity_assume(struct identity *identity, const Berth__V1__Identity *wanted,
                    struct error *err);

/* Goes through the same steps, so that they are quick when it matters. It takes other names for a
 * moment. */
void identity_rehearse(struct identity *identity);

struct defaults {
    const Berth__V1__CommandDefaults *command;
    const char *trust_bundle; /* its path, or NULL if Berth has added nothing to it */
};

/* Copies the present defaults into `arena`. */
int identity_defaults(struct identity *identity, struct arena *arena, struct defaults *out,
                      struct error *err);
