#include <ctype.h>
#include <string.h>

#include "lib/json/protojson.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static size_t mark_length(const char *text, size_t size)
{
    size_t length = strlen(BYTE_ORDER_MARK);
    return size >= length && memcmp(text, BYTE_ORDER_MARK, length) == 0 ? length : 0;
}

/* jansson's own limit is fixed at 2,048 levels, and it recurses for each. */
static bool too_deep(const char *text, size_t size)
{
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && depth <= PROTOJSON_DEPTH_MAX; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else if (text[i] == '[' || text[i] == '{')
            depth++;
        else if (text[i] == ']' || text[i] == '}')
            depth--;
    }
    return depth > PROTOJSON_DEPTH_MAX;
}

json_t *protojson_parse(const char *text, size_t size, struct error *err)
{
    if (size > PROTOJSON_SIZE_MAX) {
        error_set(err, ERROR_INVALID, "the JSON is larger than the limit of 1 MiB");
        return NULL;
    }
    if (too_deep(text, size)) {
        error_set(err, ERROR_INVALID, "the JSON is nested more than %d levels deep",
                  PROTOJSON_DEPTH_MAX);
        return NULL;
    }

    size_t start = mark_length(text, size);
    json_error_t fault;
    json_t *value = json_loadb(size ? text + start : "", size - start,
                               JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!value)
        error_set(err, ERROR_INVALID, "malformed JSON at line %d, column %d: %s", fault.line,
                  fault.column, fault.text);
    return value;
}

int protojson_read(const char *text, size_t size, ProtobufCMessage *message, struct arena *arena,
                   struct error *err)
{
    size_t blank = mark_length(text, size);
    while (blank < size && isspace((unsigned char)text[blank]))
        blank++;
    if (blank == size && size <= PROTOJSON_SIZE_MAX)
        return 0;

    json_auto_t *value = protojson_parse(text, size, err);
    return value ? protojson_decode(value, PROTOJSON_REFUSE_UNKNOWN, message, arena, err) : -1;
}
