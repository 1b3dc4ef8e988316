#include "services/api/e2b/envd/output.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "berth/v1/process.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/frames.h"
#include "services/api/e2b/envd/message.h"

static const char *const stream_names[] = {"stdout", "stderr"};

static void append_data(const char *stream, const void *data, size_t size, struct buffer *out)
{
    if (size == 0)
        return;
    size_t start = frame_begin(out, FRAME_MESSAGE);
    buffer_printf(out, "{\"event\":{\"data\":{\"%s\":\"", stream);
    base64_encode(data, size, out);
    buffer_append_text(out, "\"}}}");
    frame_end(out, start);
}

static void append_output(struct output_state *state, size_t stream, ProtobufCBinaryData bytes,
                          struct buffer *out)
{
    if (state->terminal) {
        append_data("pty", bytes.data, bytes.len, out);
        return;
    }
    AUTO(buffer_free) struct buffer text = {0};
    whole_take(&state->streams[stream], bytes.data, bytes.len, &text);
    out->failed |= text.failed;
    append_data(stream_names[stream], text.data, text.size, out);
}

static void append_event(const char *name, json_t *event, struct buffer *out)
{
    size_t start = frame_begin(out, FRAME_MESSAGE);
    message_append(json_pack("{s{so}}", "event", name, event), out);
    frame_end(out, start);
}

static json_t *describe_exit(const Berth__V1__Exit *exit)
{
    char status[128];
    const char *cause = exit->out_of_memory ? " (out of memory)" : "";
    if (exit->signal) {
        const char *name = sigdescr_np(exit->signal) ?: "unknown";
        text_format(status, sizeof(status), "signal: %c%s%s", tolower((unsigned char)*name),
                    name + 1, cause);
    } else {
        text_format(status, sizeof(status), "exit status %d%s", exit->code, cause);
    }
    return json_pack("{si sb ss ss*}", "exitCode", exit->signal ? -1 : exit->code, "exited",
                     !exit->signal, "status", status, "error", exit->code ? status : NULL);
}

static int translate(struct output_state *state, const Berth__V1__ProcessEvent *event,
                     struct buffer *out, struct error *err)
{
    if (state->started == (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_START))
        return error_set(err, ERROR_INTERNAL, "the guest sent a command's events out of order");
    switch (event->event_case) {
    case BERTH__V1__PROCESS_EVENT__EVENT_START:
        state->started = true;
        state->terminal = event->start->terminal;
        append_event("start", json_pack("{sI}", "pid", (json_int_t)event->start->pid), out);
        return 1;
    case BERTH__V1__PROCESS_EVENT__EVENT_STDOUT:
        append_output(state, 0, event->stdout, out);
        return 1;
    case BERTH__V1__PROCESS_EVENT__EVENT_STDERR:
        append_output(state, 1, event->stderr, out);
        return 1;
    case BERTH__V1__PROCESS_EVENT__EVENT_GAP:
        if (event->gap->lost_bytes == 0)
            return 1;
        return error_set(err, ERROR_DATA_LOSS,
                         "%" PRIu64 " bytes of output were overwritten unread",
                         event->gap->lost_bytes);
    case BERTH__V1__PROCESS_EVENT__EVENT_EXIT:
        for (size_t i = 0; i < COUNT_OF(stream_names); i++)
            append_data(stream_names[i], state->streams[i].held, state->streams[i].held_size, out);
        append_event("end", describe_exit(event->exit), out);
        return 0;
    default:
        return 1;
    }
}

int output_of_start(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                    struct error *err)
{
    const Berth__V1__ProcessEvent *event = reply;
    if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_EXIT && event->exit->timed_out)
        return error_set(err, ERROR_DEADLINE, "the command was killed at its timeout");
    return translate(state, event, out, err);
}

int output_of_connect(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                      struct error *err)
{
    const Berth__V1__ProcessEvent *event = reply;
    if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_START && event->start->exit &&
        event->start->exit->timed_out)
        return error_set(err, ERROR_NOT_FOUND, "the command %u was killed at its timeout",
                         event->start->pid);
    return translate(state, event, out, err);
}
