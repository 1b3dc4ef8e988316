#include "lib/json/field.h"

#include <string.h>

#include "lib/text/text.h"

size_t field_value_size(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && text_equal(text + length - strlen(suffix), suffix);
}

/* protobuf-c drops the option that marks a map, so it is known by the entry that protoc makes. */
const ProtobufCMessageDescriptor *field_map_entry(const ProtobufCFieldDescriptor *field)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED || field->type != PROTOBUF_C_TYPE_MESSAGE)
        return NULL;
    const ProtobufCMessageDescriptor *entry = field->descriptor;
    bool is_map = ends_with(entry->short_name, "Entry") && entry->n_fields == 2 &&
                  text_equal(entry->fields[0].name, "key") &&
                  entry->fields[0].type == PROTOBUF_C_TYPE_STRING &&
                  text_equal(entry->fields[1].name, "value");
    return is_map ? entry : NULL;
}

bool field_in_oneof(const ProtobufCFieldDescriptor *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

bool field_integer_range(const ProtobufCFieldDescriptor *field, int64_t *least, int64_t *most)
{
    bool wide = field_value_size(field) == sizeof(int64_t);
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        *least = wide ? INT64_MIN : INT32_MIN;
        *most = wide ? INT64_MAX : INT32_MAX;
        return true;
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        *least = 0;
        *most = wide ? INT64_MAX : UINT32_MAX;
        return true;
    default:
        return false;
    }
}

enum field_unit field_unit(const ProtobufCFieldDescriptor *field)
{
    if (ends_with(field->name, "_bytes") || ends_with(field->name, "_bytes_per_second"))
        return FIELD_UNIT_BYTES;
    if (ends_with(field->name, "_ms"))
        return FIELD_UNIT_MS;
    return ends_with(field->name, "_seconds") ? FIELD_UNIT_SECONDS : FIELD_UNIT_NONE;
}
