#include "services/api/e2b/envd/multipart.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define DISPOSITION "Content-Disposition:"
#define BLANKS " \t"

/* Appends a token or a quoted string, and returns what follows it; NULL if a quote is left open. A
 * backslash before an ordinary character stays, as browsers do not escape it. */
static const char *read_value(const char *at, struct buffer *out)
{
    if (*at != '"') {
        size_t length = strcspn(at, ";" BLANKS);
        buffer_append(out, at, length);
        return at + length;
    }
    for (at++; *at != '"'; at++) {
        if (!*at)
            return NULL;
        if (*at == '\\' && (at[1] == '\\' || at[1] == '"'))
            at++;
        buffer_append(out, at, 1);
    }
    return at + 1;
}

/* Leaves in `out` the text of a header's parameter, which is empty if it has none of that name. */
static int find_parameter(const char *header, const char *name, struct buffer *out,
                          struct error *err)
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at += 1 + strspn(at + 1, BLANKS);
        size_t length = strcspn(at, "=;");
        bool wanted = length == strlen(name) && strncasecmp(at, name, length) == 0;
        at += length;
        if (*at == '=')
            at = read_value(at + 1, out);
        if (!at)
            return error_set(err, ERROR_INVALID, "a header of the upload has an unclosed quote");
        if (wanted)
            break;
        out->size = 0;
    }
    buffer_append(out, "", 1);
    return buffer_check(out, err);
}

int multipart_open(struct multipart *reader, const char *content_type, struct multipart_sink sink,
                   struct error *err)
{
    AUTO(buffer_free) struct buffer boundary = {0};
    if (find_parameter(content_type, "boundary", &boundary, err) < 0)
        return -1;
    if (!*boundary.data || strpbrk(boundary.data, "\r\n") ||
        !text_format(reader->delimiter, sizeof(reader->delimiter), "\r\n--%s", boundary.data))
        return error_set(err, ERROR_INVALID, "Content-Type needs a boundary of 1 to %d characters",
                         MULTIPART_BOUNDARY_MAX);
    reader->sink = sink;
    reader->delimiter_size = strlen(reader->delimiter);
    reader->matched = 2; /* the first delimiter needs no line before it */
    return 0;
}

static int pass_on(const struct multipart *reader, const char *data, size_t size, struct error *err)
{
    return reader->in_part && size > 0 ? reader->sink.data(reader->sink.context, data, size, err)
                                       : 0;
}

/* A delimiter has one carriage return, at its start, so a failed match hides no other. */
static size_t find_delimiter_start(const struct multipart *reader, const char *data, size_t size)
{
    const char *whole = memmem(data, size, reader->delimiter, reader->delimiter_size);
    if (whole)
        return (size_t)(whole - data);
    size_t tail = MIN(size, reader->delimiter_size);
    const char *last = memrchr(data + size - tail, '\r', tail);
    if (last && memcmp(last, reader->delimiter, (size_t)(data + size - last)) == 0)
        return (size_t)(last - data);
    return size;
}

/* Each of these three returns how many bytes it took, or -1. */

static ssize_t read_content(struct multipart *reader, const char *data, size_t size,
                            struct error *err)
{
    size_t start = reader->matched ? 0 : find_delimiter_start(reader, data, size);
    if (start > 0)
        return pass_on(reader, data, start, err) < 0 ? -1 : (ssize_t)start;

    size_t count = MIN(size, reader->delimiter_size - reader->matched);
    if (memcmp(data, reader->delimiter + reader->matched, count) != 0) {
        size_t held = reader->matched;
        reader->matched = 0;
        return pass_on(reader, reader->delimiter, held, err);
    }
    reader->matched += count;
    if (reader->matched == reader->delimiter_size) {
        reader->state = MULTIPART_AFTER_DELIMITER;
        reader->matched = 0;
    }
    return (ssize_t)count;
}

static int gather_head(struct multipart *reader, const char *data, size_t size, struct error *err)
{
    if (reader->head.size + size > MULTIPART_HEAD_MAX || memchr(data, '\0', size))
        return error_set(err, ERROR_INVALID, "a part's headers are over %lu bytes, or have a NUL",
                         MULTIPART_HEAD_MAX);
    buffer_append(&reader->head, data, size);
    return buffer_check(&reader->head, err);
}

static ssize_t read_delimiter_end(struct multipart *reader, const char *data, struct error *err)
{
    if (gather_head(reader, data, 1, err) < 0)
        return -1;
    const char *line = reader->head.data;
    bool is_last = text_equal(line, "--");
    if (!is_last && (*line == '-' ? line[1] != '\0' : !strchr(BLANKS "\r\n", *data)))
        return error_set(err, ERROR_INVALID, "the upload has text after a boundary");
    if (!is_last && *data != '\n')
        return 1;
    reader->state = is_last ? MULTIPART_DONE : MULTIPART_HEAD;
    reader->head.size = reader->line_start = 0;
    return reader->in_part && reader->sink.end(reader->sink.context, err) < 0 ? -1 : 1;
}

static int begin_part(struct multipart *reader, struct error *err)
{
    const char *disposition = "";
    for (char *rest = reader->head.data; rest;) {
        const char *line = text_trim(strsep(&rest, "\n"));
        if (strncasecmp(line, DISPOSITION, strlen(DISPOSITION)) == 0)
            disposition = line;
    }
    AUTO(buffer_free) struct buffer name = {0};
    AUTO(buffer_free) struct buffer filename = {0};
    if (find_parameter(disposition, "name", &name, err) < 0 ||
        find_parameter(disposition, "filename", &filename, err) < 0)
        return -1;
    reader->state = MULTIPART_CONTENT;
    reader->in_part = true;
    reader->head.size = 0;
    return reader->sink.begin(reader->sink.context, name.data, filename.data, err);
}

static ssize_t read_head(struct multipart *reader, const char *data, size_t size, struct error *err)
{
    const char *newline = memchr(data, '\n', size);
    size_t count = newline ? (size_t)(newline + 1 - data) : size;
    if (gather_head(reader, data, count, err) < 0)
        return -1;
    if (!newline)
        return (ssize_t)count;
    const char *line = reader->head.data + reader->line_start;
    reader->line_start = reader->head.size;
    bool is_blank = text_equal(line, "\r\n") || text_equal(line, "\n");
    return is_blank && begin_part(reader, err) < 0 ? -1 : (ssize_t)count;
}

int multipart_read(struct multipart *reader, const void *data, size_t size, struct error *err)
{
    for (size_t at = 0; at < size && reader->state != MULTIPART_DONE;) {
        const char *rest = (const char *)data + at;
        ssize_t taken;
        if (reader->state == MULTIPART_CONTENT)
            taken = read_content(reader, rest, size - at, err);
        else if (reader->state == MULTIPART_HEAD)
            taken = read_head(reader, rest, size - at, err);
        else
            taken = read_delimiter_end(reader, rest, err);
        if (taken < 0)
            return -1;
        at += (size_t)taken;
    }
    return 0;
}

int multipart_check_end(const struct multipart *reader, struct error *err)
{
    if (reader->state != MULTIPART_DONE)
        return error_set(err, ERROR_INVALID, "the upload ends before its last boundary");
    return 0;
}

void multipart_free(struct multipart *reader)
{
    buffer_free(&reader->head);
}
