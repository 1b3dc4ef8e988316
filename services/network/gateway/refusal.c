#include "services/network/gateway/refusal.h"

#include <string.h>

#include "lib/policy/rule.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/network/gateway/link.h"

/* A byte more than the vault keeps, so that it marks the cut. */
#define RECORDED_PATH_MAX 1025

void refusal_describe(const struct route *route, const struct head *request, struct arena *arena,
                      Berth__V1__Attempt *out)
{
    char host[NAME_SIZE];
    *out = (Berth__V1__Attempt)BERTH__V1__ATTEMPT__INIT;
    out->host = arena_strdup(arena, route_host(route, host));
    out->port = route->port;
    if (!request)
        return;

    /* Bytes past ASCII are escaped, which makes it valid UTF-8 and leaves its meaning. */
    AUTO(buffer_free) struct buffer path = {0};
    percent_encode(request->target, strcspn(request->target, "?"), "!\"#$%&'()*+,/:;<=>@[\\]^`{|}",
                   &path);
    arena->failed |= path.failed;
    out->method = request->method;
    out->path = arena_copy(arena, path.data, path.size);
}

static void report(struct gateway *gateway, const struct route *route, const struct head *request,
                   const char *reason, const char *rule, char *out_text)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Attempt attempt;
    refusal_describe(route, request, &arena, &attempt);
    if (!arena.failed) {
        if (strlen(attempt.path) > RECORDED_PATH_MAX)
            attempt.path[RECORDED_PATH_MAX] = '\0';
        Berth__V1__Refusal refusal = BERTH__V1__REFUSAL__INIT;
        refusal.attempt = &attempt;
        refusal.reason = (char *)reason;
        refusal.rule = (char *)rule;
        link_report(gateway->link, &refusal);
    }

    char host[NAME_SIZE];
    if (out_text)
        text_format(out_text, REFUSAL_TEXT_SIZE, "Berth refused this request to %s: %s.%s%s%s",
                    route_host(route, host), reason,
                    *rule ? "\nTo allow it, add this to the sandbox's policy: --allow '" : "", rule,
                    *rule ? "'" : "");
}

void refusal_record(struct gateway *gateway, const struct route *route, const struct head *request,
                    const char *reason, char out_text[REFUSAL_TEXT_SIZE])
{
    report(gateway, route, request, reason, "", out_text);
}

/* A person may paste this into a shell, so it holds no quote or space of the guest's. Nor any '*',
 * which a rule takes for a wildcard however it is escaped. */
static void suggest_for_request(const struct route *route, const struct head *request,
                                const char *host, struct buffer *out)
{
    struct path path;
    path_read(request->target, &path);
    if (path.ambiguous || path.strict[0] != '/' || strchr(path.strict, '*'))
        return;
    buffer_printf(out, "%s %s://%s", request->method, route->tls ? "https" : "http", host);
    if (route->port != (route->tls ? ROUTE_HTTPS_PORT : ROUTE_HTTP_PORT))
        buffer_printf(out, ":%u", route->port);
    percent_encode(path.strict, strlen(path.strict), "/%:@,+=", out);

    AUTO(arena_free) struct arena arena = {0};
    struct rule rule;
    struct error ignored;
    if (out->failed || strchr(out->data, '\'') ||
        rule_parse(out->data, &arena, &rule, &ignored) < 0)
        buffer_free(out);
}

/* Leaves `out` empty where every rule would allow more than was tried. */
static void suggest(const struct route *route, const struct head *request, struct buffer *out)
{
    char host[NAME_SIZE];
    route_host(route, host);
    if (request) {
        suggest_for_request(route, request, host, out);
        return;
    }
    if (!*route->name && route->port == 0)
        return;
    buffer_append_text(out, host);
    bool implied =
        *route->name && (route->port == ROUTE_HTTP_PORT || route->port == ROUTE_HTTPS_PORT);
    if (route->port != 0 && !implied)
        buffer_printf(out, ":%u", route->port);
}

void refusal_record_verdict(struct gateway *gateway, const struct route *route,
                            const struct head *request, const struct policy_verdict *verdict,
                            char out_text[REFUSAL_TEXT_SIZE])
{
    char reason[RULE_TEXT_MAX + 128] = "no rule allows it";
    AUTO(buffer_free) struct buffer rule = {0};
    if (verdict->rule)
        text_format(reason, sizeof(reason), "the rule \"%s\"%s denies it", verdict->rule,
                    verdict->by_ceiling ? " of its project or organisation" : "");
    else if (verdict->by_ceiling)
        TEXT_COPY(reason, "it is outside the ceiling of its project or organisation");
    else
        suggest(route, request, &rule);
    report(gateway, route, request, reason, rule.data && !rule.failed ? rule.data : "", out_text);
}
