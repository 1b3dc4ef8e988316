#include "cli/mcp/line.h"

#include "lib/json/protojson.h"

static void keep(struct buffer *buffer, const char *data, size_t size)
{
    if (buffer->size <= PROTOJSON_SIZE_MAX)
        buffer_append(buffer, data, size);
}

/* Returns whether the byte belongs to the outline. */
static bool follow(struct line *line, char byte)
{
    if (line->escaped)
        line->escaped = false;
    else if (byte == '"')
        line->quoted = !line->quoted;
    else if (line->quoted)
        line->escaped = byte == '\\';
    else if (byte == '{' || byte == '[')
        return line->depth++ <= 1;
    else if (byte == '}' || byte == ']')
        line->depth--;
    return line->depth <= 1;
}

int line_append(struct line *line, const char *data, size_t size, struct error *err)
{
    keep(&line->text, data, size);
    for (size_t i = 0; i < size; i++) {
        if (follow(line, data[i]))
            keep(&line->outline, data + i, 1);
    }
    return buffer_check(&line->text, err) < 0 ? -1 : buffer_check(&line->outline, err);
}

json_t *line_parse_outline(const struct line *line)
{
    struct error ignored;
    return protojson_parse(line->outline.data, line->outline.size, &ignored);
}

void line_free(struct line *line)
{
    buffer_free(&line->text);
    buffer_free(&line->outline);
    *line = (struct line){0};
}
