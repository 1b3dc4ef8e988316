#include "lib/error/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text/text.h"

static const char *const kind_names[] = {
    [ERROR_NONE] = "ok",
    [ERROR_CANCELLED] = "cancelled",
    [ERROR_INVALID] = "invalid_argument",
    [ERROR_DEADLINE] = "deadline_exceeded",
    [ERROR_NOT_FOUND] = "not_found",
    [ERROR_EXISTS] = "already_exists",
    [ERROR_DENIED] = "permission_denied",
    [ERROR_EXHAUSTED] = "resource_exhausted",
    [ERROR_PRECONDITION] = "failed_precondition",
    [ERROR_CONFLICT] = "aborted",
    [ERROR_UNSUPPORTED] = "unimplemented",
    [ERROR_INTERNAL] = "internal",
    [ERROR_UNAVAILABLE] = "unavailable",
    [ERROR_DATA_LOSS] = "data_loss",
    [ERROR_UNAUTHENTICATED] = "unauthenticated",
};

enum error_kind error_kind_from_code(int code)
{
    if (code < 0 || code > ERROR_UNAUTHENTICATED || !kind_names[code])
        return ERROR_INTERNAL;
    return (enum error_kind)code;
}

const char *error_kind_name(enum error_kind kind)
{
    return kind_names[error_kind_from_code((int)kind)];
}

/* Messages quote users' and guests' bytes and go on into JSON and gRPC, so they are made valid
 * UTF-8 here, once. */
static void compose(struct error *err, const char *format, va_list args, const char *cause)
{
    char text[ERROR_MESSAGE_MAX];
    (void)vsnprintf(text, sizeof(text), format, args);
    if (*cause) {
        size_t used = strlen(text);
        (void)text_format(text + used, sizeof(text) - used, ": %s", cause);
    }
    text_make_utf8(text);
    memcpy(err->message, text, strlen(text) + 1);
}

unsigned error_retry_seconds(const struct error *err)
{
    const char *last = err->kind == ERROR_EXHAUSTED ? strrchr(err->message, ';') : NULL;
    const char *number = last ? text_after(last, ERROR_RETRY_WORDS) : NULL;
    return number ? (unsigned)strtoul(number, NULL, 10) : 0;
}

void error_record(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, format, args, "");
    va_end(args);
    err->kind = kind;
    err->errnum = 0;
}

void error_record_errno(struct error *err, int errnum, const char *format, ...)
{
    char cause[128];
    va_list args;
    va_start(args, format);
    compose(err, format, args, strerror_r(errnum, cause, sizeof(cause)));
    va_end(args);
    err->kind = errnum == ENOSPC || errnum == EDQUOT ? ERROR_EXHAUSTED : ERROR_INTERNAL;
    err->errnum = errnum;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, format, args, err->message);
    va_end(args);
}
