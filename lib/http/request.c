#include "lib/http/request.h"

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>
#include <strings.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

struct header_search {
    const char *name;
    struct buffer values;
    unsigned count;
};

static enum MHD_Result gather(void *argument, enum MHD_ValueKind kind, const char *name,
                              const char *value)
{
    struct header_search *search = argument;
    if (strcasecmp(name, search->name) == 0)
        buffer_printf(&search->values, "%s%s", search->count++ ? ", " : "", value ? value : "");
    return MHD_YES;
}

const char *http_header(struct http_request *request, const char *name)
{
    struct header_search search = {.name = name};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, gather, &search);
    request->arena.failed |= search.values.failed;
    char *value =
        search.count ? arena_copy(&request->arena, search.values.data, search.values.size) : NULL;
    buffer_free(&search.values);
    return value ? text_trim(value) : NULL;
}

bool http_header_has(struct http_request *request, const char *name, const char *item)
{
    for (const char *at = http_header(request, name); at; at = strchr(at, ',')) {
        at += strspn(at, ", \t");
        size_t length = strcspn(at, ",; \t");
        if (length == strlen(item) && strncasecmp(at, item, length) == 0)
            return true;
    }
    return false;
}

struct header_visit {
    void (*visit)(void *context, const char *name, const char *value);
    void *context;
};

static enum MHD_Result visit_header(void *argument, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    const struct header_visit *each = argument;
    each->visit(each->context, name, value ? value : "");
    return MHD_YES;
}

void http_each_header(struct http_request *request,
                      void (*visit)(void *context, const char *name, const char *value),
                      void *context)
{
    struct header_visit each = {visit, context};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, visit_header, &each);
}

static enum MHD_Result check_field(void *out_malformed, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    bool malformed = !*name;
    for (; *name; name++)
        malformed |= !isalnum((unsigned char)*name) && !strchr("!#$%&'*+-.^_`|~", *name);
    for (; value && *value; value++)
        malformed |= iscntrl((unsigned char)*value) && *value != '\t';
    *(bool *)out_malformed |= malformed;
    return MHD_YES;
}

/* To libmicrohttpd, which does not trim a value, "chunked " means a body that never ends. */
static bool is_chunked(const struct http_request *request, const char *coding)
{
    const char *as_read =
        MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, "Transfer-Encoding");
    return strcasecmp(coding, "chunked") == 0 && strcasecmp(as_read, "chunked") == 0;
}

/* libmicrohttpd takes the first of two framings. A proxy in front might take the other, and so be
 * made to pass on a hidden request. */
static unsigned read_framing(struct http_request *request, const char **out_reason)
{
    const char *length = http_header(request, "Content-Length");
    const char *coding = http_header(request, "Transfer-Encoding");
    struct error err;
    if (coding && (length || request->is_http_1_0)) {
        *out_reason = "Transfer-Encoding needs HTTP/1.1, and no Content-Length beside it";
        return MHD_HTTP_BAD_REQUEST;
    }
    if (coding && !is_chunked(request, coding)) {
        *out_reason = "the only Transfer-Encoding is chunked";
        return MHD_HTTP_NOT_IMPLEMENTED;
    }
    if (length && quantity_parse_count(length, &request->declared_size, &err) < 0) {
        *out_reason = "Content-Length must be one number";
        return MHD_HTTP_BAD_REQUEST;
    }
    request->has_body = coding || request->declared_size > 0;
    return 0;
}

static bool read_target(struct http_request *request)
{
    for (const char *at = request->target; *at; at++) {
        if (*at == ' ' || iscntrl((unsigned char)*at))
            return false;
    }
    char *query = strchr(request->target, '?');
    if (query) {
        *query = '\0';
        request->query = query + 1;
    }
    /* A client that takes us for a proxy sends the whole URL. */
    const char *host = text_after(request->target, request->tls ? "https://" : "http://");
    request->path = host ? strchrnul(host, '/') : request->target;
    return request->path[0] == '/';
}

unsigned request_read_head(struct http_request *request, const char *version, size_t size_limit,
                           const char **out_reason)
{
    request->path = request->query = "";
    request->is_http_1_0 = text_equal(version, MHD_HTTP_VERSION_1_0);
    if (MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size > size_limit) {
        *out_reason =
            arena_printf(&request->arena, "the URL and headers are over %zu bytes", size_limit);
        return MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
    }

    bool malformed = false;
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, check_field, &malformed);
    const char *host = http_header(request, "Host");
    check_field(&malformed, MHD_HEADER_KIND, request->method, NULL);
    if (malformed)
        *out_reason = "the method, or a header's name or value, has a character that it may not";
    else if (host ? strchr(host, ',') != NULL : !request->is_http_1_0)
        *out_reason = "a request needs one Host header";
    else if (!read_target(request))
        *out_reason = "the URL must start with a slash, and have its spaces escaped";
    else
        return read_framing(request, out_reason);
    return MHD_HTTP_BAD_REQUEST;
}

struct arena *http_arena(struct http_request *request)
{
    return &request->arena;
}

const char *http_method(const struct http_request *request)
{
    return request->method;
}

const char *http_path(const struct http_request *request)
{
    return request->path;
}

const char *http_query(const struct http_request *request)
{
    return request->query;
}

bool http_is_tls(const struct http_request *request)
{
    return request->tls != NULL;
}

bool http_is_local(const struct http_request *request)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {0}, own = {0};
    if (getpeername(request->watch->fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0 ||
        getsockname(request->watch->fd, &own.any, &(socklen_t){sizeof(own)}) < 0)
        return false;
    if (peer.any.sa_family == AF_INET)
        return ntohl(peer.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
               peer.v4.sin_addr.s_addr == own.v4.sin_addr.s_addr;
    const struct in6_addr *v6 = &peer.v6.sin6_addr;
    return IN6_ARE_ADDR_EQUAL(v6, &own.v6.sin6_addr) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

uint64_t http_declared_size(const struct http_request *request)
{
    return request->declared_size;
}

void http_allow_long_body(struct http_request *request)
{
    watch_set_deadline(request->watch, CLOCK_NEVER);
}

void http_on_hangup(struct http_request *request, void (*cancel)(void *), void *argument)
{
    watch_set_hangup(request->watch, cancel, argument);
}

unsigned request_pause_stall_timer(struct http_request *request)
{
    unsigned seconds =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_TIMEOUT)
            ->connection_timeout;
    MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    return seconds;
}

void request_resume_stall_timer(struct http_request *request, unsigned seconds)
{
    /* After a time with no limit, the count starts afresh. */
    MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}
