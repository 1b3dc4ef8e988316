#include "services/vm/guest/control.h"

#include <poll.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/sys/random.h"
#include "services/vm/guest/call.h"
#include "services/vm/guest/dial.h"

#define SEED_SIZE 64
#define AWAIT_RETRY_MS 50

/* Makes a call of AgentService, for its status alone. */
static int ask(struct guest_channel *channel, const char *method, const ProtobufCMessage *request,
               int64_t deadline_ms, struct error *err)
{
    struct guest_call_spec spec = {
        .service = &berth__v1__agent_service__descriptor,
        .method = method,
        .streams_replies = true,
        .deadline_ms = deadline_ms,
        .cancel_fd = -1,
    };
    Berth__V1__Empty empty = BERTH__V1__EMPTY__INIT;
    AUTO(guest_call_drop) struct guest_call *call = NULL;
    if (guest_call_open(channel, &spec, request ? request : &empty.base, &call, err) < 0)
        return -1;

    int result;
    do {
        AUTO(arena_free) struct arena arena = {0};
        void *reply;
        result = guest_call_receive(call, &arena, &reply, err);
    } while (result > 0);
    return result;
}

int guest_await(struct guest_channel *channel, int64_t deadline_ms, struct error *err)
{
    while (ask(channel, "Hello", NULL, deadline_ms, err) < 0) {
        if (err->kind != ERROR_UNAVAILABLE || guest_channel_check(channel, err) < 0)
            return -1;
        /* The guest refuses connections between raising its link and listening. */
        struct error timeout;
        (void)io_wait(guest_channel_broken_fd(channel), POLLIN, clock_now_ms() + AWAIT_RETRY_MS,
                      &timeout);
        if (clock_now_ms() >= deadline_ms)
            return error_set(err, ERROR_DEADLINE, "timed out: %s", err->message);
    }
    return 0;
}

static int configure(struct guest_channel *channel, const Berth__V1__Identity *identity,
                     uint64_t disk_bytes, bool restored, int64_t deadline_ms, struct error *err)
{
    uint8_t seed[SEED_SIZE];
    random_fill(seed, sizeof(seed));
    Berth__V1__ConfigureAgentRequest request = BERTH__V1__CONFIGURE_AGENT_REQUEST__INIT;
    request.time = clock_unix_ns();
    request.seed = (ProtobufCBinaryData){.len = sizeof(seed), .data = seed};
    request.identity = (Berth__V1__Identity *)identity;
    request.disk_bytes = disk_bytes;
    request.restored = restored;
    return ask(channel, "Configure", &request.base, deadline_ms, err);
}

int guest_configure(struct guest_channel *channel, const Berth__V1__Identity *identity,
                    uint64_t disk_bytes, int64_t deadline_ms, struct error *err)
{
    return configure(channel, identity, disk_bytes, false, deadline_ms, err);
}

int guest_configure_restored(struct guest_channel *channel, const Berth__V1__Identity *identity,
                             uint64_t disk_bytes, int64_t deadline_ms, struct error *err)
{
    return configure(channel, identity, disk_bytes, true, deadline_ms, err);
}

int guest_set_clock(struct guest_channel *channel, int64_t deadline_ms, struct error *err)
{
    Berth__V1__ConfigureAgentRequest request = BERTH__V1__CONFIGURE_AGENT_REQUEST__INIT;
    request.time = clock_unix_ns();
    return ask(channel, "Configure", &request.base, deadline_ms, err);
}

int guest_mount_drive(struct guest_channel *channel, const Berth__V1__AgentDrive *drive,
                      int64_t deadline_ms, struct error *err)
{
    return ask(channel, "MountDrive", &drive->base, deadline_ms, err);
}

int guest_grow_drive(struct guest_channel *channel, const Berth__V1__AgentDrive *drive,
                     int64_t deadline_ms, struct error *err)
{
    return ask(channel, "GrowDrive", &drive->base, deadline_ms, err);
}

int guest_sync(struct guest_channel *channel, int64_t deadline_ms, struct error *err)
{
    return ask(channel, "Sync", NULL, deadline_ms, err);
}

int guest_exercise(struct guest_channel *channel, int64_t deadline_ms, struct error *err)
{
    if (guest_configure(channel, NULL, 0, deadline_ms, err) < 0)
        return -1;
    return ask(channel, "Exercise", NULL, deadline_ms, err);
}
