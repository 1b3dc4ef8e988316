#include "cli/client/connection.h"

#include <curl/curl.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "cli/library.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"

#define CONNECT_TIMEOUT_MS 10000
/* A call may rightly be silent for minutes, so only probes can tell that its server is gone. */
#define PROBE_SECONDS 10
#define PROBE_COUNT 3

#define CURL_CALLS(X)                                                                              \
    X(curl_easy_init)                                                                              \
    X(curl_easy_setopt)                                                                            \
    X(curl_easy_perform)                                                                           \
    X(curl_easy_getinfo)                                                                           \
    X(curl_easy_send)                                                                              \
    X(curl_easy_recv)                                                                              \
    X(curl_easy_cleanup)

/* Parentheses around a call keep curl.h's macros of the same names away. */
struct curl_calls {
    CURL_CALLS(LIBRARY_POINTER)
};

struct connection {
    int fd;
    CURL *handle; /* if set, it owns `fd` */
    struct curl_calls curl;
    char curl_message[CURL_ERROR_SIZE];
};

int connection_failure(int errnum, struct error *err)
{
    char text[128];
    error_set(err, ERROR_UNAVAILABLE, "%s", strerror_r(errnum, text, sizeof(text)));
    err->errnum = errnum;
    return -1;
}

int connection_wait(struct connection *connection, short events, struct wait_limits limits,
                    struct error *err)
{
    struct pollfd watch[] = {{.fd = connection->fd, .events = events},
                             {.fd = limits.cancel_fd, .events = POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(watch, 2, clock_poll_timeout(limits.deadline_ms))) < 0)
        return error_errno(err, errno, "wait for the API");
    if (watch[1].revents)
        return error_set(err, ERROR_CANCELLED, "interrupted");
    return watch[0].revents ? 0 : error_set(err, ERROR_DEADLINE, "the API did not answer in time");
}

static int dial(struct connection *connection, const struct addrinfo *address,
                struct wait_limits limits, struct error *err)
{
    drop_fd(&connection->fd);
    connection->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection->fd < 0 || (connect(connection->fd, address->ai_addr, address->ai_addrlen) < 0 &&
                               errno != EINPROGRESS))
        return connection_failure(errno, err);

    int64_t deadline_ms = clock_now_ms() + CONNECT_TIMEOUT_MS;
    if (deadline_ms < limits.deadline_ms)
        limits.deadline_ms = deadline_ms;
    if (connection_wait(connection, POLLOUT, limits, err) < 0)
        return err->kind == ERROR_DEADLINE ? connection_failure(ETIMEDOUT, err) : -1;
    int fault = 0;
    (void)getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &fault, &(socklen_t){sizeof(fault)});
    return fault ? connection_failure(fault, err) : 0;
}

static int open_socket(struct connection *connection, const struct endpoint *endpoint,
                       struct wait_limits limits, struct error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    int fault = getaddrinfo(endpoint->host, endpoint->port, &hints, &addresses);
    if (fault != 0) {
        connection_failure(EHOSTUNREACH, err);
        return error_wrap(err, "%s", gai_strerror(fault));
    }
    int result = -1;
    for (struct addrinfo *each = addresses; each && result < 0; each = each->ai_next)
        result = dial(connection, each, limits, err);
    freeaddrinfo(addresses);
    return result;
}

static int curl_failure(const struct connection *connection, CURLcode code, struct error *err)
{
    error_set(err, ERROR_UNAVAILABLE, "%s",
              *connection->curl_message ? connection->curl_message : "the connection was lost");
    err->errnum = ECONNRESET;
    /* Trying again mends no certificate. */
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return error_set(err, ERROR_PRECONDITION, "%s (BERTH_CA_FILE names the CAs to trust)",
                         err->message);
    return -1;
}

static int open_with_curl(struct connection *connection, const struct endpoint *endpoint,
                          struct error *err)
{
    static const char *const names[] = {CURL_CALLS(LIBRARY_NAME) NULL};
    const struct curl_calls *curl = &connection->curl;
    if (library_load("libcurl.so.4", names, &connection->curl, err) < 0)
        return -1;
    CURL *handle = connection->handle = curl->curl_easy_init();
    if (!handle)
        return error_no_memory(err);

    (curl->curl_easy_setopt)(handle, CURLOPT_URL, endpoint->url);
    (curl->curl_easy_setopt)(handle, CURLOPT_CONNECT_ONLY, 1L);
    (curl->curl_easy_setopt)(handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
    (curl->curl_easy_setopt)(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    (curl->curl_easy_setopt)(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    (curl->curl_easy_setopt)(handle, CURLOPT_ERRORBUFFER, connection->curl_message);
    if (endpoint_is_loopback(endpoint))
        (curl->curl_easy_setopt)(handle, CURLOPT_NOPROXY, "*");
    const char *trusted = config_text("BERTH_CA_FILE", NULL);
    if (trusted)
        (curl->curl_easy_setopt)(handle, CURLOPT_CAINFO, trusted);

    CURLcode code = curl->curl_easy_perform(handle);
    if (code == CURLE_OK)
        code = (curl->curl_easy_getinfo)(handle, CURLINFO_ACTIVESOCKET, &connection->fd);
    return code == CURLE_OK ? 0 : curl_failure(connection, code, err);
}

static bool needs_curl(const struct endpoint *endpoint)
{
    bool proxy = getenv("http_proxy") || getenv("all_proxy") || getenv("ALL_PROXY");
    return endpoint->tls || (proxy && !endpoint_is_loopback(endpoint));
}

static void tune(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS},
        {IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS},
        {IPPROTO_TCP, TCP_KEEPCNT, PROBE_COUNT},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        (void)setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

int connection_open(const struct endpoint *endpoint, struct wait_limits limits,
                    struct connection **out, struct error *err)
{
    struct connection *connection = calloc(1, sizeof(*connection));
    if (!connection)
        return error_no_memory(err);
    connection->fd = -1;
    int result = needs_curl(endpoint) ? open_with_curl(connection, endpoint, err)
                                      : open_socket(connection, endpoint, limits, err);
    if (result < 0) {
        connection_close(connection);
        return -1;
    }
    tune(connection->fd);
    *out = connection;
    return 0;
}

struct connection *connection_adopt(int fd)
{
    struct connection *connection = calloc(1, sizeof(*connection));
    if (!connection) {
        drop_fd(&fd);
        return NULL;
    }
    connection->fd = fd;
    tune(fd);
    return connection;
}

int connection_fd(const struct connection *connection)
{
    return connection->fd;
}

static ssize_t socket_result(ssize_t count, struct error *err)
{
    if (count >= 0)
        return count;
    return errno == EAGAIN || errno == EINTR ? CONNECTION_AGAIN : connection_failure(errno, err);
}

static ssize_t curl_result(const struct connection *connection, CURLcode code, size_t count,
                           struct error *err)
{
    if (code == CURLE_OK)
        return (ssize_t)count;
    return code == CURLE_AGAIN ? CONNECTION_AGAIN : curl_failure(connection, code, err);
}

ssize_t connection_send(struct connection *connection, const void *data, size_t size,
                        struct error *err)
{
    if (!connection->handle)
        return socket_result(send(connection->fd, data, size, MSG_NOSIGNAL), err);
    size_t count = 0;
    CURLcode code = connection->curl.curl_easy_send(connection->handle, data, size, &count);
    return curl_result(connection, code, count, err);
}

ssize_t connection_receive(struct connection *connection, void *data, size_t size,
                           struct error *err)
{
    if (!connection->handle)
        return socket_result(recv(connection->fd, data, size, 0), err);
    size_t count = 0;
    CURLcode code = connection->curl.curl_easy_recv(connection->handle, data, size, &count);
    return curl_result(connection, code, count, err);
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    if (connection->handle)
        connection->curl.curl_easy_cleanup(connection->handle);
    else
        drop_fd(&connection->fd);
    free(connection);
}
