#include <ctype.h>
#include <math.h>
#include <string.h>

#include "lib/json/field.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

/* Skips the type's name in a value's name: "EXIT_REASON_" for the type ExitReason. */
static const char *without_prefix(const char *type_name, const char *name)
{
    const char *at = name;
    for (; *type_name; type_name++, at++) {
        at += *at == '_';
        if (*at != toupper((unsigned char)*type_name))
            return name;
    }
    return *at == '_' ? at + 1 : name;
}

const char *protojson_enum_name(const ProtobufCEnumDescriptor *type, int value,
                                char out[PROTOJSON_NAME_SIZE])
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, value);
    if (known)
        text_format(out, PROTOJSON_NAME_SIZE, "%s", without_prefix(type->short_name, known->name));
    else
        text_format(out, PROTOJSON_NAME_SIZE, "%d", value);
    for (char *at = out; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return out;
}

json_t *protojson_encode_bytes(const void *data, size_t size)
{
    if (text_is_plain(data, size))
        return json_stringn_nocheck(size ? data : "", size);
    AUTO(buffer_free) struct buffer text = {0};
    base64_encode(data, size, &text);
    return text.failed ? NULL : json_pack("{so}", "base64", json_string_nocheck(text.data));
}

static json_t *encode_string(const char *text)
{
    AUTO(drop_memory) char *copy = strdup(text ? text : "");
    if (!copy)
        return NULL;
    text_make_utf8(copy);
    return json_string_nocheck(copy);
}

static json_t *encode_enum(const ProtobufCEnumDescriptor *type, int value)
{
    char name[PROTOJSON_NAME_SIZE];
    if (!protobuf_c_enum_descriptor_get_value(type, value))
        return json_integer(value);
    return json_string(protojson_enum_name(type, value, name));
}

static json_t *encode_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *encode_value(const ProtobufCFieldDescriptor *field, const void *slot)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
        return json_integer(*(const int32_t *)slot);
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
        return json_integer(*(const uint32_t *)slot);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return json_integer(*(const int64_t *)slot);
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64: {
        uint64_t value = *(const uint64_t *)slot;
        return json_integer(value > INT64_MAX ? INT64_MAX : (int64_t)value);
    }
    case PROTOBUF_C_TYPE_FLOAT:
        return encode_real(*(const float *)slot);
    case PROTOBUF_C_TYPE_DOUBLE:
        return encode_real(*(const double *)slot);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)slot);
    case PROTOBUF_C_TYPE_ENUM:
        return encode_enum(field->descriptor, *(const int *)slot);
    case PROTOBUF_C_TYPE_STRING:
        return encode_string(*(char *const *)slot);
    case PROTOBUF_C_TYPE_BYTES: {
        const ProtobufCBinaryData *bytes = slot;
        return protojson_encode_bytes(bytes->data, bytes->len);
    }
    case PROTOBUF_C_TYPE_MESSAGE: {
        const ProtobufCMessage *message = *(ProtobufCMessage *const *)slot;
        return message ? protojson_encode(message) : json_null();
    }
    }
    return NULL;
}

static json_t *encode_map(ProtobufCMessage *const *entries, size_t count)
{
    json_auto_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        const ProtobufCFieldDescriptor *parts = entries[i]->descriptor->fields;
        json_auto_t *key = protojson_encode_field(entries[i], &parts[0]);
        if (json_object_set_new(object, json_string_value(key),
                                protojson_encode_field(entries[i], &parts[1])) < 0)
            return NULL;
    }
    return TAKE(object);
}

static json_t *encode_array(const ProtobufCFieldDescriptor *field, const char *items, size_t count)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *item = encode_value(field, items + i * field_value_size(field));
        if (json_array_append_new(array, item) < 0)
            return NULL;
    }
    return TAKE(array);
}

json_t *protojson_encode_field(const ProtobufCMessage *message,
                               const ProtobufCFieldDescriptor *field)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        const void *items = *FIELD_AT(void *, message, field->offset);
        size_t count = *FIELD_AT(size_t, message, field->quantifier_offset);
        return field_map_entry(field) ? encode_map(items, count)
                                      : encode_array(field, items, count);
    }
    if (field_in_oneof(field) &&
        *FIELD_AT(uint32_t, message, field->quantifier_offset) != field->id)
        return json_null();
    return encode_value(field, FIELD_AT(void, message, field->offset));
}

json_t *protojson_encode(const ProtobufCMessage *message)
{
    json_auto_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        json_t *value = protojson_encode_field(message, field);
        if (!json_is_null(value) && json_object_set_new_nocheck(object, field->name, value) < 0)
            return NULL;
    }
    return TAKE(object);
}

static int append_text(const char *text, size_t size, void *out)
{
    buffer_append(out, text, size);
    return 0;
}

int protojson_write_value(const json_t *value, struct buffer *out, struct error *err)
{
    if (json_dump_callback(value, append_text, out, JSON_COMPACT | JSON_ENCODE_ANY) < 0)
        return error_no_memory(err);
    return buffer_check(out, err);
}

int protojson_write(const ProtobufCMessage *message, struct buffer *out, struct error *err)
{
    json_auto_t *object = protojson_encode(message);
    return protojson_write_value(object, out, err);
}
