#pragma once

#include <jansson.h>
#include <stddef.h>

struct buffer;

/* What `berth` prints for people. Names and messages may come from a guest, so each of these
 * escapes what a terminal would obey. main() notices a failure to write. */

/* Appends `data` with control characters, and bytes that are not UTF-8, written as \xNN. */
void output_escape(const void *data, size_t size, struct buffer *out);

/* One line on standard error, after "berth: ". For progress, warnings and errors. */
void output_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One line on standard output. NULL prints an empty one. */
void output_line(const char *text);

void output_json(const json_t *value);

/* On one line, and at once: for an event of a stream. */
void output_json_line(const json_t *value);

/* Appends a field's value for people: a size for *_bytes, a duration for *_seconds, a time to the
 * second for *_at, lists and maps on one line, and "-" for nothing. */
void output_format(const char *field, json_t *value, struct buffer *out);

struct column {
    const char *title;
    const char *field; /* of each row; "a.b" reaches into an object */
    /* Optional, in place of `field`. Appends the cell, which is then escaped. */
    void (*format)(json_t *row, struct buffer *out);
};

/* Prints an array of objects, aligned under titles. `columns` ends with {0}. */
void output_table(json_t *rows, const struct column *columns);

/* Prints an object, a field to a line. */
void output_details(json_t *object);
