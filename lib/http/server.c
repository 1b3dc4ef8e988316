#include "lib/http/server.h"

#include <gnutls/abstract.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/http/acceptor.h"
#include "lib/http/certificate.h"
#include "lib/http/listener.h"
#include "lib/http/request.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"
#include "lib/trace/trace.h"

/* libmicrohttpd's memory for a connection: the head, and the buffers that bodies pass through. */
#define CONNECTION_MEMORY (128 * 1024UL)

#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct http_server {
    struct http_limits limits;
    struct http_application application;
    struct http_tls tls;
    struct certificate *certificate; /* once serving, only the TLS daemon's own thread has it */
    int listener;
    uint16_t port;
    struct watchdog *watchdog;
    struct MHD_Daemon *plain_daemon, *tls_daemon;
    struct acceptor *acceptor;
};

struct client {
    struct watch watch;
    gnutls_session_t tls; /* or NULL */
    struct certificate *certificate;
};

static void await_request(const struct http_server *server, struct watch *watch)
{
    watch_set_deadline(watch, clock_now_ms() + server->limits.request_ms);
}

static void secure(struct http_server *server, struct client *client, gnutls_session_t session)
{
    struct error err;
    if (certificate_refresh(&server->tls, &server->certificate, &err) < 0)
        log_warn("keeping the earlier certificate: %s", err.message);
    client->tls = session;
    client->certificate = certificate_present(server->certificate, session);
}

static void forget(struct client *client)
{
    if (!client)
        return;
    watch_end(&client->watch);
    certificate_drop(&client->certificate);
    free(client);
}

static void on_connection(void *argument, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = argument;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget(TAKE(*slot));
        return;
    }
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct client *client = calloc(1, sizeof(*client));
    if (!client) {
        (void)shutdown(fd, SHUT_RDWR);
        return;
    }
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (tls)
        secure(server, client, tls->tls_session);
    watch_begin(&client->watch, server->watchdog, fd);
    await_request(server, &client->watch);
    *slot = client;
}

/* The only sight of the URL before libmicrohttpd decodes it, which loses %2F and %00. */
static void *on_request_line(void *argument, const char *target, struct MHD_Connection *connection)
{
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct http_request *request = client ? calloc(1, sizeof(*request)) : NULL;
    if (!request)
        return NULL;
    request->connection = connection;
    request->watch = &client->watch;
    request->tls = client->tls;
    request->target = arena_strdup(&request->arena, target ? target : "");
    return request;
}

void *http_hand_over(struct http_request *request, const struct http_application *application)
{
    request->application = application;
    return application->begin(request, application->context);
}

static enum MHD_Result on_head(const struct http_server *server, struct http_request *request,
                               const char *version)
{
    const char *reason = NULL;
    unsigned refusal = request_read_head(request, version, server->limits.head_bytes, &reason);
    if (request->arena.failed)
        return MHD_NO;
    trace_begin(http_header(request, TRACE_HEADER));
    if (refusal)
        server->application.refuse(request, refusal, reason);
    else
        request->state = http_hand_over(request, &server->application);

    if (refusal || (request->status && request->has_body)) {
        response_send_early(request);
        return MHD_NO;
    }
    /* A response that is queued before the request's end would close the connection. */
    return request->status || request->state ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_body(struct http_request *request, const char *data, size_t *size)
{
    request->application->receive(request->state, data, *size);
    *size = 0;
    if (!request->status)
        return MHD_YES;
    response_send_early(request);
    return MHD_NO;
}

static void on_end(struct http_request *request)
{
    watch_set_deadline(request->watch, CLOCK_NEVER);
    if (!request->status)
        request->application->finish(request->state);
}

static enum MHD_Result on_progress(void *server, struct MHD_Connection *connection, const char *url,
                                   const char *method, const char *version, const char *data,
                                   size_t *size, void **slot)
{
    struct http_request *request = *slot;
    if (!request || !request->target)
        return MHD_NO;

    bool ended = request->method && *size == 0;
    enum MHD_Result result = MHD_YES;
    unsigned stall_seconds = request_pause_stall_timer(request);
    if (!request->method) {
        request->method = method;
        result = on_head(server, request, version);
    } else if (!ended) {
        result = on_body(request, data, size);
    } else {
        on_end(request);
    }
    request_resume_stall_timer(request, stall_seconds);
    return ended ? response_queue(request) : result;
}

static void on_completed(void *argument, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode outcome)
{
    const struct http_server *server = argument;
    AUTO(drop_memory) struct http_request *request = TAKE(*slot);
    if (!request)
        return;
    watch_set_hangup(request->watch, NULL, NULL);
    if (request->state)
        request->application->release(request->state);
    await_request(server, request->watch);
    trace_end();
    buffer_free(&request->body);
    arena_wipe(&request->arena);
}

__attribute__((format(printf, 2, 0))) static void log_for_library(void *unused, const char *format,
                                                                  va_list arguments)
{
    char text[512];
    (void)vsnprintf(text, sizeof(text), format, arguments);
    log_debug("http: %s", text_trim(text));
}

/* libmicrohttpd must be given some source of certificates, but each session gets its own. */
static int no_certificate(gnutls_session_t session, const struct gnutls_cert_retr_st *wanted,
                          gnutls_pcert_st **chain, unsigned *chain_length,
                          gnutls_ocsp_data_st **ocsp, unsigned *ocsp_length, gnutls_privkey_t *key,
                          unsigned *flags)
{
    return -1;
}

static int start_daemon(struct http_server *server, bool tls, struct MHD_Daemon **out,
                        struct error *err)
{
    struct MHD_OptionItem tls_options[] = {
        {tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_VERSIONS},
        {MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, (void *)no_certificate},
        {MHD_OPTION_END, 0, NULL},
    };
    // clang-format off
    *out = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ERROR_LOG | (tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_progress, server,
        MHD_OPTION_EXTERNAL_LOGGER, log_for_library, NULL,
        MHD_OPTION_CONNECTION_LIMIT, server->limits.connections,
        MHD_OPTION_CONNECTION_TIMEOUT, server->limits.stall_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_SIZE,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    // clang-format on
    return *out ? 0 : error_set(err, ERROR_INTERNAL, "cannot start an HTTP server");
}

static void admit(void *context, int fd, bool tls)
{
    const struct http_server *server = context;
    const struct sockaddr_in unused = {.sin_family = AF_INET};
    /* The library closes it, even on failure. */
    (void)MHD_add_connection(tls ? server->tls_daemon : server->plain_daemon, fd,
                             (const struct sockaddr *)&unused, sizeof(unused));
}

static int launch(struct http_server *server, const char *address, struct error *err)
{
    bool tls = server->tls.certificate != NULL;
    if (tls && certificate_refresh(&server->tls, &server->certificate, err) < 0)
        return -1;
    server->listener = listener_open(address, &server->port, err);
    if (server->listener < 0 || watchdog_start(&server->watchdog, err) < 0 ||
        start_daemon(server, false, &server->plain_daemon, err) < 0 ||
        (tls && start_daemon(server, true, &server->tls_daemon, err) < 0))
        return -1;
    const struct acceptor_options options = {.listener = server->listener,
                                             .first_byte_ms = tls ? server->limits.request_ms : 0,
                                             .admit = admit,
                                             .context = server};
    return acceptor_start(&options, &server->acceptor, err);
}

int http_server_start_tls(const char *address, const struct http_tls *tls,
                          const struct http_limits *limits,
                          const struct http_application *application, struct http_server **out,
                          struct error *err)
{
    struct http_server *server = malloc(sizeof(*server));
    if (!server)
        return error_no_memory(err);
    *server = (struct http_server){.limits = *limits, .application = *application, .listener = -1};
    if (tls)
        server->tls = *tls;
    if (launch(server, address, err) < 0) {
        http_server_stop(server);
        return -1;
    }
    *out = server;
    return 0;
}

int http_server_start(const char *address, const struct http_limits *limits,
                      const struct http_application *application, struct http_server **out,
                      struct error *err)
{
    return http_server_start_tls(address, NULL, limits, application, out, err);
}

uint16_t http_server_port(const struct http_server *server)
{
    return server->port;
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    acceptor_stop(server->acceptor);
    drop_fd(&server->listener);
    /* This shuts each socket, which the watchdog reports to any handler that is blocked. */
    if (server->plain_daemon)
        MHD_stop_daemon(server->plain_daemon);
    if (server->tls_daemon)
        MHD_stop_daemon(server->tls_daemon);
    watchdog_stop(server->watchdog);
    certificate_drop(&server->certificate);
    free(server);
}
