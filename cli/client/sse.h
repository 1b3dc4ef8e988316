#pragma once

#include <stdbool.h>

#include "lib/error/error.h"
#include "lib/text/buffer.h"

/* Splits a text/event-stream into events. Zero is a parser at the start of a stream. */
struct sse_parser {
    struct buffer input; /* append to this */
    size_t parsed;
    bool dispatched;
    /* The event, after sse_next() returns 1. Each may be empty, with NULL data. */
    struct buffer name;
    struct buffer id;
    struct buffer data;
};

/* Returns 1 at the next whole event, 0 if that needs more input, or -1 for one over 16 MiB. */
int sse_next(struct sse_parser *parser, struct error *err);

/* Leaves a parser at the start of a stream. Suits AUTO. */
void sse_parser_free(struct sse_parser *parser);
