#include "services/api/http/reply.h"

#include <errno.h>
#include <string.h>

#include "lib/json/protojson.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

void reply_json(struct http_request *request, unsigned status, const json_t *value)
{
    AUTO(buffer_free) struct buffer text = {0};
    struct error err;
    if (protojson_write_value(value, &text, &err) < 0) {
        log_error("write a response: %s", err.message);
        http_respond(request, 500, "text/plain", err.message, strlen(err.message));
        return;
    }
    /* curl leaves the shell's prompt on a line of its own. */
    buffer_append_text(&text, "\n");
    http_respond(request, status, "application/json", text.data, text.size);
}

void reply_message(struct http_request *request, unsigned status, const ProtobufCMessage *message)
{
    json_auto_t *value = protojson_encode(message);
    reply_json(request, status, value);
}

/* gRPC has one code for a full disk and for a limit on calls, and an errno does not cross it. */
static bool is_full_disk(const struct error *failure)
{
    return strstr(failure->message, strerrordesc_np(ENOSPC)) ||
           strstr(failure->message, strerrordesc_np(EDQUOT));
}

unsigned reply_status(const struct error *failure)
{
    switch (failure->kind) {
    case ERROR_INVALID:
        return 400;
    case ERROR_UNAUTHENTICATED:
        return 401;
    case ERROR_DENIED:
        return 403;
    case ERROR_NOT_FOUND:
        return 404;
    case ERROR_EXISTS:
    case ERROR_PRECONDITION:
    case ERROR_CONFLICT:
        return 409;
    case ERROR_EXHAUSTED:
        return is_full_disk(failure) ? 507 : 429;
    case ERROR_CANCELLED:
        return 499;
    case ERROR_UNSUPPORTED:
        return 501;
    case ERROR_UNAVAILABLE:
        return 503;
    case ERROR_DEADLINE:
        return 504;
    default:
        return 500;
    }
}

json_t *reply_error_json(const struct error *failure)
{
    return json_pack("{s{ss ss}}", "error", "code", error_kind_name(failure->kind), "message",
                     failure->message);
}

void reply_advise_retry(struct http_request *request, unsigned status, const struct error *failure)
{
    if (status == 429 || status == 503) {
        char seconds[16];
        unsigned wait = error_retry_seconds(failure);
        text_format(seconds, sizeof(seconds), "%u", wait ? wait : 1);
        http_add_header(request, "Retry-After", seconds);
    }
}

void reply_error_as(struct http_request *request, unsigned status, const struct error *failure)
{
    if (status == 401)
        http_add_header(request, "WWW-Authenticate", "Bearer realm=\"berth\"");
    reply_advise_retry(request, status, failure);
    json_auto_t *value = reply_error_json(failure);
    reply_json(request, status, value);
}

void reply_error(struct http_request *request, const struct error *failure)
{
    reply_error_as(request, reply_status(failure), failure);
}
