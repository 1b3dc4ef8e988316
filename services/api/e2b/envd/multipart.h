#pragma once

#include <stdbool.h>

#include "lib/text/buffer.h"

/* Reads a multipart/form-data body as it arrives, and passes its parts on without copying them.
 * Every fault in it is ERROR_INVALID. */

#define MULTIPART_BOUNDARY_MAX 200
#define MULTIPART_HEAD_MAX (16 * 1024UL)

/* A failure of any of these ends the reading. */
struct multipart_sink {
    void *context;
    /* Either may be empty. */
    int (*begin)(void *context, const char *name, const char *filename, struct error *err);
    int (*data)(void *context, const void *data, size_t size, struct error *err);
    /* Comes only for a part that is whole. */
    int (*end)(void *context, struct error *err);
};

struct multipart {
    struct multipart_sink sink;
    enum {
        MULTIPART_CONTENT,
        MULTIPART_AFTER_DELIMITER,
        MULTIPART_HEAD,
        MULTIPART_DONE
    } state;
    bool in_part; /* content before the first is ignored */
    char delimiter[MULTIPART_BOUNDARY_MAX + 5];
    size_t delimiter_size;
    size_t matched; /* how much of a delimiter the content so far ends with */
    struct buffer head;
    size_t line_start;
};

/* Fills a zeroed reader, given the request's Content-Type. */
int multipart_open(struct multipart *reader, const char *content_type, struct multipart_sink sink,
                   struct error *err);

int multipart_read(struct multipart *reader, const void *data, size_t size, struct error *err);

/* Fails unless the last delimiter has come. */
int multipart_check_end(const struct multipart *reader, struct error *err);

/* Suits AUTO. */
void multipart_free(struct multipart *reader);
