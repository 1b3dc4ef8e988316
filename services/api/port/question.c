#include "services/api/port/question.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/port/pass.h"

#define PORT_MARK "${PORT}"

static const char *const hop_headers[] = {
    "Connection",        "Content-Length", "Keep-Alive", "Proxy-Connection", "TE", "Trailer",
    "Transfer-Encoding", "Upgrade",        NULL};

static const char *const own_headers[] = {"Berth-Port-Token",
                                          "Berth-Project",
                                          "E2b-Sandbox-Id",
                                          "E2b-Sandbox-Port",
                                          "E2B-Traffic-Access-Token",
                                          "Expect",
                                          "Host",
                                          "Proxy-Authorization",
                                          NULL};

struct writer {
    struct http_request *request;
    struct buffer *out;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

bool question_is_hop_header(const char *name)
{
    return is_among(name, hop_headers);
}

static void write_cookies(const struct writer *writer, const char *cookies)
{
    size_t count = 0;
    for (char *item; (item = pass_next_item(&cookies, ";", http_arena(writer->request)));) {
        if (!strstr(item, PASS_TOKEN_NAME "="))
            buffer_printf(writer->out, "%s%s", count++ ? "; " : "Cookie: ", text_trim(item));
    }
    if (count > 0)
        buffer_append_text(writer->out, "\r\n");
}

static void write_header(void *context, const char *name, const char *given)
{
    const struct writer *writer = context;
    char *copy = arena_strdup(http_arena(writer->request), given);
    const char *value = copy ? text_trim(copy) : "";
    if (is_among(name, hop_headers) || is_among(name, own_headers) || pass_is_credential(value))
        return;
    /* A Referer may hold the token too. */
    if (!strstr(value, PASS_TOKEN_NAME "="))
        buffer_printf(writer->out, "%s: %s\r\n", name, value);
    else if (strcasecmp(name, "Cookie") == 0)
        write_cookies(writer, value);
}

static void write_masked_host(const char *mask, uint16_t port, struct buffer *out)
{
    while (*mask) {
        const char *rest = text_after(mask, PORT_MARK);
        if (rest)
            buffer_printf(out, "%u", port);
        else if (isgraph((unsigned char)*mask))
            buffer_append(out, mask, 1);
        mask = rest ? rest : mask + 1;
    }
}

void question_write_head(struct http_request *request, const struct question *question,
                         struct buffer *out)
{
    const char *host = http_header(request, "Host") ?: "localhost";
    buffer_printf(out, "%s %s%s%s HTTP/1.1\r\nHost: ", http_method(request), http_path(request),
                  *question->query ? "?" : "", question->query);
    if (question->mask_host)
        write_masked_host(question->mask_host, question->port, out);
    else
        buffer_append_text(out, host);
    buffer_append_text(out, "\r\n");
    http_each_header(request, write_header, &(struct writer){request, out});

    /* A proxy in front knows these better. */
    if (!http_header(request, "X-Forwarded-Host"))
        buffer_printf(out, "X-Forwarded-Host: %s\r\n", host);
    if (!http_header(request, "X-Forwarded-Proto"))
        buffer_printf(out, "X-Forwarded-Proto: %s\r\n", http_is_tls(request) ? "https" : "http");

    if (question->chunked)
        buffer_append_text(out, "Transfer-Encoding: chunked\r\n");
    else if (http_header(request, "Content-Length"))
        buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", http_declared_size(request));
    if (question->upgrades)
        buffer_append_text(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    else
        buffer_append_text(out, "Connection: close\r\n\r\n");
}
