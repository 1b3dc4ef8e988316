#include "tests/unit/rpc/fixture.h"

#include <poll.h>
#include <stdlib.h>

#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"

static int end_as_asked(const Probe__Note *note, struct error *err)
{
    return note->code ? error_set(err, error_kind_from_code((int)note->code), "%s", note->text) : 0;
}

static int echo(struct rpc_call *call, const Probe__Note *note, Probe__Note *reply,
                struct error *err)
{
    const char *greeting = rpc_call_metadata(call, "greeting");
    if (greeting)
        rpc_call_add_trailer(call, "answer", greeting);
    *reply = *note;
    return end_as_asked(note, err);
}

static int hang(struct rpc_call *call, const Probe__Note *note, Probe__Note *reply,
                struct error *err)
{
    struct fixture *fixture = rpc_call_context(call);
    fixture->deadline_ms = rpc_call_deadline(call);
    fixture->hanging++;
    int fd = rpc_call_cancel_fd(call, err);
    int result = fd < 0 ? -1 : io_wait(fd, POLLIN, CLOCK_NEVER, err);
    fixture->cancellations += rpc_call_cancelled(call);
    fixture->hanging--;
    return result;
}

static int relay(struct rpc_call *call, const Probe__Note *note, Probe__Note *reply,
                 struct error *err)
{
    const struct fixture *fixture = rpc_call_context(call);
    const struct rpc_options options = {.parent = call, .timeout_ms = CLOCK_NEVER};
    return rpc_unary(fixture->stub, "Hang", &note->base, &options, NULL, NULL, err);
}

static int repeat(struct rpc_call *call, const Probe__Note *note, struct error *err)
{
    struct fixture *fixture = rpc_call_context(call);
    for (uint32_t i = 0; i < note->count; i++) {
        if (rpc_call_send(call, &note->base, err) < 0) {
            fixture->cancellations++;
            return -1;
        }
        fixture->sent++;
    }
    return end_as_asked(note, err);
}

static int count(struct rpc_call *call, struct error *err)
{
    struct fixture *fixture = rpc_call_context(call);
    Probe__Note total = PROBE__NOTE__INIT, *note;
    int received;
    while ((received = rpc_call_receive(call, &note, err)) > 0) {
        fixture->received++;
        total.count++;
        if (end_as_asked(note, err) < 0)
            return -1;
    }
    if (received < 0) {
        fixture->cancellations++;
        return -1;
    }
    fixture->clean_ends++;
    return rpc_call_send(call, &total.base, err);
}

static int mirror(struct rpc_call *call, struct error *err)
{
    Probe__Note *note;
    int received;
    while ((received = rpc_call_receive(call, &note, err)) > 0) {
        if (rpc_call_send(call, &note->base, err) < 0)
            return -1;
    }
    return received;
}

static int intercept(struct rpc_call *call, const ProtobufCMessage *request,
                     ProtobufCMessage *reply, struct error *err)
{
    if (rpc_call_metadata(call, "forbid"))
        return error_set(err, ERROR_DENIED, "%s is forbidden", rpc_call_method(call)->name);
    return rpc_call_proceed(call, err);
}

static const struct rpc_method methods[] = {
    RPC_UNARY("Echo", echo),
    RPC_UNARY("Hang", hang),
    RPC_UNARY("Relay", relay),
    RPC_SERVER_STREAM("Repeat", repeat),
    RPC_STREAM("Count", count),
    RPC_STREAM("Mirror", mirror),
    {0},
};

const struct rpc_service probe_service = {&probe__probe__descriptor, methods, intercept, true};

void fixture_start(struct fixture *fixture)
{
    struct error err;
    assert_ok(rpc_server_new(fixture->target, fixture, &fixture->server, &err), err);
    assert_ok(rpc_server_add(fixture->server, &probe_service, &err), err);
    assert_ok(rpc_server_start(fixture->server, &err), err);
}

void fixture_stop(struct fixture *fixture)
{
    rpc_server_free(fixture->server, 0);
    fixture->server = NULL;
}

int fixture_echo(struct fixture *fixture, const struct rpc_options *options, struct error *err)
{
    const Probe__Note note = PROBE__NOTE__INIT;
    return rpc_unary(fixture->stub, "Echo", &note.base, options, &fixture->arena, NULL, err);
}

int fixture_set_up(void **state)
{
    struct fixture *fixture = calloc(1, sizeof(*fixture));
    assert_non_null(fixture);
    *state = fixture;
    TEXT_COPY(fixture->folder, "/tmp/berth-rpc-XXXXXX");
    assert_non_null(mkdtemp(fixture->folder));
    text_format(fixture->target, sizeof(fixture->target), "unix://%s/probe/grpc.sock",
                fixture->folder);
    fixture_start(fixture);
    rpc_server_set_ready(fixture->server, true);

    struct error err;
    fixture->stub.service = &probe__probe__descriptor;
    assert_ok(rpc_channel_new(fixture->target, &fixture->stub.channel, &err), err);
    return 0;
}

int fixture_tear_down(void **state)
{
    struct fixture *fixture = *state;
    fixture_stop(fixture);
    rpc_channel_free(fixture->stub.channel);
    arena_free(&fixture->arena);
    struct error err;
    assert_ok(file_remove_tree(fixture->folder, &err), err);
    free(fixture);
    return 0;
}
