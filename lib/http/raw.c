#include "lib/http/raw.h"

#include <errno.h>
#include <poll.h>

#include "lib/http/request.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"

#define GOODBYE_MS 5000

/* In place of a count. */
#define AGAIN (-2)
#define LOST (-1)

static ssize_t tls_result(ssize_t result)
{
    return result >= 0 ? result : gnutls_error_is_fatal((int)result) ? LOST : AGAIN;
}

static ssize_t socket_result(ssize_t result)
{
    return result >= 0 ? result : errno == EAGAIN || errno == EINTR ? AGAIN : LOST;
}

static int lost(struct error *err)
{
    return error_set(err, ERROR_CANCELLED, "the client has gone");
}

static ssize_t read_once(struct http_request *request, void *data, size_t capacity)
{
    if (!request->tls)
        return socket_result(recv(request->watch->fd, data, capacity, MSG_DONTWAIT));
    /* Many clients end their side with no alert, after which GnuTLS would write no more either. */
    if (gnutls_record_check_pending(request->tls) == 0) {
        ssize_t waiting = socket_result(recv(request->watch->fd, data, 1, MSG_DONTWAIT | MSG_PEEK));
        if (waiting <= 0)
            return waiting;
    }
    return tls_result(gnutls_record_recv(request->tls, data, capacity));
}

ssize_t http_raw_read(struct http_request *request, void *data, size_t capacity, struct error *err)
{
    ssize_t count;
    while ((count = read_once(request, data, capacity)) == AGAIN) {
        if (io_wait(request->watch->fd, POLLIN, CLOCK_NEVER, err) < 0)
            return -1;
    }
    return count == LOST ? lost(err) : count;
}

int http_raw_write(struct http_request *request, const void *data, size_t size, int64_t deadline_ms,
                   struct error *err)
{
    int fd = request->watch->fd;
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)data + done;
        ssize_t count =
            request->tls ? tls_result(gnutls_record_send(request->tls, rest, size - done))
                         : socket_result(send(fd, rest, size - done, MSG_DONTWAIT | MSG_NOSIGNAL));
        if (count == LOST)
            return lost(err);
        if (count != AGAIN)
            done += (size_t)count;
        else if (io_wait(fd, POLLOUT, deadline_ms, err) < 0)
            return -1;
    }
    return 0;
}

void http_raw_end(struct http_request *request)
{
    struct error ignored;
    int64_t deadline_ms = clock_now_ms() + GOODBYE_MS;
    while (request->tls && tls_result(gnutls_bye(request->tls, GNUTLS_SHUT_WR)) == AGAIN &&
           io_wait(request->watch->fd, POLLOUT, deadline_ms, &ignored) == 0)
        continue;
    (void)shutdown(request->watch->fd, SHUT_WR);
}

void http_raw_await_close(struct http_request *request)
{
    struct pollfd watch = {.fd = request->watch->fd};
    (void)TEMP_FAILURE_RETRY(poll(&watch, 1, -1));
}

void http_raw_break(struct http_request *request, bool reset)
{
    const struct sockaddr nobody = {.sa_family = AF_UNSPEC};
    if (reset)
        (void)connect(request->watch->fd, &nobody, sizeof(nobody));
    (void)shutdown(request->watch->fd, SHUT_RDWR);
}
