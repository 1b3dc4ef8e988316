#include "cli/output.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "lib/error/error.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define COLUMNS_MAX 16
#define COLUMN_GAP 2
#define DETAIL_NAME_WIDTH 28

/* The length of the character at `bytes` if it is safe to show, and otherwise 0. */
static size_t printable_length(const uint8_t *bytes, size_t size)
{
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length > size || text_utf8_prefix(bytes, length) != length)
        return 0;
    bool control = bytes[0] == 0xc2 && bytes[1] < 0xa0;
    /* U+202A to U+202E and U+2066 to U+2069 reorder the text around them. */
    bool reorders =
        bytes[0] == 0xe2 && ((bytes[1] == 0x80 && bytes[2] >= 0xaa && bytes[2] <= 0xae) ||
                             (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
    return control || reorders ? 0 : length;
}

void output_escape(const void *data, size_t size, struct buffer *out)
{
    const uint8_t *bytes = data;
    buffer_append(out, "", 0);
    for (size_t at = 0; at < size;) {
        size_t length = printable_length(bytes + at, size - at);
        if (length > 0)
            buffer_append(out, bytes + at, length);
        else
            buffer_printf(out, "\\x%02x", bytes[at]);
        at += length ? length : 1;
    }
}

static const char *text_of(const struct buffer *buffer)
{
    return buffer->failed ? "(out of memory)" : buffer->data;
}

void output_note(const char *format, ...)
{
    char text[2 * ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    AUTO(buffer_free) struct buffer line = {0};
    output_escape(text, strlen(text), &line);
    /* A terminal may be in raw mode, where a newline alone does not return to the margin. */
    (void)fprintf(stderr, "berth: %s%s\n", text_of(&line), isatty(STDERR_FILENO) ? "\r" : "");
}

void output_line(const char *text)
{
    AUTO(buffer_free) struct buffer line = {0};
    output_escape(text, text ? strlen(text) : 0, &line);
    puts(text_of(&line));
}

static void print_json(const json_t *value, size_t layout)
{
    /* JSON leaves the control characters above U+007F as they are. */
    size_t escapes = isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0;
    (void)json_dumpf(value, stdout, layout | JSON_ENCODE_ANY | escapes);
    putchar('\n');
}

void output_json(const json_t *value)
{
    print_json(value, JSON_INDENT(2));
}

void output_json_line(const json_t *value)
{
    print_json(value, JSON_COMPACT);
    (void)fflush(stdout);
}

static void format_seconds(json_int_t seconds, struct buffer *out)
{
    static const struct {
        json_int_t size;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (seconds >= units[i].size)
            buffer_printf(out, "%lld%c", seconds / units[i].size, units[i].letter);
        seconds %= units[i].size;
    }
}

static bool has_suffix(const char *field, const char *suffix)
{
    const char *last = strrchr(field, '_');
    return last && text_equal(last, suffix);
}

static void format_integer(const char *field, json_int_t number, struct buffer *out)
{
    char size[QUANTITY_TEXT_SIZE];
    if (has_suffix(field, "_bytes"))
        buffer_append_text(out, quantity_format_bytes((uint64_t)number, size));
    else if (has_suffix(field, "_seconds"))
        format_seconds(number, out);
    else
        buffer_printf(out, "%lld", number);
}

static void format_string(const char *field, const char *text, struct buffer *out)
{
    const char *fraction = has_suffix(field, "_at") ? strchr(text, '.') : NULL;
    if (fraction)
        buffer_printf(out, "%.*sZ", (int)(fraction - text), text);
    else
        buffer_append_text(out, text);
}

static void format_object(json_t *object, struct buffer *out)
{
    const json_t *encoded =
        json_object_size(object) == 1 ? json_object_get(object, "base64") : NULL;
    if (json_is_string(encoded) &&
        base64_decode(json_string_value(encoded), json_string_length(encoded), out))
        return;
    const char *separator = "";
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        buffer_printf(out, "%s%s=", separator, json_object_iter_key(at));
        json_t *value = json_object_iter_value(at);
        if (json_is_string(value))
            buffer_append_text(out, json_string_value(value));
        else
            output_format(json_object_iter_key(at), value, out);
        separator = ", ";
    }
}

void output_format(const char *field, json_t *value, struct buffer *out)
{
    size_t start = out->size;
    if (json_is_integer(value))
        format_integer(field, json_integer_value(value), out);
    else if (json_is_real(value))
        buffer_printf(out, "%g", json_real_value(value));
    else if (json_is_boolean(value))
        buffer_append_text(out, json_is_true(value) ? "yes" : "no");
    else if (json_is_string(value))
        format_string(field, json_string_value(value), out);
    else if (json_is_object(value))
        format_object(value, out);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_append_text(out, i ? ", " : "");
        output_format(field, json_array_get(value, i), out);
    }
    if (out->size == start)
        buffer_append_text(out, "-");
}

/* Replaces `cell` with the row's text in this column, or with the title if there is no row. */
static void fill_cell(json_t *row, const struct column *column, struct buffer *cell)
{
    AUTO(buffer_free) struct buffer raw = {0};
    if (!row) {
        buffer_append_text(&raw, column->title);
    } else if (column->format) {
        column->format(row, &raw);
    } else {
        const char *field = column->field;
        for (const char *dot; (dot = strchr(field, '.')); field = dot + 1)
            row = json_object_getn(row, field, (size_t)(dot - field));
        output_format(field, json_object_get(row, field), &raw);
    }
    buffer_consume(cell, cell->size);
    output_escape(raw.data, raw.size, cell);
}

static size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void output_table(json_t *rows, const struct column *columns)
{
    AUTO(buffer_free) struct buffer cell = {0};
    size_t widths[COLUMNS_MAX] = {0};
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        for (size_t i = 0; i < COLUMNS_MAX && columns[i].title; i++) {
            fill_cell(line ? json_array_get(rows, line - 1) : NULL, &columns[i], &cell);
            size_t width = character_count(text_of(&cell));
            widths[i] = width > widths[i] ? width : widths[i];
        }
    }
    for (size_t line = 0; line <= json_array_size(rows); line++) {
        size_t padding = 0;
        for (size_t i = 0; i < COLUMNS_MAX && columns[i].title; i++) {
            fill_cell(line ? json_array_get(rows, line - 1) : NULL, &columns[i], &cell);
            printf("%*s%s", (int)padding, "", text_of(&cell));
            padding = widths[i] + COLUMN_GAP - character_count(text_of(&cell));
        }
        putchar('\n');
    }
}

/* A message inside a message gets lines of its own. A map, whose values are strings, does not. */
static bool is_message(json_t *value)
{
    void *at = json_object_iter(value);
    while (at && json_is_string(json_object_iter_value(at)))
        at = json_object_iter_next(value, at);
    return at != NULL;
}

static void print_fields(const char *prefix, json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *field = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        char name[128];
        text_format(name, sizeof(name), "%s%s%s", prefix, *prefix ? "." : "", field);
        if (is_message(value)) {
            print_fields(name, value);
            continue;
        }
        /* The value will carry its own unit. */
        if (has_suffix(name, "_bytes") || has_suffix(name, "_seconds"))
            *strrchr(name, '_') = '\0';
        AUTO(buffer_free) struct buffer raw = {0};
        AUTO(buffer_free) struct buffer line = {0};
        buffer_printf(&raw, "%-*s ", DETAIL_NAME_WIDTH, name);
        output_format(field, value, &raw);
        output_escape(raw.data, raw.size, &line);
        puts(text_of(&line));
    }
}

void output_details(json_t *object)
{
    print_fields("", object);
}
