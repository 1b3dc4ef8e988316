/* The front door before a stand-in for the api, which fails in ways that a healthy guest will not.
 * tests/e2e/http covers the rest. */

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>

#include "berth/v1/file.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/config/config.h"
#include "lib/http/listener.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"
#include "services/api/http/front.h"
#include "services/api/http/native.h"
#include "services/api/http/openapi.h"
#include "services/api/http/routes.h"
#include "tests/unit/http/peer.h"

#define HEAD(line) line " HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer k\r\nConnection: close\r\n"

static struct {
    char home[PATH_MAX];
    uint16_t port;
    struct rpc_server *api;
    struct http_front *front;
    atomic_int received;
    atomic_int cancellations;
} rig = {.home = "/tmp/berth-front-XXXXXX"};

static int read_file(struct rpc_call *call, const Berth__V1__ReadFileRequest *request,
                     struct error *err)
{
    Berth__V1__FileChunk chunk = BERTH__V1__FILE_CHUNK__INIT;
    chunk.data = request->path;
    if (rpc_call_send(call, &chunk.base, err) < 0)
        return -1;
    return error_set(err, ERROR_UNAVAILABLE, "the VM is gone");
}

static int write_file(struct rpc_call *call, struct error *err)
{
    Berth__V1__WriteFileRequest *part;
    int received;
    while ((received = rpc_call_receive(call, &part, err)) > 0) {
        rig.received += (int)part->data.len;
        if (text_equal(part->sandbox_id, "full"))
            return error_errno(err, ENOSPC, "write /x");
    }
    rig.cancellations += received < 0;
    return error_set(err, ERROR_EXHAUSTED, "too many calls");
}

static int attach(struct rpc_call *call, const Berth__V1__AttachRequest *request, struct error *err)
{
    Berth__V1__ProcessEvent event = BERTH__V1__PROCESS_EVENT__INIT;
    event.id = "1\nevent: exit";
    event.event_case = BERTH__V1__PROCESS_EVENT__EVENT_STDERR;
    if (!*request->last_event_id && rpc_call_send(call, &event.base, err) < 0)
        return -1;
    if (request->no_follow)
        return error_set(err, ERROR_NOT_FOUND, "forgotten");
    int result = io_wait(rpc_call_cancel_fd(call, err), POLLIN, CLOCK_NEVER, err);
    rig.cancellations++;
    return result;
}

static const struct rpc_method file_methods[] = {
    RPC_SERVER_STREAM("ReadFile", read_file), RPC_STREAM("WriteFile", write_file), {0}};
static const struct rpc_method process_methods[] = {RPC_SERVER_STREAM("Attach", attach), {0}};
static const struct rpc_service services[] = {
    {.descriptor = &berth__v1__file_service__descriptor, .methods = file_methods},
    {.descriptor = &berth__v1__process_service__descriptor, .methods = process_methods},
};

static const struct door *const doors[DOOR_COUNT] = {[DOOR_NATIVE] = &native_door};

static int set_up(void **state)
{
    struct error err;
    char text[PATH_MAX];
    assert_non_null(mkdtemp(rig.home));
    setenv("BERTH_HOME", rig.home, 1);
    assert_int_equal(close(listener_open("127.0.0.1:0", &rig.port, &err)), 0);
    text_format(text, sizeof(text), "127.0.0.1:%u", rig.port);
    setenv("BERTH_LISTEN", text, 1);

    assert_ok(config_load(&err), err);
    assert_ok(config_grpc_target("api", text, &err), err);
    assert_ok(rpc_server_new(text, NULL, &rig.api, &err), err);
    for (size_t i = 0; i < COUNT_OF(services); i++)
        assert_ok(rpc_server_add(rig.api, &services[i], &err), err);
    assert_ok(rpc_server_start(rig.api, &err), err);
    rpc_server_set_ready(rig.api, true);
    assert_ok(http_front_start(NULL, doors, &rig.front, &err), err);
    return 0;
}

static int tear_down(void **state)
{
    struct error err;
    rpc_server_free(rig.api, 0);
    http_front_stop(rig.front);
    return file_remove_tree(rig.home, &err);
}

static void every_call_of_a_public_service_has_a_route(void **state)
{
    for (const struct native_route *route = routes; route->method; route++) {
        for (unsigned i = 0; i < route->service->n_methods; i++) {
            const char *name = route->service->methods[i].name;
            const struct native_route *other = routes;
            while (other->method && !text_equal(other->call, name) &&
                   !(other->events_call && text_equal(other->events_call, name)))
                other++;
            if (!other->method)
                fail_msg("%s has no route", name);
        }
    }
}

static void a_download_that_breaks_off_has_no_last_chunk(void **state)
{
    const char *seen = peer_ask(rig.port, HEAD("GET /v1/sandboxes/a/files?path=half") "\r\n");
    assert_has(seen, "Transfer-Encoding: chunked");
    assert_has(seen, "4\r\nhalf\r\n");
    assert_null(strstr(seen, "\r\n0\r\n"));
}

static void an_upload_that_breaks_off_is_cancelled(void **state)
{
    rig.received = rig.cancellations = 0;
    int fd = peer_connect(rig.port);
    peer_send(fd, HEAD("PUT /v1/sandboxes/a/files?path=x") "Content-Length: 9\r\n\r\nhalf");
    assert_eventually(rig.received == 4);
    drop_fd(&fd);
    assert_eventually(rig.cancellations == 1);
}

static void a_full_disk_is_told_from_a_limit(void **state)
{
    const char *seen = peer_ask(rig.port, HEAD("PUT /v1/sandboxes/a/files?path=x") "\r\n");
    assert_has(seen, " 429 ");
    assert_has(seen, "Retry-After: ");

    AUTO(drop_fd) int fd = peer_connect(rig.port);
    peer_send(fd, HEAD("PUT /v1/sandboxes/full/files?path=x") "Content-Length: 99999999\r\n\r\n");
    struct pollfd answered = {.fd = fd, .events = POLLIN};
    for (int sent = 0; sent < PATIENCE_MS / 10 && poll(&answered, 1, 10) == 0; sent++)
        peer_send(fd, "more");
    AUTO(buffer_free) struct buffer refusal = {0};
    assert_has(peer_read(fd, NULL, &refusal), " 507 ");
    assert_has(refusal.data, "write /x: No space left");
}

static void a_late_error_is_an_event_and_an_id_cannot_forge_one(void **state)
{
    const char *seen =
        peer_ask(rig.port, HEAD("GET /v1/sandboxes/a/processes/1/events?no_follow") "\r\n");
    assert_has(seen, "\r\nevent: stderr\ndata: {");
    assert_null(strstr(seen, "\nevent: exit"));
    assert_has(seen, "event: error\ndata: {\"error\":{\"code\":\"not_found\"");
    assert_has(seen, "\r\n0\r\n\r\n");
}

static void a_silent_stream_answers_and_is_cancelled_when_left(void **state)
{
    rig.cancellations = 0;
    AUTO(buffer_free) struct buffer seen = {0};
    int fd = peer_connect(rig.port);
    peer_send(fd, HEAD("GET /v1/sandboxes/a/processes/1/events") "Last-Event-ID: 7\r\n\r\n");
    assert_has(peer_read(fd, ": heartbeat\n\n", &seen), "text/event-stream");
    assert_null(strstr(seen.data, "stderr"));
    drop_fd(&fd);
    assert_eventually(rig.cancellations == 1);
}

static void an_api_that_is_not_ready_is_503(void **state)
{
    assert_has(peer_ask(rig.port, HEAD("GET /healthz") "\r\n"), " 200 ");
    rpc_server_set_ready(rig.api, false);
    assert_has(peer_ask(rig.port, HEAD("GET /healthz") "\r\n"), " 503 ");
    assert_has(peer_ask(rig.port, HEAD("GET /v1/sandboxes/a/files") "\r\n"), "Retry-After: ");
    rpc_server_set_ready(rig.api, true);
}

static void the_document_has_the_protos_comments(void **state)
{
    struct error err;
    AUTO(buffer_free) struct buffer document = {0};
    assert_ok(openapi_write(&document, &err), err);
    assert_has(document.data, "Describes the path itself, even if it is a link.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_of_a_public_service_has_a_route),
        cmocka_unit_test(a_download_that_breaks_off_has_no_last_chunk),
        cmocka_unit_test(an_upload_that_breaks_off_is_cancelled),
        cmocka_unit_test(a_full_disk_is_told_from_a_limit),
        cmocka_unit_test(a_late_error_is_an_event_and_an_id_cannot_forge_one),
        cmocka_unit_test(a_silent_stream_answers_and_is_cancelled_when_left),
        cmocka_unit_test(an_api_that_is_not_ready_is_503),
        cmocka_unit_test(the_document_has_the_protos_comments),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
