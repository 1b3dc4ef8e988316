#include "services/api/http/door.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "lib/config/config.h"
#include "lib/rpc/client.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define LABEL_SIZE 64

/* The first parts of paths. */
static const char *const native_roots[] = {"v1", "healthz", "openapi.json", NULL};
static const char *const envd_roots[] = {
    "process.Process", "filesystem.Filesystem", "files", "health", "envs", NULL};
static const char *const e2b_roots[] = {
    "sandboxes", "v2", "v3", "templates", "snapshots", "secrets", "volumes", "volumecontent", NULL};

const char *door_domain(void)
{
    return config_text("BERTH_DOMAIN", NULL);
}

/* Without the port, or the dot that may end a name. */
static size_t name_length(const char *host)
{
    size_t length = strcspn(host, ":");
    return length - (length > 0 && host[length - 1] == '.');
}

int door_check_domain(struct error *err)
{
    const char *domain = door_domain();
    if (!domain)
        return 0;
    const char *end = domain;
    while (isalnum((unsigned char)*end) || (end > domain && (*end == '-' || *end == '.')))
        end++;
    uint64_t port = 0;
    if (end > domain && (!*end || (*end == ':' && quantity_parse_count(end + 1, &port, err) == 0 &&
                                   port <= UINT16_MAX)))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "BERTH_DOMAIN must be a name such as sandbox.example.com, with a port unless "
                     "that is 443, not \"%.128s\"",
                     domain);
}

/* True if the Host is one label under the domain. */
static bool read_label(struct http_request *request, char out[LABEL_SIZE])
{
    const char *domain = door_domain();
    const char *host = http_header(request, "Host");
    const char *dot = host ? strchr(host, '.') : NULL;
    if (!domain || !dot || name_length(dot + 1) != name_length(domain) ||
        strncasecmp(dot + 1, domain, name_length(domain)) != 0 ||
        !text_format(out, LABEL_SIZE, "%.*s", (int)(dot - host), host))
        return false;
    for (char *at = out; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return true;
}

static struct door_address make_address(const char *port, const char *id, bool by_host)
{
    struct door_address address = {.by_host = by_host};
    struct error ignored;
    uint64_t number;
    if (port && quantity_parse_count(port, &number, &ignored) == 0 && number <= UINT16_MAX)
        address.port = (uint16_t)number;
    if (id && id_is_valid(id))
        TEXT_COPY(address.sandbox_id, id);
    return address;
}

struct door_address door_address(struct http_request *request)
{
    char label[LABEL_SIZE];
    char *dash = read_label(request, label) ? strchr(label, '-') : NULL;
    if (!dash || !isdigit((unsigned char)label[0]))
        return make_address(http_header(request, "E2b-Sandbox-Port"),
                            http_header(request, "E2b-Sandbox-Id"), false);
    *dash = '\0';
    return make_address(label, dash + 1, true);
}

static bool starts_at(const char *path, const char *const *roots)
{
    for (; *roots; roots++) {
        const char *rest = text_after(path + 1, *roots);
        if (rest && (*rest == '/' || *rest == '\0'))
            return true;
    }
    return false;
}

enum door_kind door_choose(struct http_request *request)
{
    struct door_address address = door_address(request);
    const char *path = http_path(request);
    /* Older SDKs send envd's headers with their call to connect too. */
    if (!address.by_host && address.port == DOOR_ENVD_PORT && starts_at(path, e2b_roots))
        return DOOR_E2B;
    /* A guest's origin never leads to the API, whatever the path. */
    if (address.by_host || address.port)
        return address.port == DOOR_ENVD_PORT ? DOOR_ENVD : DOOR_PORT;

    if (starts_at(path, native_roots))
        return DOOR_NATIVE;
    if (starts_at(path, e2b_roots))
        return DOOR_E2B;
    if (starts_at(path, envd_roots) || http_header(request, "X-Access-Token"))
        return DOOR_ENVD;
    return http_header(request, "X-API-Key") ? DOOR_E2B : DOOR_NATIVE;
}

static void cancel_stream(void *stream)
{
    rpc_stream_cancel(stream);
}

void door_cancel_on_hangup(struct http_request *request, struct rpc_stream *stream)
{
    http_on_hangup(request, cancel_stream, stream);
}
