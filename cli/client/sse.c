#include "cli/client/sse.h"

#include <string.h>

#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define EVENT_MAX (16 * MIB)

static void clear(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->size);
}

static void clear_event(struct sse_parser *parser)
{
    clear(&parser->name);
    clear(&parser->id);
    clear(&parser->data);
}

static void read_field(struct sse_parser *parser, char *line)
{
    char *value = strchrnul(line, ':');
    if (*value)
        *value++ = '\0';
    value += *value == ' ';
    if (text_equal(line, "data")) {
        buffer_append_text(&parser->data, parser->data.size ? "\n" : "");
        buffer_append_text(&parser->data, value);
    } else if (text_equal(line, "event") || text_equal(line, "id")) {
        struct buffer *field = *line == 'e' ? &parser->name : &parser->id;
        clear(field);
        buffer_append_text(field, value);
    }
}

/* Cuts off the next line, if all of it has come. */
static char *next_line(struct sse_parser *parser)
{
    if (parser->parsed == parser->input.size)
        return NULL;
    char *line = parser->input.data + parser->parsed;
    char *end = memchr(line, '\n', parser->input.size - parser->parsed);
    if (!end)
        return NULL;
    parser->parsed += (size_t)(end - line) + 1;
    end -= end > line && end[-1] == '\r';
    *end = '\0';
    return line;
}

int sse_next(struct sse_parser *parser, struct error *err)
{
    if (parser->dispatched)
        clear_event(parser);
    parser->dispatched = false;
    for (char *line; !parser->dispatched && (line = next_line(parser));) {
        if (*line)
            read_field(parser, line);
        else if (parser->data.size > 0)
            parser->dispatched = true;
        else
            clear_event(parser);
    }
    if (parser->input.failed || parser->name.failed || parser->id.failed || parser->data.failed)
        return error_no_memory(err);
    if (parser->dispatched)
        return 1;

    buffer_consume(&parser->input, parser->parsed);
    parser->parsed = 0;
    if (parser->input.size + parser->data.size > EVENT_MAX)
        return error_set(err, ERROR_INTERNAL, "the API sent an event of more than 16 MiB");
    return 0;
}

void sse_parser_free(struct sse_parser *parser)
{
    buffer_free(&parser->input);
    buffer_free(&parser->name);
    buffer_free(&parser->id);
    buffer_free(&parser->data);
    *parser = (struct sse_parser){0};
}
