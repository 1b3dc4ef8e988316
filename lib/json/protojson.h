#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct buffer;

/* The mapping between protobuf messages and JSON. Safe from any thread.
 *
 *   field      its name in the .proto file. Defaults are written out, but an unset sub-message or
 *              member of a oneof is left out. On input, null means unset.
 *   integer    a number, even at 64 bits. On input, a field named *_bytes or *_bytes_per_second
 *              also takes "512M", and one named *_ms or *_seconds takes "30s".
 *   enum       its name in lower case, without the prefix: STATE_RUNNING is "running".
 *   bytes      a string if they are UTF-8 without NUL, and otherwise {"base64": "..."}.
 *   map        an object. Keys are strings.
 *
 * Every fault in the input is ERROR_INVALID, and its message names the field's path. */

#define PROTOJSON_SIZE_MAX (1024 * 1024UL)
#define PROTOJSON_DEPTH_MAX 64

/* Parses untrusted text within the limits above. Skips a byte order mark, and refuses duplicate
 * keys. Returns a new reference, or NULL. */
json_t *protojson_parse(const char *text, size_t size, struct error *err);

enum protojson_unknown {
    PROTOJSON_REFUSE_UNKNOWN,
    /* For replies, which may come from a later release with more fields and enum values. */
    PROTOJSON_SKIP_UNKNOWN,
};

/* Sets the fields of an initialised `message` that `object` names, with memory from `arena`. A
 * failure may leave some of them set. */
int protojson_decode(json_t *object, enum protojson_unknown unknown, ProtobufCMessage *message,
                     struct arena *arena, struct error *err);

/* Parses a request's body and decodes it, refusing unknown fields. A blank body sets nothing. */
int protojson_read(const char *text, size_t size, ProtobufCMessage *message, struct arena *arena,
                   struct error *err);

/* Sets one field from the text of a path, query or command line. A repeated field gains an item, a
 * map takes "key=value", and a bool takes "true", "false", "1", "0", or "" for true. */
int protojson_set_field(ProtobufCMessage *message, const char *name, const char *text, size_t size,
                        struct arena *arena, struct error *err);

/* These return a new reference, or NULL when out of memory. A string's bytes that are not UTF-8
 * become '?', and an enum's unknown value stays a number. */
json_t *protojson_encode(const ProtobufCMessage *message);
json_t *protojson_encode_bytes(const void *data, size_t size);

/* One field's value, which is JSON's null if the field is unset. */
json_t *protojson_encode_field(const ProtobufCMessage *message,
                               const ProtobufCFieldDescriptor *field);

/* Append JSON on one line, with no newline after it. A NULL `value` counts as out of memory. */
int protojson_write(const ProtobufCMessage *message, struct buffer *out, struct error *err);
int protojson_write_value(const json_t *value, struct buffer *out, struct error *err);

#define PROTOJSON_NAME_SIZE 64

/* Writes the name that JSON gives an enum's value, or else its number. Returns `out`. */
const char *protojson_enum_name(const ProtobufCEnumDescriptor *type, int value,
                                char out[PROTOJSON_NAME_SIZE]);
