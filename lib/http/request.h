#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "lib/http/server.h"
#include "lib/http/watchdog.h"
#include "lib/text/buffer.h"

/* Private to lib/http. */

struct response_header {
    struct response_header *next;
    const char *name;
    const char *value;
};

struct http_request {
    struct MHD_Connection *connection;
    struct watch *watch;
    gnutls_session_t tls; /* or NULL */
    struct arena arena;
    const struct http_application *application;
    void *state;

    char *target;
    const char *method; /* NULL until the head has arrived */
    const char *path;
    const char *query;
    bool is_http_1_0;
    bool has_body;
    uint64_t declared_size;

    unsigned status; /* zero until there is a response */
    struct response_header *headers, *last_header;
    struct buffer body; /* all of it, or a stream's latest part */
    size_t body_sent;
    http_producer produce;
    uint64_t stream_size;
    int produced; /* what that last returned */
};

/* Checks the request line and headers, and fills in what they say. Returns zero, or the status to
 * refuse them with. */
unsigned request_read_head(struct http_request *request, const char *version, size_t size_limit,
                           const char **out_reason);

/* Hands the response to libmicrohttpd, once the whole request has been read. */
enum MHD_Result response_queue(struct http_request *request);

/* Sends the response while the client may still be sending. The connection must then be closed. */
void response_send_early(struct http_request *request);

/* Time spent in a handler is not the client's stall. The first returns what the second takes. */
unsigned request_pause_stall_timer(struct http_request *request);
void request_resume_stall_timer(struct http_request *request, unsigned seconds);
