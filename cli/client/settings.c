#include "cli/client/settings.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

/* Copies `text` without the white space around it. What is left must be fit for an HTTP header. */
static bool copy_word(const char *text, char out[SETTINGS_TEXT_SIZE])
{
    char copy[SETTINGS_TEXT_SIZE];
    if (!TEXT_COPY(copy, text))
        return false;
    text_format(out, SETTINGS_TEXT_SIZE, "%s", text_trim(copy));
    for (const char *at = out; *at; at++) {
        if (!isgraph((unsigned char)*at))
            return false;
    }
    return true;
}

static bool split_authority(struct endpoint *endpoint)
{
    bool bracketed = endpoint->authority[0] == '[';
    const char *host = endpoint->authority + bracketed;
    int length = (int)strcspn(host, bracketed ? "]" : ":");
    if (length == 0 || (bracketed && !host[length]))
        return false;
    text_format(endpoint->host, sizeof(endpoint->host), "%.*s", length, host);

    const char *rest = host + length + bracketed;
    if (!*rest)
        return TEXT_COPY(endpoint->port, endpoint->tls ? "443" : "80");
    uint64_t port;
    struct error ignored;
    return *rest == ':' && quantity_parse_count(rest + 1, &port, &ignored) == 0 && port > 0 &&
           port <= UINT16_MAX && TEXT_COPY(endpoint->port, rest + 1);
}

static bool split_url(char *url, struct endpoint *out)
{
    out->tls = strncasecmp(url, "https://", strlen("https://")) == 0;
    char *rest = url;
    if (out->tls || strncasecmp(url, "http://", strlen("http://")) == 0)
        rest = strchr(url, ':') + strlen("://");
    if (strstr(rest, "://") || strpbrk(rest, "@?#"))
        return false;
    for (size_t end = strlen(rest); end > 0 && rest[end - 1] == '/'; end--)
        rest[end - 1] = '\0';

    int length = (int)strcspn(rest, "/");
    text_format(out->authority, sizeof(out->authority), "%.*s", length, rest);
    TEXT_COPY(out->prefix, rest + length);
    return text_format(out->url, sizeof(out->url), "http%s://%s", out->tls ? "s" : "", rest) &&
           split_authority(out);
}

int endpoint_parse(const char *url, struct endpoint *out, struct error *err)
{
    char word[SETTINGS_TEXT_SIZE];
    struct endpoint endpoint = {0};
    if (!copy_word(url, word) || !split_url(word, &endpoint))
        return error_set(err, ERROR_INVALID, "\"%.128s\" is not a URL such as http://%s", url,
                         SETTINGS_DEFAULT_LISTEN);
    *out = endpoint;
    return 0;
}

bool endpoint_is_loopback(const struct endpoint *endpoint)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, endpoint->host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
    if (inet_pton(AF_INET6, endpoint->host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
    return strcasecmp(endpoint->host, "localhost") == 0;
}

int settings_read_home_file(const char *name, struct buffer *out, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", config_home(), name) < 0)
        return -1;
    return file_read(path, SETTINGS_TEXT_SIZE, out, err);
}

int settings_endpoint(struct endpoint *out, struct error *err)
{
    AUTO(buffer_free) struct buffer file = {0};
    const char *source = "BERTH_URL";
    const char *url = config_text(source, NULL);
    if (!url && settings_read_home_file("url", &file, err) == 0) {
        source = "the home's file \"url\"";
        url = file.data;
    }
    if (!url) {
        source = "BERTH_LISTEN";
        url = config_text(source, SETTINGS_DEFAULT_LISTEN);
    }
    return endpoint_parse(url, out, err) < 0 ? error_wrap(err, "%s", source) : 0;
}

static int explain_missing_key(const char *path, struct error *err)
{
    if (err->errnum == ENOENT)
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "there is no API key in %s: start Berth with 'sudo berth up', or set "
                         "BERTH_URL and BERTH_API_KEY",
                         path);
    return error_set(err, ERROR_UNAUTHENTICATED,
                     "cannot read the API key (%s): use sudo, or run 'eval \"$(sudo berth env)\"' "
                     "to set BERTH_API_KEY",
                     err->message);
}

int settings_key(char out[SETTINGS_TEXT_SIZE], struct error *err)
{
    AUTO(buffer_free) struct buffer file = {0};
    const char *given = config_text("BERTH_API_KEY", NULL);
    char path[PATH_MAX];
    config_home_file("BERTH_ADMIN_KEY_FILE", "admin.key", path);
    if (!given && file_read(path, SETTINGS_TEXT_SIZE, &file, err) < 0)
        return explain_missing_key(path, err);
    if (!copy_word(given ? given : file.data, out) || !*out)
        return error_set(err, ERROR_INVALID, "%s does not hold an API key, which is one word",
                         given ? "BERTH_API_KEY" : path);
    return 0;
}

int settings_project(char out[SETTINGS_TEXT_SIZE], struct error *err)
{
    if (!copy_word(config_text("BERTH_PROJECT", ""), out))
        return error_set(err, ERROR_INVALID, "BERTH_PROJECT is not a project's name or id");
    return 0;
}
