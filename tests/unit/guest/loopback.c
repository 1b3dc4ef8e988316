#include "tests/unit/guest/loopback.h"

#include "tests/unit/unit.h"

#include <sys/socket.h>

#include "berth/v1/process.pb-c.h"
#include "lib/sys/clock.h"
#include "services/vm/guest/dial.h"

int loopback_bind(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_return_code(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    return fd;
}

struct guest_channel *loopback_channel(int listener)
{
    struct sockaddr_in address;
    socklen_t size = sizeof(address);
    assert_return_code(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    struct guest_channel *channel = NULL;
    struct error err;
    assert_ok(guest_channel_open_at(NULL, &address, &channel, &err), err);
    return channel;
}

struct guest_call *loopback_call(struct guest_channel *channel, const char *method,
                                 bool streams_replies, int64_t timeout_ms, int cancel_fd)
{
    struct guest_call_spec spec = {
        .service = &berth__v1__process_service__descriptor,
        .method = method,
        .streams_replies = streams_replies,
        .deadline_ms = clock_now_ms() + timeout_ms,
        .cancel_fd = cancel_fd,
    };
    Berth__V1__Empty request = BERTH__V1__EMPTY__INIT;
    struct guest_call *call = NULL;
    struct error err;
    assert_ok(guest_call_open(channel, &spec, &request.base, &call, &err), err);
    return call;
}
