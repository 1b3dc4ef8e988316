#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "lib/json/field.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

/* Up to here a double holds every integer exactly. */
#define EXACT_REAL_MAX 9007199254740992.0

struct decoder {
    struct arena *arena;
    enum protojson_unknown unknown;
    struct error *err;
    char path[256]; /* of the value being read, such as "policy.allow[2]" */
};

static int decode_message(struct decoder *decoder, json_t *object, ProtobufCMessage *message);

/* Puts the decoder's path at a member of the value whose own path is `parent` bytes long. */
static void enter_member(struct decoder *decoder, size_t parent, const char *name)
{
    text_format(decoder->path + parent, sizeof(decoder->path) - parent, "%s%.64s",
                parent ? "." : "", name);
}

static const char *kind_of(const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a fraction", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    return kinds[json_typeof(value)];
}

static int mismatch(struct decoder *decoder, const char *expected, const json_t *value)
{
    const char *subject = *decoder->path ? decoder->path : "the JSON";
    if (json_is_string(value))
        return error_set(decoder->err, ERROR_INVALID, "%s must be %s, not \"%.64s\"", subject,
                         expected, json_string_value(value));
    return error_set(decoder->err, ERROR_INVALID, "%s must be %s, not %s", subject, expected,
                     kind_of(value));
}

/* A JSON string as a C string, or NULL if it is none or holds a NUL. */
static const char *plain_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && text_is_plain(text, json_string_length(value)) ? text : NULL;
}

static bool parse_integer(const char *text, int64_t *out)
{
    if (!isdigit((unsigned char)text[*text == '-']))
        return false;
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return errno == 0 && !*end;
}

/* A bare number is in the field's own unit. */
static bool parse_quantity(enum field_unit unit, const char *text, int64_t *out)
{
    if (parse_integer(text, out))
        return true;
    struct error ignored;
    uint64_t value = 0;
    uint64_t scale = unit == FIELD_UNIT_SECONDS ? 1000 : 1;
    int result = unit == FIELD_UNIT_BYTES ? quantity_parse_bytes(text, &value, &ignored)
                                          : quantity_parse_ms(text, &value, &ignored);
    *out = (int64_t)(value / scale);
    return result == 0 && isalpha((unsigned char)text[strlen(text) - 1]) && value % scale == 0;
}

static bool read_integer(const json_t *value, enum field_unit unit, int64_t *out)
{
    if (json_is_integer(value)) {
        *out = json_integer_value(value);
        return true;
    }
    if (json_is_real(value)) {
        double real = json_real_value(value);
        *out = real >= -EXACT_REAL_MAX && real <= EXACT_REAL_MAX ? (int64_t)real : 0;
        return (double)*out == real;
    }
    const char *text = plain_text(value);
    return text && unit != FIELD_UNIT_NONE && parse_quantity(unit, text, out);
}

static int decode_integer(struct decoder *decoder, const json_t *value,
                          const ProtobufCFieldDescriptor *field, void *slot)
{
    static const char *const expected[] = {
        [FIELD_UNIT_NONE] = "a whole number",
        [FIELD_UNIT_BYTES] = "a number of bytes, or a size such as \"512M\"",
        [FIELD_UNIT_MS] = "a number of milliseconds, or a duration such as \"30s\"",
        [FIELD_UNIT_SECONDS] = "a whole number of seconds, or a duration such as \"6h\"",
    };
    int64_t number;
    int64_t least = 0;
    int64_t most = 0;
    field_integer_range(field, &least, &most);
    if (!read_integer(value, field_unit(field), &number))
        return mismatch(decoder, expected[field_unit(field)], value);
    if (number < least || number > most)
        return error_set(decoder->err, ERROR_INVALID, "%s is out of range: %" PRId64 " is too %s",
                         decoder->path, number, number < least ? "small" : "large");

    if (field_value_size(field) == sizeof(int64_t))
        *(int64_t *)slot = number;
    else
        *(uint32_t *)slot = (uint32_t)number;
    return 0;
}

static int decode_enum(struct decoder *decoder, const json_t *value,
                       const ProtobufCEnumDescriptor *type, int *slot)
{
    const char *text = plain_text(value);
    char choices[512] = "one of";
    for (unsigned i = 0; i < type->n_values; i++) {
        const ProtobufCEnumValue *choice = &type->values[i];
        char name[PROTOJSON_NAME_SIZE];
        protojson_enum_name(type, choice->value, name);
        if (text && (strcasecmp(text, name) == 0 || text_equal(text, choice->name))) {
            *slot = choice->value;
            return 0;
        }
        size_t used = strlen(choices);
        if (!text_equal(name, "unspecified"))
            text_format(choices + used, sizeof(choices) - used, " \"%s\"%s", name,
                        i + 1 < type->n_values ? "," : "");
    }
    *slot = 0;
    return decoder->unknown == PROTOJSON_SKIP_UNKNOWN ? 0 : mismatch(decoder, choices, value);
}

static int decode_string(struct decoder *decoder, const json_t *value, char **slot)
{
    if (!json_is_string(value))
        return mismatch(decoder, "a string", value);
    const char *text = plain_text(value);
    if (!text)
        return error_set(decoder->err, ERROR_INVALID, "%s must be UTF-8 text with no NUL",
                         decoder->path);
    *slot = arena_strdup(decoder->arena, text);
    return *slot ? 0 : error_no_memory(decoder->err);
}

static int copy_bytes(struct decoder *decoder, const void *data, size_t size,
                      ProtobufCBinaryData *slot)
{
    *slot = (ProtobufCBinaryData){.len = size, .data = arena_copy(decoder->arena, data, size)};
    return slot->data ? 0 : error_no_memory(decoder->err);
}

static int decode_bytes(struct decoder *decoder, const json_t *value, ProtobufCBinaryData *slot)
{
    if (json_is_string(value))
        return copy_bytes(decoder, json_string_value(value), json_string_length(value), slot);

    const json_t *text = json_object_get(value, "base64");
    if (!json_is_string(text) || json_object_size(value) != 1)
        return mismatch(decoder, "a string or {\"base64\": \"...\"}", value);
    AUTO(buffer_free) struct buffer bytes = {0};
    if (!base64_decode(json_string_value(text), json_string_length(text), &bytes))
        return error_set(decoder->err, ERROR_INVALID, "%s is not valid base64", decoder->path);
    if (buffer_check(&bytes, decoder->err) < 0)
        return -1;
    return copy_bytes(decoder, bytes.data, bytes.size, slot);
}

static int decode_value(struct decoder *decoder, json_t *value,
                        const ProtobufCFieldDescriptor *field, void *slot)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT:
        *(float *)slot = (float)json_number_value(value);
        return json_is_number(value) ? 0 : mismatch(decoder, "a number", value);
    case PROTOBUF_C_TYPE_DOUBLE:
        *(double *)slot = json_number_value(value);
        return json_is_number(value) ? 0 : mismatch(decoder, "a number", value);
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)slot = json_is_true(value);
        return json_is_boolean(value) ? 0 : mismatch(decoder, "true or false", value);
    case PROTOBUF_C_TYPE_ENUM:
        return decode_enum(decoder, value, field->descriptor, slot);
    case PROTOBUF_C_TYPE_STRING:
        return decode_string(decoder, value, slot);
    case PROTOBUF_C_TYPE_BYTES:
        return decode_bytes(decoder, value, slot);
    case PROTOBUF_C_TYPE_MESSAGE: {
        ProtobufCMessage *message = arena_message(decoder->arena, field->descriptor);
        *(ProtobufCMessage **)slot = message;
        return message ? decode_message(decoder, value, message) : error_no_memory(decoder->err);
    }
    default:
        return decode_integer(decoder, value, field, slot);
    }
}

/* Makes room for more items at the end of a repeated field, and returns the first, or NULL. */
static char *add_items(struct decoder *decoder, ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field, size_t more)
{
    char **items = FIELD_AT(char *, message, field->offset);
    size_t *count = FIELD_AT(size_t, message, field->quantifier_offset);
    size_t used = *count * field_value_size(field);
    char *grown = arena_alloc(decoder->arena, *count + more, field_value_size(field));
    if (!grown)
        return NULL;
    if (used > 0)
        memcpy(grown, *items, used);
    *items = grown;
    *count += more;
    return grown + used;
}

static int decode_array(struct decoder *decoder, const json_t *array,
                        const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
    if (!json_is_array(array))
        return mismatch(decoder, "an array", array);
    char *items = add_items(decoder, message, field, json_array_size(array));
    if (!items)
        return error_no_memory(decoder->err);

    size_t parent = strlen(decoder->path);
    for (size_t i = 0; i < json_array_size(array); i++) {
        text_format(decoder->path + parent, sizeof(decoder->path) - parent, "[%zu]", i);
        if (decode_value(decoder, json_array_get(array, i), field,
                         items + i * field_value_size(field)) < 0)
            return -1;
    }
    return 0;
}

static int decode_map(struct decoder *decoder, json_t *object,
                      const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
    if (!json_is_object(object))
        return mismatch(decoder, "an object", object);
    void **entries = (void **)add_items(decoder, message, field, json_object_size(object));
    if (!entries)
        return error_no_memory(decoder->err);

    const ProtobufCMessageDescriptor *type = field->descriptor;
    size_t parent = strlen(decoder->path);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        void *entry = arena_message(decoder->arena, type);
        char *key = arena_strdup(decoder->arena, json_object_iter_key(at));
        if (!entry || !key)
            return error_no_memory(decoder->err);
        *entries++ = entry;
        *FIELD_AT(char *, entry, type->fields[0].offset) = key;
        enter_member(decoder, parent, key);
        if (decode_value(decoder, json_object_iter_value(at), &type->fields[1],
                         FIELD_AT(void, entry, type->fields[1].offset)) < 0)
            return -1;
    }
    return 0;
}

static int decode_field(struct decoder *decoder, json_t *value,
                        const ProtobufCFieldDescriptor *field, ProtobufCMessage *message)
{
    if (field_map_entry(field))
        return decode_map(decoder, value, field, message);
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return decode_array(decoder, value, field, message);

    if (field_in_oneof(field)) {
        uint32_t *chosen = FIELD_AT(uint32_t, message, field->quantifier_offset);
        const ProtobufCFieldDescriptor *rival =
            protobuf_c_message_descriptor_get_field(message->descriptor, *chosen);
        if (rival && rival != field)
            return error_set(decoder->err, ERROR_INVALID, "%s cannot be given together with %s",
                             decoder->path, rival->name);
        *chosen = field->id;
    }
    return decode_value(decoder, value, field, FIELD_AT(void, message, field->offset));
}

static int unknown_field(struct decoder *decoder, const ProtobufCMessageDescriptor *type)
{
    char known[512] = "none";
    for (size_t i = 0, used = 0; i < type->n_fields; i++, used = strlen(known))
        text_format(known + used, sizeof(known) - used, "%s%s", i ? ", " : "",
                    type->fields[i].name);
    return error_set(decoder->err, ERROR_INVALID, "unknown field \"%s\" (known fields: %s)",
                     decoder->path, known);
}

static int decode_message(struct decoder *decoder, json_t *object, ProtobufCMessage *message)
{
    if (!json_is_object(object))
        return mismatch(decoder, "an object", object);

    size_t parent = strlen(decoder->path);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        enter_member(decoder, parent, name);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
        if (!field && decoder->unknown == PROTOJSON_REFUSE_UNKNOWN)
            return unknown_field(decoder, message->descriptor);
        if (field && !json_is_null(value) && decode_field(decoder, value, field, message) < 0)
            return -1;
    }
    return 0;
}

int protojson_decode(json_t *object, enum protojson_unknown unknown, ProtobufCMessage *message,
                     struct arena *arena, struct error *err)
{
    struct decoder decoder = {.arena = arena, .unknown = unknown, .err = err};
    return decode_message(&decoder, object, message);
}

/* The JSON value that `text` stands for. What fits no other type stays a string, for
 * decode_value() to accept or refuse. */
static json_t *value_from_text(const ProtobufCFieldDescriptor *field, const char *text, size_t size)
{
    json_auto_t *string = json_stringn_nocheck(size ? text : "", size);
    const char *plain = plain_text(string);
    int64_t number;
    int64_t bound;
    if (plain && field_integer_range(field, &bound, &bound) && parse_integer(plain, &number))
        return json_integer(number);
    if (plain && field->type == PROTOBUF_C_TYPE_BOOL) {
        if (!*plain || strcasecmp(plain, "true") == 0 || text_equal(plain, "1"))
            return json_true();
        if (strcasecmp(plain, "false") == 0 || text_equal(plain, "0"))
            return json_false();
    }
    return TAKE(string);
}

int protojson_set_field(ProtobufCMessage *message, const char *name, const char *text, size_t size,
                        struct arena *arena, struct error *err)
{
    struct decoder decoder = {.arena = arena, .unknown = PROTOJSON_REFUSE_UNKNOWN, .err = err};
    enter_member(&decoder, 0, name);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    if (!field)
        return unknown_field(&decoder, message->descriptor);

    json_auto_t *value = NULL;
    const ProtobufCMessageDescriptor *entry = field_map_entry(field);
    if (entry) {
        const char *equals = size ? memchr(text, '=', size) : NULL;
        size_t key_size = equals ? (size_t)(equals - text) : 0;
        if (key_size == 0 || !text_is_plain(text, key_size))
            return error_set(err, ERROR_INVALID, "%s must be written as KEY=VALUE", name);
        json_t *item = value_from_text(&entry->fields[1], equals + 1, size - key_size - 1);
        value = json_pack("{s%o}", text, key_size, item);
    } else {
        value = value_from_text(field, text, size);
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            value = json_pack("[o]", value);
    }
    return value ? decode_field(&decoder, value, field, message) : error_no_memory(err);
}
