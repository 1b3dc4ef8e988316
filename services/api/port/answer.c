#include "services/api/port/answer.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/types.h>

#include "lib/text/text.h"

#define STATUS_MAX 599
/* What on_headers_complete returns for an answer that has no body, whatever its headers say. */
#define NO_BODY 1

static int refuse(llhttp_t *parser, const char *reason)
{
    llhttp_set_error_reason(parser, reason);
    return HPE_USER;
}

/* Trailers come through these too, and are dropped. */
static int on_name(llhttp_t *parser, const char *data, size_t size)
{
    struct answer *answer = parser->data;
    if (!answer->status)
        buffer_append(&answer->name, data, size);
    return 0;
}

static int on_value(llhttp_t *parser, const char *data, size_t size)
{
    struct answer *answer = parser->data;
    if (!answer->status)
        buffer_append(&answer->value, data, size);
    return 0;
}

static bool is_token(const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || (*at && strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return at > name && !*at;
}

static int on_header(llhttp_t *parser)
{
    struct answer *answer = parser->data;
    if (answer->status)
        return 0;
    char *name = arena_copy(&answer->arena, answer->name.data, answer->name.size);
    char *value = arena_copy(&answer->arena, answer->value.data, answer->value.size);
    if (!name || !value || answer->name.failed || answer->value.failed)
        return refuse(parser, "out of memory");
    for (size_t i = 0; i < answer->value.size; i++) {
        if (value[i] == '\t')
            value[i] = ' ';
        if (iscntrl((unsigned char)value[i]))
            return refuse(parser, "a header has a control character");
    }
    if (!is_token(name))
        return refuse(parser, "a header's name is malformed");
    if (answer->header_count == ANSWER_HEADERS_MAX)
        return refuse(parser, "it has over 128 headers");
    value = text_trim(value);
    if (strcasecmp(name, "Transfer-Encoding") == 0 && strcasecmp(value, "chunked") != 0)
        return refuse(parser, "the only Transfer-Encoding is chunked");
    answer->headers[answer->header_count++] = (struct answer_header){name, value};
    answer->name.size = answer->value.size = 0;
    return 0;
}

static int on_head(llhttp_t *parser)
{
    struct answer *answer = parser->data;
    unsigned status = parser->status_code;
    bool switches = status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (status < HTTP_STATUS_CONTINUE || status > STATUS_MAX ||
        (switches && !(answer->to_upgrade && parser->upgrade)))
        return -1;
    if (status < HTTP_STATUS_OK && !switches) {
        answer->header_count = 0;
        return NO_BODY;
    }
    answer->status = status;
    answer->size = parser->flags & F_CONTENT_LENGTH ? parser->content_length : ANSWER_SIZE_UNKNOWN;
    if (status == HTTP_STATUS_NO_CONTENT)
        answer->size = 0;
    bool bodiless = answer->to_head || switches || status == HTTP_STATUS_NO_CONTENT ||
                    status == HTTP_STATUS_NOT_MODIFIED;
    return bodiless ? NO_BODY : 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct answer *answer = parser->data;
    buffer_append(&answer->body, data, size);
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    struct answer *answer = parser->data;
    answer->complete = answer->status != 0;
    return answer->complete ? HPE_PAUSED : 0;
}

/* Returns how many bytes it took, or -1. */
static ssize_t parse(struct answer *answer, const char *data, size_t size, struct error *err)
{
    static const llhttp_settings_t callbacks = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_header_value_complete = on_header,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_complete,
    };
    llhttp_t *parser = &answer->parser;
    if (!parser->data) {
        llhttp_init(parser, HTTP_RESPONSE, &callbacks);
        parser->data = answer;
    }
    llhttp_errno_t result = llhttp_execute(parser, data, size);
    if (result == HPE_OK)
        return (ssize_t)size;
    if (answer->complete)
        return llhttp_get_error_pos(parser) - data;
    if (result == HPE_CB_HEADERS_COMPLETE)
        return error_set(err, ERROR_INVALID, "its answer has the unfit status %u",
                         parser->status_code);
    return error_set(err, ERROR_INVALID, "its answer is not HTTP: %s",
                     llhttp_get_error_reason(parser));
}

int answer_feed(struct answer *answer, const void *data, size_t size, struct error *err)
{
    const char *rest = data;
    while (size > 0 && !answer->complete) {
        size_t slice = size;
        if (!answer->status) {
            size_t room = ANSWER_HEAD_MAX - answer->head_size;
            if (room == 0)
                return error_set(err, ERROR_INVALID, "its answer's head is over 32 KiB");
            slice = size < room ? size : room;
            answer->head_size += slice;
        }
        ssize_t taken = parse(answer, rest, slice, err);
        if (taken < 0)
            return -1;
        rest += taken;
        size -= (size_t)taken;
    }
    if (answer->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        buffer_append(&answer->body, rest, size);
    return buffer_check(&answer->body, err);
}

int answer_end(struct answer *answer, struct error *err)
{
    if (answer->status && !answer->complete)
        (void)llhttp_finish(&answer->parser);
    if (answer->complete)
        return 0;
    return error_set(err, ERROR_INVALID, "it closed the connection %s",
                     answer->head_size ? "in the middle of its answer" : "with no answer");
}

void answer_free(struct answer *answer)
{
    buffer_free(&answer->body);
    buffer_free(&answer->name);
    buffer_free(&answer->value);
    arena_free(&answer->arena);
}
