#include "services/network/gateway/http/head.h"

#include <nghttp2/nghttp2.h>
#include <string.h>
#include <strings.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define CONNECTION_OPTIONS_MAX 32

// clang-format off
#define NAME(text) {text, sizeof(text) - 1}
// clang-format on

static const struct {
    const char *text;
    size_t length;
} framing_names[] = {
    NAME("connection"),
    NAME("content-length"),
    NAME("host"),
    NAME("http2-settings"),
    NAME("keep-alive"),
    NAME("proxy-authorization"),
    NAME("proxy-connection"),
    NAME("te"),
    NAME("transfer-encoding"),
    NAME("upgrade"),
    /* It would send the client to try QUIC, which is closed. */
    NAME("alt-svc"),
};

/* A method is a token, as a field's name is. */
static bool is_token(const char *text, size_t length)
{
    return nghttp2_check_method((const uint8_t *)text, length);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static bool make_room(struct fields *fields, struct arena *arena)
{
    if (fields->count < fields->capacity)
        return true;
    size_t capacity = fields->capacity ? 2 * fields->capacity : 16;
    struct field *items = arena_alloc(arena, capacity, sizeof(*items));
    if (!items)
        return false;
    if (fields->count > 0)
        memcpy(items, fields->items, fields->count * sizeof(*items));
    fields->items = items;
    fields->capacity = capacity;
    return true;
}

int fields_add(struct fields *fields, struct arena *arena, const char *name, size_t name_length,
               const char *value, size_t value_length, struct error *err)
{
    if (!is_token(name, name_length))
        return error_set(err, ERROR_INVALID, "a header's name is empty or malformed");
    if (!nghttp2_check_header_value((const uint8_t *)value, value_length))
        return error_set(err, ERROR_INVALID, "a header's value has a control character");
    for (; value_length > 0 && is_blank(*value); value_length--)
        value++;
    while (value_length > 0 && is_blank(value[value_length - 1]))
        value_length--;

    struct field field = {arena_copy(arena, name, name_length),
                          arena_copy(arena, value, value_length), name_length, value_length};
    if (!field.name || !field.value || !make_room(fields, arena))
        return error_no_memory(err);
    fields->items[fields->count++] = field;
    return 0;
}

int fields_add_text(struct fields *fields, struct arena *arena, const char *name, const char *value,
                    struct error *err)
{
    return fields_add(fields, arena, name, strlen(name), value, strlen(value), err);
}

static bool has_name(const struct field *field, const char *name, size_t length)
{
    return field->name_length == length && strncasecmp(field->name, name, length) == 0;
}

bool field_is(const struct field *field, const char *name)
{
    return has_name(field, name, strlen(name));
}

const char *fields_find(const struct fields *fields, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < fields->count; i++) {
        if (has_name(&fields->items[i], name, length))
            return fields->items[i].value;
    }
    return NULL;
}

static void remove_named(struct fields *fields, const char *name, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!has_name(&fields->items[i], name, length))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

void fields_remove(struct fields *fields, const char *name)
{
    remove_named(fields, name, strlen(name));
}

static bool is_framing(const struct field *field)
{
    for (size_t i = 0; i < COUNT_OF(framing_names); i++) {
        if (has_name(field, framing_names[i].text, framing_names[i].length))
            return true;
    }
    return false;
}

void fields_remove_framing(struct fields *fields)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        if (!is_framing(&fields->items[i]))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

/* What a head says of its connection. */
struct hop {
    const char *host, *length, *encoding, *upgrade;
    bool wants_trailers;
    struct field options[CONNECTION_OPTIONS_MAX]; /* names alone */
    size_t option_count;
};

static int note_once(const struct field *field, const char **slot, struct error *err)
{
    if (*slot)
        return error_set(err, ERROR_INVALID, "it has two %s headers", field->name);
    *slot = field->value;
    return 0;
}

static int note_options(char *list, struct hop *hop, struct error *err)
{
    while (*(list += strspn(list, ", \t"))) {
        if (hop->option_count == CONNECTION_OPTIONS_MAX)
            return error_set(err, ERROR_INVALID, "its Connection header lists too much");
        size_t length = strcspn(list, ", \t");
        hop->options[hop->option_count++] = (struct field){.name = list, .name_length = length};
        list += length;
    }
    return 0;
}

static int note_field(const struct field *field, struct hop *hop, struct error *err)
{
    if (field_is(field, "host"))
        return note_once(field, &hop->host, err);
    if (field_is(field, "content-length"))
        return note_once(field, &hop->length, err);
    if (field_is(field, "transfer-encoding"))
        return note_once(field, &hop->encoding, err);
    if (field_is(field, "connection"))
        return note_options(field->value, hop, err);
    if (field_is(field, "upgrade"))
        hop->upgrade = field->value;
    else if (field_is(field, "te"))
        hop->wants_trailers |= strcasestr(field->value, "trailers") != NULL;
    return 0;
}

static int settle_length(struct head *head, const struct hop *hop, struct error *err)
{
    if (hop->encoding && (hop->length || strcasecmp(hop->encoding, "chunked") != 0))
        return error_set(err, ERROR_INVALID,
                         "its Transfer-Encoding is not chunked alone, or comes with a length");
    uint64_t length = 0;
    if (hop->length && (quantity_parse_count(hop->length, &length, err) < 0 || length > INT64_MAX))
        return error_set(err, ERROR_INVALID, "its Content-Length is not a number");
    head->length = hop->length ? (int64_t)length : HEAD_NO_LENGTH;
    return 0;
}

/* Splits "http://host/path", which a client that takes us for a proxy sends. */
static int split_absolute_target(struct head *head, struct arena *arena, struct error *err)
{
    const char *rest = text_after(head->target, "http://");
    if (!rest)
        rest = text_after(head->target, "https://");
    if (!rest || head->authority)
        return error_set(err, ERROR_INVALID, "its target is not a path");
    size_t length = strcspn(rest, "/?");
    head->authority = arena_copy(arena, rest, length);
    head->target = arena_printf(arena, "%s%s", rest[length] == '/' ? "" : "/", rest + length);
    return arena->failed ? error_no_memory(err) : 0;
}

static int settle_request(struct head *head, const struct hop *hop, struct arena *arena,
                          struct error *err)
{
    if (text_equal(head->method, "CONNECT"))
        return error_set(err, ERROR_INVALID, "the gateway is no proxy: connect to the host itself");
    if (!is_token(head->method, strlen(head->method)) || !head->target ||
        !nghttp2_check_path((const uint8_t *)head->target, strlen(head->target)))
        return error_set(err, ERROR_INVALID, "its method or target is malformed");
    bool whole_server = text_equal(head->target, "*") && text_equal(head->method, "OPTIONS");
    if (head->target[0] != '/' && !whole_server && split_absolute_target(head, arena, err) < 0)
        return -1;

    if (head->authority && hop->host && strcasecmp(head->authority, hop->host) != 0)
        return error_set(err, ERROR_INVALID, "it names two different hosts");
    if (!head->authority)
        head->authority = (char *)hop->host;
    return hop->wants_trailers ? fields_add_text(&head->fields, arena, "te", "trailers", err) : 0;
}

int head_settle(struct head *head, struct arena *arena, struct error *err)
{
    struct hop hop = {0};
    for (size_t i = 0; i < head->fields.count; i++) {
        if (note_field(&head->fields.items[i], &hop, err) < 0)
            return -1;
    }
    bool upgrades = false;
    for (const struct field *option = hop.options; option < hop.options + hop.option_count;
         option++) {
        upgrades |= field_is(option, "upgrade");
        remove_named(&head->fields, option->name, option->name_length);
    }
    fields_remove_framing(&head->fields);

    /* Any other upgrade, such as h2c, would carry requests that no rule sees. */
    head->websocket = upgrades && hop.upgrade && strcasecmp(hop.upgrade, "websocket") == 0;
    if (settle_length(head, &hop, err) < 0)
        return -1;
    return head->method ? settle_request(head, &hop, arena, err) : 0;
}
