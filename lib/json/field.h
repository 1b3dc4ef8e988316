#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

/* What the parts of lib/json need to know about a field beyond its descriptor. */

/* A member of a message's struct, by one of a descriptor's offsets. */
#define FIELD_AT(type, message, offset) ((type *)((char *)(message) + (offset)))

/* The size of one value in a message's struct, or in a repeated field's array. */
size_t field_value_size(const ProtobufCFieldDescriptor *field);

/* For a map, the type of its entries, whose fields are the key and the value. Otherwise NULL. */
const ProtobufCMessageDescriptor *field_map_entry(const ProtobufCFieldDescriptor *field);

bool field_in_oneof(const ProtobufCFieldDescriptor *field);

/* Returns false unless the field is an integer. JSON's integers end at INT64_MAX. */
bool field_integer_range(const ProtobufCFieldDescriptor *field, int64_t *least, int64_t *most);

enum field_unit {
    FIELD_UNIT_NONE,
    FIELD_UNIT_BYTES,
    FIELD_UNIT_MS,
    FIELD_UNIT_SECONDS,
};

/* What an integer counts, by the end of its name. */
enum field_unit field_unit(const ProtobufCFieldDescriptor *field);
