#include "lib/rpc/validate.h"

#include <stdbool.h>
#include <stdint.h>

#include "lib/text/text.h"

/* Bytes not yet read. */
struct span {
    const uint8_t *data;
    size_t size;
};

static bool read_varint(struct span *from, uint64_t *out)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && from->size > 0; shift += 7) {
        uint8_t byte = *from->data++;
        from->size--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *out = value;
            return true;
        }
    }
    return false;
}

/* Takes one field's value off `from`, without the length that comes before some. */
static bool read_value(struct span *from, uint64_t wire_type, struct span *out)
{
    uint64_t size;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: {
        struct span rest = *from;
        if (!read_varint(&rest, &size))
            return false;
        size = from->size - rest.size;
        break;
    }
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        size = 4;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        size = 8;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_varint(from, &size))
            return false;
        break;
    default:
        return false;
    }
    if (size > from->size)
        return false;
    *out = (struct span){from->data, size};
    *from = (struct span){from->data + size, from->size - size};
    return true;
}

static int malformed(const ProtobufCMessageDescriptor *type, struct error *err)
{
    return error_set(err, ERROR_INVALID, "not a well-formed %s", type->name);
}

/* `values` is one varint, or a packed run of them. */
static int check_enums(const ProtobufCFieldDescriptor *field, struct span values, struct error *err)
{
    while (values.size > 0) {
        uint64_t value;
        if (!read_varint(&values, &value))
            return error_set(err, ERROR_INVALID, "%s is cut short", field->name);
        if ((int64_t)value != (int32_t)value ||
            !protobuf_c_enum_descriptor_get_value(field->descriptor, (int32_t)value))
            return error_set(err, ERROR_INVALID, "%s has no value numbered %lld", field->name,
                             (long long)value);
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by VALIDATE_DEPTH_MAX
static int check_message(const ProtobufCMessageDescriptor *type, struct span rest, int depth,
                         size_t *fields_seen, struct error *err)
{
    if (depth > VALIDATE_DEPTH_MAX)
        return error_set(err, ERROR_INVALID, "nested more than %d deep", VALIDATE_DEPTH_MAX);

    while (rest.size > 0) {
        uint64_t tag;
        struct span value;
        if (!read_varint(&rest, &tag) || tag > UINT32_MAX || !read_value(&rest, tag & 7, &value))
            return malformed(type, err);
        if (++*fields_seen > VALIDATE_FIELDS_MAX)
            return error_set(err, ERROR_INVALID, "more than %d fields", VALIDATE_FIELDS_MAX);

        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
        if (!field)
            continue;
        if (field->type == PROTOBUF_C_TYPE_STRING && !text_is_plain(value.data, value.size))
            return error_set(err, ERROR_INVALID, "%s must be UTF-8 text without NUL", field->name);
        if (field->type == PROTOBUF_C_TYPE_ENUM && check_enums(field, value, err) < 0)
            return -1;
        if (field->type == PROTOBUF_C_TYPE_MESSAGE &&
            check_message(field->descriptor, value, depth + 1, fields_seen, err) < 0)
            return error_wrap(err, "%s", field->name);
    }
    return 0;
}

int validate_wire(const ProtobufCMessageDescriptor *type, const void *data, size_t size,
                  struct error *err)
{
    size_t fields_seen = 0;
    return check_message(type, (struct span){data, size}, 1, &fields_seen, err);
}

int validate_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                    size_t size, void *out_message, struct error *err)
{
    if (validate_wire(type, data, size, err) < 0)
        return -1;
    void *message = arena_unpack(arena, type, data, size);
    if (!message)
        return arena->failed ? error_no_memory(err) : malformed(type, err);
    *(void **)out_message = message;
    return 0;
}
