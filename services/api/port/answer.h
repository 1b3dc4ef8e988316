#pragma once

#include <llhttp.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/text/buffer.h"

/* A guest's answer to one HTTP request, read as it arrives and trusted for nothing. Whatever is
 * malformed or over a limit is ERROR_INVALID. */

/* For all heads together, interim ones included. */
#define ANSWER_HEAD_MAX (32 * 1024UL)
#define ANSWER_HEADERS_MAX 128
#define ANSWER_SIZE_UNKNOWN UINT64_MAX

struct answer_header {
    const char *name;  /* a token */
    const char *value; /* with no control character */
};

/* Zero it, set the first two fields, and do not move it afterwards. */
struct answer {
    bool to_head;    /* the request was HEAD */
    bool to_upgrade; /* the request asked for another protocol */

    /* The rest is set once this is not zero: 101, or 200 to 599. */
    unsigned status;
    struct answer_header headers[ANSWER_HEADERS_MAX];
    size_t header_count;
    uint64_t size; /* what Content-Length promises */
    /* Without its framing, for the caller to take. After 101, the new protocol's first bytes. */
    struct buffer body;
    bool complete; /* more bytes are ignored */

    llhttp_t parser;
    size_t head_size;
    struct buffer name, value;
    struct arena arena;
};

int answer_feed(struct answer *answer, const void *data, size_t size, struct error *err);

/* The guest has closed the connection. Fails unless the answer is complete with that. */
int answer_end(struct answer *answer, struct error *err);

/* Suits AUTO. */
void answer_free(struct answer *answer);
