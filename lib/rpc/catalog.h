#pragma once

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "standard/descriptor.pb-c.h"

/* Every proto that this build knows, with its comments, as protoc describes them. */
struct catalog;

/* Takes a few milliseconds. The catalog lives in `arena`. */
int catalog_load(struct arena *arena, const struct catalog **out, struct error *err);

/* By a name such as "berth/v1/vm.proto", or NULL. */
const Google__Protobuf__FileDescriptorProto *catalog_file(const struct catalog *catalog,
                                                          const char *name);

struct catalog_symbol {
    const char *name;
    const Google__Protobuf__FileDescriptorProto *file;
    const char *comment; /* the one before it, as it stands in the source; may be empty */
};

/* A service, method, message, field, enum or enum value, by a full name such as
 * "berth.v1.Sandbox.id" or "berth.v1.Sandbox.STATE_PAUSED"; or NULL. */
const struct catalog_symbol *catalog_symbol(const struct catalog *catalog, const char *name);
