#include "cli/client/events.h"

#include <ctype.h>
#include <errno.h>

#include "cli/client/connection.h"
#include "cli/client/sse.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define EVENT_ID_SIZE 256
/* A stream that lasts this long has recovered, even if it carried nothing. */
#define STEADY_MS 5000

struct follower {
    struct api *api;
    struct event_stream *stream;
    char last_id[EVENT_ID_SIZE];
    int64_t failing_since_ms; /* or 0 */
};

/* An id may come from a guest, and goes back in a header. */
static int remember_id(struct follower *follower, const struct buffer *id, struct error *err)
{
    bool fit = id->size < sizeof(follower->last_id);
    for (size_t i = 0; i < id->size; i++)
        fit = fit && isprint((unsigned char)id->data[i]);
    if (!fit)
        return error_set(err, ERROR_INTERNAL, "the API sent an event with a malformed id");
    if (id->size > 0)
        TEXT_COPY(follower->last_id, id->data);
    return 0;
}

static int dispatch(struct follower *follower, const struct sse_parser *parser, struct error *err)
{
    json_auto_t *event = json_loadb(parser->data.data, parser->data.size, 0, NULL);
    if (!event)
        return error_set(err, ERROR_INTERNAL, "the API sent an event that is no JSON");
    if (parser->name.size > 0 && text_equal(parser->name.data, "error"))
        return api_error_from_json(json_object_get(event, "error"), err);
    if (remember_id(follower, &parser->id, err) < 0)
        return -1;
    return follower->stream->on_event(follower->stream->context, event, err);
}

static int read_events(struct follower *follower, struct error *err)
{
    AUTO(sse_parser_free) struct sse_parser parser = {0};
    for (size_t count = 0;;) {
        int result = sse_next(&parser, err);
        if (result > 0) {
            result = dispatch(follower, &parser, err);
            /* A resumed stream may repeat its first event, so that one is no sign of recovery. */
            if (result == 0 && count++ > 0)
                follower->failing_since_ms = 0;
            if (result == 0)
                continue;
        }
        if (result != 0)
            return result < 0 ? -1 : 0;

        const char *piece = NULL;
        ssize_t size = api_receive(follower->api, &piece, err);
        if (size < 0)
            return -1;
        if (size == 0)
            return follower->stream->may_end ? 0 : connection_failure(ECONNRESET, err);
        buffer_append(&parser.input, piece, (size_t)size);
    }
}

static int open_stream(struct follower *follower, struct error *err)
{
    char headers[2 * EVENT_ID_SIZE];
    bool resumes = *follower->last_id != '\0';
    text_format(headers, sizeof(headers), "Accept: text/event-stream\r\n%s%s%s",
                resumes ? "Last-Event-ID: " : "", follower->last_id, resumes ? "\r\n" : "");
    struct api_request request = follower->stream->request;
    request.headers = headers;
    return api_start(follower->api, &request, err);
}

int events_follow(struct api *api, struct event_stream *stream, struct error *err)
{
    struct follower follower = {.api = api, .stream = stream};
    struct api_limits *limits = api_limits(api);
    for (;;) {
        /* This retries by itself, so its failure is final. */
        if (open_stream(&follower, err) < 0)
            return -1;
        /* With work under way, a service that is down is worth a longer wait. */
        limits->busy_retry_ms = limits->lost_retry_ms;

        int64_t opened_ms = clock_now_ms();
        if (read_events(&follower, err) == 0)
            return 0;
        int64_t now_ms = clock_now_ms();
        if (!follower.failing_since_ms || now_ms - opened_ms > STEADY_MS)
            follower.failing_since_ms = now_ms;
        if (err->kind != ERROR_UNAVAILABLE ||
            now_ms - follower.failing_since_ms >= limits->lost_retry_ms ||
            api_back_off(api, follower.failing_since_ms, err) < 0)
            return -1;
    }
}
