#include "tests/unit/http/peer.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"

int peer_connect(uint16_t port)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof(address)), 0);
    return fd;
}

void peer_send(int fd, const char *text)
{
    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

const char *peer_read(int fd, const char *marker, struct buffer *seen)
{
    int64_t deadline = clock_now_ms() + PATIENCE_MS;
    buffer_append_text(seen, "");
    while (!marker || !strstr(seen->data, marker)) {
        struct error err;
        char part[4096];
        assert_ok(io_wait(fd, POLLIN, deadline, &err), err);
        ssize_t size = read(fd, part, sizeof(part));
        if (size <= 0) {
            assert_has(seen->data, marker ? marker : "");
            break;
        }
        buffer_append(seen, part, (size_t)size);
    }
    return seen->data;
}

const char *peer_ask(uint16_t port, const char *request)
{
    static struct buffer seen;
    buffer_free(&seen);
    AUTO(drop_fd) int fd = peer_connect(port);
    peer_send(fd, request);
    return peer_read(fd, NULL, &seen);
}
