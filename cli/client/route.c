#include "cli/client/route.h"

#include <string.h>

#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

bool route_is_change(const char *route)
{
    return !text_after(route, "GET ");
}

bool route_takes_body(const char *route)
{
    return route_is_change(route) && !text_after(route, "DELETE ");
}

json_t *route_fields(const ProtobufCMessage *request)
{
    if (!request)
        return json_object();
    AUTO(arena_free) struct arena arena = {0};
    const ProtobufCMessage *empty = arena_message(&arena, request->descriptor);
    json_auto_t *defaults = empty ? protojson_encode(empty) : NULL;
    json_t *fields = defaults ? protojson_encode(request) : NULL;
    for (void *at = json_object_iter(defaults); at; at = json_object_iter_next(defaults, at)) {
        const char *name = json_object_iter_key(at);
        if (json_equal(json_object_get(fields, name), json_object_iter_value(at)))
            json_object_del(fields, name);
    }
    return fields;
}

static void write_value(const json_t *value, struct buffer *out)
{
    const json_t *encoded = json_object_get(value, "base64");
    AUTO(buffer_free) struct buffer text = {0};
    if (encoded)
        base64_decode(json_string_value(encoded), json_string_length(encoded), &text);
    else if (json_is_string(value))
        buffer_append_text(&text, json_string_value(value));
    else if (json_is_boolean(value))
        buffer_append_text(&text, json_is_true(value) ? "true" : "false");
    else
        buffer_printf(&text, "%lld", json_integer_value(value));
    percent_encode(text.data, text.size, "", out);
    out->failed |= text.failed;
}

int route_write_path(const char *route, const char *prefix, json_t *fields, struct buffer *out,
                     struct error *err)
{
    const char *at = strchr(route, '/');
    buffer_printf(out, "%.*s%s/v1", (int)(at - route), route, prefix);
    for (const char *open; (open = strchr(at, '{')); at = strchr(open, '}') + 1) {
        const char *name = open + 1;
        size_t length = strcspn(name, "}");
        const json_t *value = json_object_getn(fields, name, length);
        if (!value)
            return error_set(err, ERROR_INVALID, "%.*s cannot be empty or 0", (int)length, name);
        buffer_append(out, at, (size_t)(open - at));
        write_value(value, out);
        json_object_deln(fields, name, length);
    }
    buffer_append_text(out, at);
    return 0;
}

void route_write_query(json_t *fields, struct buffer *out)
{
    char separator = '?';
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        const json_t *value = json_object_iter_value(at);
        bool repeated = json_is_array(value);
        for (size_t i = 0; i < (repeated ? json_array_size(value) : 1); i++) {
            buffer_printf(out, "%c%s=", separator, json_object_iter_key(at));
            write_value(repeated ? json_array_get(value, i) : value, out);
            separator = '&';
        }
    }
}
