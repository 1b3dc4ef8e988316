#include "services/api/e2b/envd/message.h"

#include <ctype.h>
#include <string.h>

#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define NAME_SIZE 64
/* A parsed value takes many times its text, so a large message must be mostly strings. */
#define SEPARATORS_MAX 200000

static bool is_too_intricate(const char *text, size_t size)
{
    size_t separators = 0;
    for (size_t i = 0; size > SEPARATORS_MAX && i < size; i++)
        separators += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return separators > SEPARATORS_MAX;
}

int message_parse(struct message *message, const char *text, size_t size, struct error *err)
{
    if (is_too_intricate(text, size))
        return error_set(err, ERROR_INVALID, "the message has over %d values", SEPARATORS_MAX);
    json_error_t fault;
    message->root = json_loadb(size ? text : "", size, JSON_REJECT_DUPLICATES, &fault);
    if (!message->root) {
        text_make_utf8(fault.text);
        return error_set(err, ERROR_INVALID, "the message is not JSON: %s", fault.text);
    }
    if (!json_is_object(message->root))
        return error_set(err, ERROR_INVALID, "the message is not a JSON object");
    return 0;
}

void message_free(struct message *message)
{
    json_decref(TAKE(message->root));
}

int message_check(const struct message *message, struct error *err)
{
    if (!message->failed)
        return 0;
    *err = message->failure;
    return -1;
}

static void blame(struct message *message, const char *path, size_t length, const char *wanted)
{
    if (!message->failed)
        error_record(&message->failure, ERROR_INVALID, "%.*s must be %s", (int)length, path,
                     wanted);
    message->failed = true;
}

static json_t *find_member(json_t *object, const char *name, size_t length)
{
    char snake[2 * NAME_SIZE];
    size_t size = 0;
    for (size_t i = 0; i < length && i < NAME_SIZE; i++) {
        if (isupper((unsigned char)name[i]))
            snake[size++] = '_';
        snake[size++] = (char)tolower((unsigned char)name[i]);
    }
    json_t *value = json_object_getn(object, name, length) ?: json_object_getn(object, snake, size);
    return json_is_null(value) ? NULL : value;
}

json_t *message_find(struct message *message, const char *path)
{
    json_t *value = message->root;
    for (const char *name = path;; name++) {
        size_t length = strcspn(name, ".");
        value = find_member(value, name, length);
        name += length;
        if (!value || !*name)
            return value;
        if (!json_is_object(value)) {
            blame(message, path, (size_t)(name - path), "an object");
            return NULL;
        }
    }
}

static bool has_only_strings(json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (!json_is_string(json_array_get(values, i)))
            return false;
    }
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        if (!json_is_string(json_object_iter_value(at)))
            return false;
    }
    return true;
}

json_t *message_texts(struct message *message, const char *path, json_type type)
{
    json_t *values = message_find(message, path);
    if (!values || (json_typeof(values) == type && has_only_strings(values)))
        return values;
    blame(message, path, strlen(path),
          type == JSON_ARRAY ? "a list of strings" : "a map of strings");
    return NULL;
}

char *message_text(struct message *message, const char *path)
{
    const json_t *value = message_find(message, path);
    if (value && !json_is_string(value))
        blame(message, path, strlen(path), "a string");
    return (char *)(json_string_value(value) ?: "");
}

uint32_t message_count(struct message *message, const char *path)
{
    const json_t *value = message_find(message, path);
    uint64_t count = (uint64_t)json_integer_value(value);
    struct error ignored;
    bool is_count = json_is_string(value)
                        ? quantity_parse_count(json_string_value(value), &count, &ignored) == 0
                        : !value || json_is_integer(value);
    if (is_count && count <= UINT32_MAX)
        return (uint32_t)count;
    blame(message, path, strlen(path), "a whole number from 0 to 4294967295");
    return 0;
}

bool message_flag(struct message *message, const char *path)
{
    const json_t *value = message_find(message, path);
    if (value && !json_is_boolean(value))
        blame(message, path, strlen(path), "true or false");
    return json_is_true(value);
}

void message_bytes(struct message *message, const char *path, struct buffer *out)
{
    const char *text = message_text(message, path);
    if (!base64_decode(text, strlen(text), out))
        blame(message, path, strlen(path), "base64");
}

json_t *message_string_of(ProtobufCBinaryData bytes)
{
    AUTO(drop_memory) char *text = calloc(1, bytes.len + 1);
    if (!text)
        return NULL;
    for (size_t i = 0; i < bytes.len; i++)
        text[i] = (char)(bytes.data[i] ?: '?');
    text_make_utf8(text);
    return json_string_nocheck(text);
}

void message_append(json_t *value, struct buffer *out)
{
    struct error ignored;
    if (protojson_write_value(value, out, &ignored) < 0)
        out->failed = true;
    json_decref(value);
}
