#include "services/vm/drivers/firecracker/api.h"

#include <llhttp.h>
#include <poll.h>
#include <string.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/sys/unix.h"
#include "lib/text/buffer.h"

#define RESPONSE_MAX 65536

struct response {
    int status; /* zero until it is whole */
    struct buffer body;
};

static void response_free(struct response *response)
{
    buffer_free(&response->body);
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct response *response = parser->data;
    buffer_append(&response->body, data, size);
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    struct response *response = parser->data;
    response->status = parser->status_code;
    return 0;
}

static int gone(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "Firecracker closed its socket");
}

static int read_response(struct fc_api *api, struct response *response, struct error *err)
{
    static const llhttp_settings_t settings = {.on_body = on_body,
                                               .on_message_complete = on_complete};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_RESPONSE, &settings);
    parser.data = response;

    for (size_t total = 0; response->status == 0;) {
        if (io_wait(api->fd, POLLIN, api->deadline_ms, err) < 0)
            return error_set(err, ERROR_DEADLINE, "Firecracker did not answer in time");
        char piece[4096];
        ssize_t count = read(api->fd, piece, sizeof(piece));
        if (count <= 0)
            return gone(err);
        total += (size_t)count;
        if (total > RESPONSE_MAX)
            return error_set(err, ERROR_INTERNAL, "Firecracker sent over %d bytes", RESPONSE_MAX);
        if (llhttp_execute(&parser, piece, (size_t)count) != HPE_OK)
            return error_set(err, ERROR_INTERNAL, "Firecracker sent something that is not HTTP");
    }
    return buffer_check(&response->body, err);
}

/* A request is far smaller than a socket's buffer, so it goes whole or not at all. */
static int send_request(struct fc_api *api, const char *method, const char *path, const char *body,
                        struct error *err)
{
    AUTO(buffer_free) struct buffer request = {0};
    buffer_printf(
        &request,
        "%s %s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s", method,
        path, strlen(body), body);
    if (buffer_check(&request, err) < 0)
        return -1;
    if (unix_send(api->fd, request.data, request.size, NULL, 0) != (ssize_t)request.size)
        return gone(err);
    return 0;
}

/* An answer that has no JSON in it is returned as JSON's null. */
static json_t *call(struct fc_api *api, const char *method, const char *path, const char *body,
                    struct error *err)
{
    log_debug("asking Firecracker: %s %s %s", method, path, body);
    AUTO(response_free) struct response response = {0};
    if (send_request(api, method, path, body, err) < 0 || read_response(api, &response, err) < 0)
        return NULL;
    json_auto_t *answer = json_loadb(response.body.data, response.body.size, 0, NULL);
    if (response.status / 100 == 2)
        return answer ? json_incref(answer) : json_null();
    const char *why = json_string_value(json_object_get(answer, "fault_message"));
    error_record(err, ERROR_INTERNAL, "Firecracker refused %s %s: %s", method, path,
                 why ? why : "no reason");
    return NULL;
}

json_t *fc_api_get(struct fc_api *api, const char *path, struct error *err)
{
    return call(api, "GET", path, "", err);
}

int fc_api_send(struct fc_api *api, const char *method, const char *path, json_t *body,
                struct error *err)
{
    AUTO(drop_memory) char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    if (!text)
        return error_no_memory(err);
    json_auto_t *answer = call(api, method, path, text, err);
    return answer ? 0 : -1;
}

void fc_api_close(struct fc_api *api)
{
    drop_fd(&api->fd);
}
