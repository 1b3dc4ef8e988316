#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct buffer;
struct unit;

/* The settings by which a single host's programs find each other. */

#define ENVIRONMENT_KEY_SIZE 64

/* Writes a name such as BERTH_VM_GRPC from "vm" and "GRPC". */
void environment_key(const char *service, const char *suffix, char out[ENVIRONMENT_KEY_SIZE]);

/* Forgets the sockets that `berth env` exported. They may be another home's, and this one's
 * services must not take them over. */
void environment_drop_exported_targets(void);

/* Whether the home runs a server of its own, for want of an outside one. */
bool environment_embed_postgres(void);
bool environment_embed_redis(void);

/* Appends the URL by which a unit that has a database logs in. */
void environment_database_url(const struct unit *unit, struct buffer *out);

/* Turns this process's environment into the one that `unit` runs with. */
int environment_export(const struct unit *unit, struct error *err);

/* The part of that which adds to the PATH: Debian keeps mkfs.btrfs and its like off a user's. */
int environment_export_path(struct error *err);
