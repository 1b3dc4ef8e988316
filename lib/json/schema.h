#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

/* JSON Schema (2020-12, as OpenAPI 3.1 uses it) for the mapping in protojson.h. */
struct protojson_schemas {
    /* An object that collects each message's schema under its name without the package. It belongs
     * at "#/components/schemas". */
    json_t *definitions;
    /* Optional. The description of a message (`field` is NULL) or of one of its fields, or NULL. */
    const char *(*describe)(void *context, const ProtobufCMessageDescriptor *type,
                            const ProtobufCFieldDescriptor *field);
    void *context;
};

/* These define every message that they reach, and return a new reference, or NULL when out of
 * memory. */

/* A "$ref" to the message's definition. */
json_t *protojson_message_schema(const struct protojson_schemas *schemas,
                                 const ProtobufCMessageDescriptor *type);

/* The schema of one of the message's fields, with its description. */
json_t *protojson_field_schema(const struct protojson_schemas *schemas,
                               const ProtobufCMessageDescriptor *type,
                               const ProtobufCFieldDescriptor *field);
