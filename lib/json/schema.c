#include "lib/json/schema.h"

#include <string.h>

#include "lib/json/field.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"

/* jansson's setters and json_pack() fail on a NULL value, and release what they were handed even
 * then, so one check at the end of each function covers every allocation in it. */

static json_t *integer_schema(const ProtobufCFieldDescriptor *field)
{
    int64_t least = 0;
    int64_t most = 0;
    field_integer_range(field, &least, &most);
    json_auto_t *schema =
        json_pack("{ss ss}", "type", "integer", "format", most > INT32_MAX ? "int64" : "int32");
    if (least == 0 && json_object_set_new(schema, "minimum", json_integer(0)) < 0)
        return NULL;
    if (field_unit(field) == FIELD_UNIT_NONE)
        return TAKE(schema);
    return json_pack("{s[O{ss s[s]}]}", "oneOf", schema, "type", "string", "examples",
                     field_unit(field) == FIELD_UNIT_BYTES ? "512M" : "30s");
}

static json_t *enum_schema(const ProtobufCEnumDescriptor *type)
{
    json_auto_t *names = json_array();
    for (unsigned i = 0; i < type->n_values; i++) {
        char name[PROTOJSON_NAME_SIZE];
        protojson_enum_name(type, type->values[i].value, name);
        if (json_array_append_new(names, json_string(name)) < 0)
            return NULL;
    }
    return json_pack("{ss sO}", "type", "string", "enum", names);
}

static json_t *bytes_schema(void)
{
    json_t *encoded = json_pack("{ss s{s{ss ss}} s[s] sb}", "type", "object", "properties",
                                "base64", "type", "string", "contentEncoding", "base64", "required",
                                "base64", "additionalProperties", false);
    return json_pack("{s[{ss}o]}", "oneOf", "type", "string", encoded);
}

static json_t *value_schema(const struct protojson_schemas *schemas,
                            const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return json_pack("{ss}", "type", "number");
    case PROTOBUF_C_TYPE_BOOL:
        return json_pack("{ss}", "type", "boolean");
    case PROTOBUF_C_TYPE_STRING:
        return json_pack("{ss}", "type", "string");
    case PROTOBUF_C_TYPE_BYTES:
        return bytes_schema();
    case PROTOBUF_C_TYPE_ENUM:
        return enum_schema(field->descriptor);
    case PROTOBUF_C_TYPE_MESSAGE:
        return protojson_message_schema(schemas, field->descriptor);
    default:
        return integer_schema(field);
    }
}

static int describe(const struct protojson_schemas *schemas, const ProtobufCMessageDescriptor *type,
                    const ProtobufCFieldDescriptor *field, json_t *schema)
{
    const char *text = schemas->describe ? schemas->describe(schemas->context, type, field) : NULL;
    return text && *text ? json_object_set_new(schema, "description", json_string(text)) : 0;
}

json_t *protojson_field_schema(const struct protojson_schemas *schemas,
                               const ProtobufCMessageDescriptor *type,
                               const ProtobufCFieldDescriptor *field)
{
    const ProtobufCMessageDescriptor *entry = field_map_entry(field);
    json_auto_t *schema = value_schema(schemas, entry ? &entry->fields[1] : field);
    if (entry)
        schema = json_pack("{ss so}", "type", "object", "additionalProperties", schema);
    else if (field->label == PROTOBUF_C_LABEL_REPEATED)
        schema = json_pack("{ss so}", "type", "array", "items", schema);
    return describe(schemas, type, field, schema) < 0 ? NULL : TAKE(schema);
}

static int define(const struct protojson_schemas *schemas, const ProtobufCMessageDescriptor *type,
                  const char *name)
{
    json_auto_t *properties = json_object();
    json_auto_t *schema = json_pack("{ss sO}", "type", "object", "properties", properties);
    /* Listed before its fields are, so that a type that holds itself is defined once. */
    if (json_object_set(schemas->definitions, name, schema) < 0)
        return -1;
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        if (json_object_set_new(properties, field->name,
                                protojson_field_schema(schemas, type, field)) < 0)
            return -1;
    }
    return describe(schemas, type, NULL, schema);
}

json_t *protojson_message_schema(const struct protojson_schemas *schemas,
                                 const ProtobufCMessageDescriptor *type)
{
    const char *name = type->name + strlen(type->package_name) + (*type->package_name != '\0');
    if (!json_object_get(schemas->definitions, name) && define(schemas, type, name) < 0)
        return NULL;
    return json_pack("{ss+}", "$ref", "#/components/schemas/", name);
}
