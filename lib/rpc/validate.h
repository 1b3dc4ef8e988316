#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Reads messages from a peer that is not trusted. Needs no gRPC: link validate_dep.
 *
 * protobuf-c alone cuts a string at a NUL, checks neither UTF-8 nor enums, recurses without limit,
 * and can make a hundred bytes of memory from two of input. So the wire form is checked first. */

#define VALIDATE_DEPTH_MAX 32
#define VALIDATE_FIELDS_MAX 131072

/* Fails with ERROR_INVALID, naming the field, unless `data` is well formed, each string is UTF-8
 * without NUL, each enum is in range, and the limits above hold. Unknown fields are allowed. */
int validate_wire(const ProtobufCMessageDescriptor *type, const void *data, size_t size,
                  struct error *err);

/* Checks, then unpacks into `arena`. `out_message` is the address of a pointer to the type. */
int validate_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                    size_t size, void *out_message, struct error *err);
