#include "services/network/settings.h"

#include <netdb.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/policy/policy.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define SEPARATORS ", \t"
#define ENDPOINTS_MAX 8
#define OPENED_RANGES_MAX 128
#define DNS_PORT 53
#define HTTP_PORT 80
#define DEFAULT_CONNECTIONS 1024

/* Splits "host", "host:port", "v6" or "[v6]:port" in place. `*port` holds the default. */
static int split_endpoint(char *text, char **out_host, uint32_t *port, struct error *err)
{
    char *colon = strrchr(text, ':');
    char *close = *text == '[' ? strchr(text, ']') : NULL;
    *out_host = close ? text + 1 : text;
    if (close)
        *close = '\0';
    if (!colon || (close ? colon < close : colon != strchr(text, ':')))
        return 0;
    *colon = '\0';
    uint64_t number;
    if (quantity_parse_count(colon + 1, &number, err) < 0 || number == 0 || number > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "the port \"%s\" is not from 1 to 65535", colon + 1);
    *port = (uint32_t)number;
    return 0;
}

/* `list` has ENDPOINTS_MAX messages; any past those are left out. */
static void add_endpoint(struct arena *arena, Berth__V1__Endpoint **list, size_t *count,
                         const struct address *address, uint32_t port)
{
    char text[ADDRESS_TEXT_SIZE];
    if (*count == ENDPOINTS_MAX)
        return;
    list[*count]->address = arena_strdup(arena, address_format(address, text));
    list[(*count)++]->port = port;
}

static int add_resolver(struct arena *arena, Berth__V1__EgressSettings *settings, char *text,
                        struct error *err)
{
    char *host;
    uint32_t port = DNS_PORT;
    struct address address;
    if (split_endpoint(text, &host, &port, err) < 0)
        return -1;
    if (!address_parse(host, &address))
        return error_set(err, ERROR_INVALID, "\"%s\" is not an IP address", host);
    add_endpoint(arena, settings->resolvers, &settings->n_resolvers, &address, port);
    return 0;
}

/* As the C library does: lines that make no sense are passed over, and the default is local. */
static void read_host_resolvers(struct arena *arena, Berth__V1__EgressSettings *settings)
{
    struct error ignored;
    AUTO(buffer_free) struct buffer file = {0};
    char *rest = file_read("/etc/resolv.conf", MIB, &file, &ignored) == 0 ? file.data : NULL;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *words = NULL;
        const char *key = strtok_r(line, " \t\r", &words);
        char *value = key && text_equal(key, "nameserver") ? strtok_r(NULL, " \t\r", &words) : NULL;
        if (value)
            (void)add_resolver(arena, settings, value, &ignored);
    }
    if (settings->n_resolvers == 0)
        (void)add_resolver(arena, settings, (char[]){"127.0.0.1"}, &ignored);
}

static int read_resolvers(struct arena *arena, Berth__V1__EgressSettings *settings,
                          struct error *err)
{
    char *list = arena_strdup(arena, config_text("BERTH_DNS", "")), *rest = NULL;
    settings->resolvers = arena_messages(arena, &berth__v1__endpoint__descriptor, ENDPOINTS_MAX);
    if (!list || !settings->resolvers)
        return error_no_memory(err);
    for (char *word; (word = strtok_r(TAKE(list), SEPARATORS, &rest));) {
        if (add_resolver(arena, settings, word, err) < 0)
            return error_wrap(err, "BERTH_DNS");
    }
    if (settings->n_resolvers == 0)
        read_host_resolvers(arena, settings);
    return 0;
}

static int read_opened_ranges(struct arena *arena, Berth__V1__EgressSettings *settings,
                              struct error *err)
{
    char *list = arena_strdup(arena, config_text("BERTH_PRIVATE_RANGES", "")), *rest = NULL;
    settings->opened_ranges = arena_alloc(arena, OPENED_RANGES_MAX, sizeof(char *));
    if (!list || !settings->opened_ranges)
        return error_no_memory(err);
    for (char *word; (word = strtok_r(TAKE(list), SEPARATORS, &rest));) {
        struct address_range range;
        if (address_range_parse(word, &range, err) < 0)
            return error_wrap(err, "BERTH_PRIVATE_RANGES");
        if (settings->n_opened_ranges == OPENED_RANGES_MAX)
            return error_set(err, ERROR_INVALID, "BERTH_PRIVATE_RANGES has more than %d ranges",
                             OPENED_RANGES_MAX);
        settings->opened_ranges[settings->n_opened_ranges++] = word;
    }
    return 0;
}

static int read_proxy_login(struct arena *arena, Berth__V1__EgressSettings *settings,
                            const char *login, struct error *err)
{
    AUTO(buffer_free) struct buffer plain = {0}, value = {0};
    if (!percent_decode(login, strlen(login), &plain))
        return error_set(err, ERROR_INVALID, "its user or password has a broken %% escape");
    if (!strchr(login, ':'))
        buffer_append_text(&plain, ":");
    buffer_append_text(&value, "Basic ");
    base64_encode(plain.data, plain.size, &value);
    if (buffer_check(&plain, err) < 0 || buffer_check(&value, err) < 0)
        return -1;
    settings->proxy_authorization = arena_strdup(arena, value.data);
    return 0;
}

/* Its addresses are fixed now, because the kernel's rules must name them. */
static int find_proxy(struct arena *arena, Berth__V1__EgressSettings *settings, const char *host,
                      uint32_t port, struct error *err)
{
    struct addrinfo *found;
    int result = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (result != 0)
        return error_set(err, ERROR_UNAVAILABLE, "look up its host: %s", gai_strerror(result));
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        struct address address;
        if (address_from_socket(at->ai_addr, &address, NULL))
            add_endpoint(arena, settings->proxies, &settings->n_proxies, &address, port);
    }
    freeaddrinfo(found);
    return 0;
}

/* No error quotes the URL, which may hold a password. */
static int read_proxy_url(struct arena *arena, Berth__V1__EgressSettings *settings, const char *url,
                          struct error *err)
{
    const char *after = text_after(url, "http://");
    if (!after && strstr(url, "://"))
        return error_set(err, ERROR_INVALID, "only an http:// proxy is supported");
    char *text = arena_strdup(arena, after ? after : url);
    settings->proxies = arena_messages(arena, &berth__v1__endpoint__descriptor, ENDPOINTS_MAX);
    if (!text || !settings->proxies)
        return error_no_memory(err);

    char *at = strrchr(text, '@'), *host;
    if (at) {
        *at = '\0';
        if (read_proxy_login(arena, settings, text, err) < 0)
            return -1;
        text = at + 1;
    }
    text[strcspn(text, "/")] = '\0';
    uint32_t port = HTTP_PORT;
    if (split_endpoint(text, &host, &port, err) < 0)
        return error_set(err, ERROR_INVALID, "its port is not from 1 to 65535");
    return find_proxy(arena, settings, host, port, err);
}

/* Other programs read this variable too, so an entry that means nothing here is passed over. */
static void add_unproxied(Berth__V1__Policy *unproxied, char *rule)
{
    Berth__V1__Policy alone = BERTH__V1__POLICY__INIT;
    alone.allow = &rule;
    alone.n_allow = 1;
    struct error ignored;
    if (rule && unproxied->n_allow < POLICY_RULES_MAX && policy_check(&alone, &ignored) == 0)
        unproxied->allow[unproxied->n_allow++] = rule;
}

static const char *proxy_setting(const char *own, const char *upper, const char *lower)
{
    return config_text(own, config_text(upper, config_text(lower, "")));
}

static int read_proxy(struct arena *arena, Berth__V1__EgressSettings *settings, struct error *err)
{
    const char *url = proxy_setting("BERTH_HTTPS_PROXY", "HTTPS_PROXY", "https_proxy");
    if (!*url || text_equal(url, "none"))
        return 0;
    if (read_proxy_url(arena, settings, url, err) < 0)
        return error_wrap(err, "HTTPS_PROXY");

    char *list = arena_strdup(arena, proxy_setting("BERTH_NO_PROXY", "NO_PROXY", "no_proxy"));
    char *rest = NULL, **rules = arena_alloc(arena, POLICY_RULES_MAX, sizeof(*rules));
    settings->unproxied = arena_message(arena, &berth__v1__policy__descriptor);
    if (!list || !rules || !settings->unproxied)
        return error_no_memory(err);
    settings->unproxied->allow = rules;
    for (char *word; (word = strtok_r(TAKE(list), SEPARATORS, &rest));) {
        const char *host = text_equal(word, "*") ? word : word + strspn(word, "*.");
        const char *ports = strchr(host, ':') ? "" : ":*";
        add_unproxied(settings->unproxied, arena_printf(arena, "%s%s", host, ports));
        add_unproxied(settings->unproxied, arena_printf(arena, "*.%s%s", host, ports));
    }
    return 0;
}

int settings_read(struct arena *arena, Berth__V1__EgressSettings **out, struct error *err)
{
    Berth__V1__EgressSettings *settings =
        arena_message(arena, &berth__v1__egress_settings__descriptor);
    if (!settings)
        return error_no_memory(err);
    uint64_t connections;
    if (config_count("BERTH_EGRESS_CONNECTIONS", DEFAULT_CONNECTIONS, 1, 16384, &connections, err) <
            0 ||
        config_bytes("BERTH_EGRESS_BANDWIDTH", 0, &settings->max_bytes_per_second, err) < 0 ||
        read_resolvers(arena, settings, err) < 0 || read_opened_ranges(arena, settings, err) < 0 ||
        read_proxy(arena, settings, err) < 0)
        return -1;
    if (arena->failed)
        return error_no_memory(err);
    settings->max_connections = (uint32_t)connections;
    *out = settings;
    return 0;
}
