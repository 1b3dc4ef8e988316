#pragma once

#include <llhttp.h>

#include "lib/text/buffer.h"
#include "services/network/gateway/http/message.h"

/* Reads HTTP/1.x into a message: llhttp in its strict mode, and the checks that even it omits. */
struct http1_parser {
    /* As of the last head. */
    bool keep_alive, is_1_0;

    /* The rest is private. */
    llhttp_t llhttp;
    struct message *message;
    struct error *err;
    bool answers_head, head_done, message_done;
    struct buffer text; /* of the line that is being read */
    size_t name_length;
    size_t framing_bytes; /* since the last byte of the body */
    char last_byte;
    size_t input_size; /* of what llhttp is reading */
    bool input_is_body;
};

enum http1_event {
    HTTP1_FAILED = -1, /* ERROR_INVALID, or ERROR_EXHAUSTED for a head that is too large */
    HTTP1_WAITING,     /* for more input, or for room in the message */
    HTTP1_HEAD,        /* settled, for the caller to publish */
    HTTP1_END,         /* the caller ends the message, unless it was an interim one */
};

/* Each readies a parser, zeroed or used, for one message. */
void http1_parser_expect_request(struct http1_parser *parser);
void http1_parser_expect_response(struct http1_parser *parser, bool answers_head);

void http1_parser_free(struct http1_parser *parser);

/* Takes from `in` up to the next event. `ended` says that nothing follows what is there. */
enum http1_event http1_parse(struct http1_parser *parser, struct queue *in, bool ended,
                             struct message *message, struct error *err);
