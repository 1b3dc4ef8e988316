#include "cli/client/api.h"

#include <poll.h>
#include <string.h>

#include "cli/client/http.h"
#include "cli/client/progress.h"
#include "cli/client/route.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define REPLY_MAX (256 * MIB)
#define PAGE_SIZE 1000
/* Long enough to ride out a restart by the supervisor, and short enough to wait for. */
#define FIRST_RETRY_MS 2000
#define BUSY_RETRY_MS 5000
#define LOST_RETRY_MS 60000
#define RATE_WAIT_MOST_SECONDS 5
#define BACK_OFF_LEAST_MS 50
#define BACK_OFF_MOST_MS 1000

struct api {
    struct endpoint endpoint;
    char key[SETTINGS_TEXT_SIZE];
    char project[SETTINGS_TEXT_SIZE];
    struct api_limits limits;
    struct http_client http;
    bool reached;
    bool uploading;
    bool in_doubt;   /* see api_may_have_acted() */
    bool unanswered; /* the latest try was begun, and the API has not refused it */
};

int api_open(struct api **out, struct error *err)
{
    AUTO(drop_memory) struct api *api = calloc(1, sizeof(*api));
    if (!api)
        return error_no_memory(err);
    uint64_t retry_ms;
    if (settings_endpoint(&api->endpoint, err) < 0 || settings_key(api->key, err) < 0 ||
        settings_project(api->project, err) < 0 ||
        config_ms("BERTH_RETRY_TIME", LOST_RETRY_MS, &retry_ms, err) < 0)
        return -1;
    api->limits = (struct api_limits){
        .first_retry_ms = retry_ms < FIRST_RETRY_MS ? (int64_t)retry_ms : FIRST_RETRY_MS,
        .busy_retry_ms = retry_ms < BUSY_RETRY_MS ? (int64_t)retry_ms : BUSY_RETRY_MS,
        .lost_retry_ms = (int64_t)retry_ms,
        .cancel_fd = -1,
    };
    api->http.endpoint = &api->endpoint;
    *out = TAKE(api);
    return 0;
}

void api_close(struct api *api)
{
    if (api)
        http_client_free(&api->http);
    free(api);
}

struct api_limits *api_limits(struct api *api)
{
    return &api->limits;
}

bool api_was_unreachable(const struct error *err)
{
    return err->kind == ERROR_UNAVAILABLE && err->errnum != 0;
}

bool api_may_have_acted(const struct api *api)
{
    return api->in_doubt;
}

int api_error_from_json(const json_t *error, struct error *err)
{
    const char *code = json_string_value(json_object_get(error, "code"));
    const char *message = json_string_value(json_object_get(error, "message"));
    enum error_kind kind = ERROR_INTERNAL;
    for (int each = ERROR_CANCELLED; code && each <= ERROR_UNAUTHENTICATED; each++) {
        if (text_equal(error_kind_name(error_kind_from_code(each)), code))
            kind = error_kind_from_code(each);
    }
    return error_set(err, kind, "%s%s", message ? message : "the API gave no reason",
                     kind == ERROR_UNAUTHENTICATED ? "; check BERTH_API_KEY" : "");
}

/* Says where and what to do, if the network is at fault. */
static int explain(const struct api *api, struct error *err)
{
    if (!api_was_unreachable(err))
        return -1;
    int errnum = err->errnum;
    if (api->reached)
        return error_wrap(err, "lost the API at %s", api->endpoint.url);
    error_set(err, ERROR_UNAVAILABLE, "cannot reach the API at %s (%s): %s", api->endpoint.url,
              err->message,
              endpoint_is_loopback(&api->endpoint)
                  ? "start it with 'sudo berth up', or set BERTH_URL"
                  : "check BERTH_URL");
    err->errnum = errnum;
    return -1;
}

static json_t *read_reply(struct api *api, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    const char *piece = NULL;
    ssize_t size;
    while (text.size <= REPLY_MAX && (size = http_receive(&api->http, &piece, err)) != 0) {
        if (size < 0)
            return NULL;
        buffer_append(&text, piece, (size_t)size);
    }
    if (buffer_check(&text, err) < 0)
        return NULL;
    json_t *reply = text.size ? json_loadb(text.data, text.size, 0, NULL) : json_object();
    if (!reply)
        error_set(err, ERROR_INTERNAL,
                  "what answers at %s is not Berth's API: its reply is no JSON", api->endpoint.url);
    return reply;
}

static int read_refusal(struct api *api, struct error *err)
{
    json_auto_t *reply = read_reply(api, err);
    const json_t *error = json_object_get(reply, "error");
    if (json_is_object(error)) {
        api->unanswered = false;
        return api_error_from_json(error, err);
    }
    /* Not from the API itself, then, but perhaps from a proxy that cannot reach it. */
    int status = api->http.status;
    bool absent = status >= HTTP_STATUS_BAD_GATEWAY && status <= HTTP_STATUS_GATEWAY_TIMEOUT;
    return error_set(err, absent ? ERROR_UNAVAILABLE : ERROR_INTERNAL,
                     "%s answered with HTTP status %d", api->endpoint.url, status);
}

static int write_request(const struct api *api, const struct api_request *request, json_t *fields,
                         struct buffer *out, struct error *err)
{
    AUTO(buffer_free) struct buffer body = {0};
    json_auto_t *rest = json_copy(fields);
    if (!rest)
        return error_no_memory(err);
    if (route_write_path(request->route, api->endpoint.prefix, rest, out, err) < 0)
        return -1;
    if (request->upload || !route_takes_body(request->route))
        route_write_query(rest, out);
    else if (protojson_write_value(rest, &body, err) < 0)
        return -1;

    buffer_printf(out, " HTTP/1.1\r\nHost: %s\r\nUser-Agent: berth/" BERTH_VERSION "\r\n",
                  api->endpoint.authority);
    buffer_printf(out, "Authorization: Bearer %s\r\n", api->key);
    if (*api->project)
        buffer_printf(out, "Berth-Project: %s\r\n", api->project);
    if (request->idempotency_key)
        buffer_printf(out, "Idempotency-Key: %s\r\n", request->idempotency_key);
    if (request->upload)
        buffer_append_text(
            out, "Content-Type: application/octet-stream\r\nTransfer-Encoding: chunked\r\n");
    else if (body.size > 0)
        buffer_printf(out, "Content-Type: application/json\r\nContent-Length: %zu\r\n", body.size);
    buffer_printf(out, "%s\r\n", request->headers ? request->headers : "");
    buffer_append(out, body.data, body.size);
    return buffer_check(out, err);
}

int api_upload(struct api *api, const void *data, size_t size, struct error *err)
{
    int sent = size > 0 ? http_send_chunk(&api->http, data, size, err) : 1;
    return sent > 0 ? 0 : sent == 0 ? read_refusal(api, err) : -1;
}

/* Waits for the head of the reply. Only a call that is already slow asks for progress. */
static int await_status(struct api *api, struct progress *progress, struct error *err)
{
    int64_t deadline_ms = api->http.limits.deadline_ms;
    for (;;) {
        bool looks = progress->due_ms < deadline_ms;
        api->http.limits.deadline_ms = looks ? progress->due_ms : deadline_ms;
        int status = http_receive_status(&api->http, err);
        api->http.limits.deadline_ms = deadline_ms;
        if (status >= 0 || !looks || err->kind != ERROR_DEADLINE)
            return status;
        progress_report(progress, api->limits.cancel_fd);
    }
}

static int try_once(struct api *api, const struct api_request *request, const struct buffer *text,
                    struct progress *progress, struct error *err)
{
    int64_t timeout_ms = api->limits.timeout_ms;
    api->http.limits = (struct wait_limits){
        .deadline_ms = timeout_ms ? clock_now_ms() + timeout_ms : CLOCK_NEVER,
        .cancel_fd = api->limits.cancel_fd,
    };
    if (http_begin(&api->http, err) < 0)
        return -1;
    api->reached = api->unanswered = true;
    if (http_send(&api->http, text->data, text->size, err) < 0)
        return -1;
    api->uploading = request->upload != NULL;
    if (request->upload && (request->upload(api, request->context, err) < 0 ||
                            http_send_chunk(&api->http, NULL, 0, err) < 0))
        return -1;
    int status = await_status(api, progress, err);
    if (status < 0)
        return -1;
    return status < HTTP_STATUS_MULTIPLE_CHOICES ? 0 : read_refusal(api, err);
}

int api_back_off(struct api *api, int64_t failing_since_ms, struct error *err)
{
    int64_t pause_ms = BACK_OFF_LEAST_MS + (clock_now_ms() - failing_since_ms) / 4;
    struct pollfd cancel = {.fd = api->limits.cancel_fd, .events = POLLIN};
    if (poll(&cancel, 1, pause_ms < BACK_OFF_MOST_MS ? (int)pause_ms : BACK_OFF_MOST_MS) > 0)
        return error_set(err, ERROR_CANCELLED, "interrupted");
    return 0;
}

static int64_t retry_time_ms(const struct api *api, const struct error *err)
{
    if (api->uploading)
        return 0;
    /* A command that has begun should not end for want of a moment's patience. */
    unsigned wait = error_retry_seconds(err);
    if (wait > 0 && wait <= RATE_WAIT_MOST_SECONDS)
        return api->limits.lost_retry_ms;
    if (err->kind != ERROR_UNAVAILABLE)
        return 0;
    if (!api_was_unreachable(err))
        return api->limits.busy_retry_ms;
    return api->reached ? api->limits.lost_retry_ms : api->limits.first_retry_ms;
}

/* With `out_reply`, reads the whole reply too, so that losing it leads to another try. */
static int exchange(struct api *api, struct api_request request, json_t *fields, json_t **out_reply,
                    struct error *err)
{
    char key[ID_SIZE];
    if (route_is_change(request.route) && !request.idempotency_key && !request.keyless &&
        !request.upload) {
        id_generate(key);
        request.idempotency_key = key;
    }
    AUTO(buffer_free) struct buffer text = {0};
    if (write_request(api, &request, fields, &text, err) < 0)
        return -1;
    AUTO(progress_free) struct progress progress = progress_begin(&request);

    api->uploading = api->in_doubt = api->unanswered = false;
    for (int64_t failing_since_ms = 0;;) {
        if (try_once(api, &request, &text, &progress, err) == 0 &&
            (!out_reply || (*out_reply = read_reply(api, err))))
            return 0;
        api->in_doubt |= api->unanswered;
        if (!failing_since_ms)
            failing_since_ms = clock_now_ms();
        if (clock_now_ms() - failing_since_ms >= retry_time_ms(api, err))
            return explain(api, err);
        if (api_back_off(api, failing_since_ms, err) < 0)
            return -1;
    }
}

json_t *api_send(struct api *api, const struct api_request *request, struct error *err)
{
    json_auto_t *fields = route_fields(request->message);
    json_t *reply = NULL;
    return exchange(api, *request, fields, &reply, err) < 0 ? NULL : reply;
}

json_t *api_call(struct api *api, const char *route, const ProtobufCMessage *request,
                 struct error *err)
{
    return api_send(api, &(struct api_request){.route = route, .message = request}, err);
}

int api_start(struct api *api, const struct api_request *request, struct error *err)
{
    json_auto_t *fields = route_fields(request->message);
    return exchange(api, *request, fields, NULL, err);
}

struct connection *api_upgrade(struct api *api, const struct api_request *request,
                               struct buffer *early, struct error *err)
{
    if (api_start(api, request, err) < 0)
        return NULL;
    if (api->http.status != HTTP_STATUS_SWITCHING_PROTOCOLS) {
        error_record(err, ERROR_INTERNAL, "%s did not upgrade the connection", api->endpoint.url);
        return NULL;
    }
    buffer_append(early, api->http.body.data, api->http.body.size);
    return api->http.connection;
}

ssize_t api_receive(struct api *api, const char **out, struct error *err)
{
    ssize_t size = http_receive(&api->http, out, err);
    return size < 0 ? explain(api, err) : size;
}

/* A page holds one array, under the name of what it lists. */
static json_t *page_items(json_t *page)
{
    void *at = json_object_iter(page);
    while (at && !json_is_array(json_object_iter_value(at)))
        at = json_object_iter_next(page, at);
    return json_object_iter_value(at);
}

json_t *api_list(struct api *api, const char *route, const ProtobufCMessage *request,
                 struct error *err)
{
    json_auto_t *items = json_array();
    json_auto_t *fields = route_fields(request);
    int fault = 0;
    if (request && !json_object_get(fields, "page_size") &&
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "page_size"))
        fault = json_object_set_new(fields, "page_size", json_integer(PAGE_SIZE));

    while (!fault) {
        json_auto_t *page = NULL;
        if (exchange(api, (struct api_request){.route = route}, fields, &page, err) < 0)
            return NULL;
        json_t *token = json_object_get(page, "next_page_token");
        fault = json_array_extend(items, page_items(page));
        if (!fault && json_string_length(token) == 0)
            return TAKE(items);
        fault = fault || json_object_set(fields, "page_token", token);
    }
    error_set(err, ERROR_INTERNAL, "cannot gather the list that %s sent", api->endpoint.url);
    return NULL;
}
