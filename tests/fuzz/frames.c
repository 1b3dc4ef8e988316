/* What an agent sends to its host. Whatever gets through the screen can be passed on as protobuf
 * and as JSON. The first byte chooses the call. */

#include <string.h>
#include <sys/socket.h>

#include "berth/v1/file.pb-c.h"
#include "berth/v1/port.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/json/protojson.h"
#include "lib/rpc/validate.h"
#include "lib/sys/cleanup.h"
#include "services/vm/guest/screen.h"
#include "tests/fuzz/methods.h"
#include "tests/fuzz/target.h"

#define FRAME_LIMIT 200
#define MEMORY_LIMIT 4096

static const ProtobufCServiceDescriptor *const services[] = {
    &berth__v1__agent_service__descriptor, &berth__v1__file_service__descriptor,
    &berth__v1__process_service__descriptor, &berth__v1__tunnel_service__descriptor, NULL};

static void try_reply(const struct wire_frame *frame, const ProtobufCMessageDescriptor *type)
{
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    const ProtobufCMessage *reply = guest_screen(frame, type, MEMORY_LIMIT, &arena, &err);
    if (!reply)
        return;
    ProtobufCBinaryData packed = arena_pack(&arena, reply);
    REQUIRE(validate_wire(type, packed.data, packed.len, &err) == 0);
    AUTO(buffer_free) struct buffer json = {0};
    REQUIRE(protojson_write(reply, &json, &err) == 0 && !strpbrk(json.data, "\r\n"));
}

static void try_status(const struct wire_frame *frame)
{
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    const Berth__V1__CallStatus *status =
        guest_screen(frame, &berth__v1__call_status__descriptor, MEMORY_LIMIT, &arena, &err);
    if (!status)
        return;
    REQUIRE(guest_screen_failure(status, &err) < 0 && !strpbrk(err.message, "\r\n\x1b"));
    REQUIRE(err.kind != ERROR_UNAVAILABLE && err.kind != ERROR_UNAUTHENTICATED);
}

static void try_stream(const uint8_t *data, size_t size, const ProtobufCMessageDescriptor *type)
{
    int fds[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) == 0);
    REQUIRE(send(fds[1], data, size, MSG_DONTWAIT) == (ssize_t)size);
    drop_fd(&fds[1]);

    struct error err;
    AUTO(wire_close) struct wire wire = wire_on(fds[0]);
    struct wire_frame frame;
    for (size_t at = 0; wire_receive(&wire, FRAME_LIMIT, &frame, &err) == 0;) {
        at += 4 + frame.size;
        REQUIRE(frame.size <= FRAME_LIMIT && at <= size);
        REQUIRE(memcmp(frame.data, data + at - frame.size, frame.size) == 0);
        if (frame.type == WIRE_STATUS)
            try_status(&frame);
        else
            try_reply(&frame, type);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const ProtobufCMessageDescriptor *type = method_chosen(services, data[0])->output;
    try_stream(data + 1, size - 1, type);
    /* The same bytes as one frame's body, so that they need no header to match. */
    const struct wire_frame whole = {WIRE_MESSAGE, data + 1, size - 1};
    try_reply(&whole, type);
    try_status(&whole);
    return 0;
}
