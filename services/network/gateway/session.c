#include "services/network/gateway/session.h"

#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/network/gateway/http/authority.h"
#include "services/network/gateway/judge.h"
#include "services/network/gateway/refusal.h"

#define EXCHANGES_MAX 4096

struct session *session_new(struct gateway *gateway, struct task *task, struct stream *stream,
                            const struct route *route, bool http2)
{
    struct session *session = malloc(sizeof(*session));
    if (!session)
        return NULL;
    *session = (struct session){
        .gateway = gateway,
        .task = task,
        .stream = stream,
        .route = *route,
        .codec = http2 ? &http2_guest_codec : &http1_guest_codec,
    };
    list_init(&session->exchanges);
    upstream_pool_init(&session->pool, gateway, http2);
    session->state = session->codec->open(session);
    if (session->state)
        return session;
    free(session);
    return NULL;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    session->codec->close(session->state);
    LIST_EACH (link, &session->exchanges)
        exchange_leave(exchange_of(link, SIDE_GUEST), SIDE_GUEST);
    upstream_pool_close(&session->pool);
    free(session);
}

enum pump_result session_pump(struct session *session)
{
    return session->codec->pump(session->state);
}

void session_reject(struct exchange *exchange, const struct error *cause)
{
    char text[REFUSAL_TEXT_SIZE];
    text_format(text, sizeof(text), "Berth cannot read this request: %s.", cause->message);
    exchange_answer(exchange, cause->kind == ERROR_EXHAUSTED ? 431 : 400, text, NULL);
}

static bool refuse(struct exchange *exchange, int status, const char *reason)
{
    char text[REFUSAL_TEXT_SIZE];
    refusal_record(exchange->gateway, &exchange->route, &exchange->request.head, reason, text);
    exchange_answer(exchange, status, text, NULL);
    return false;
}

/* Sets the route from the request's host, which under TLS must be the name of the handshake. */
static bool find_route(const struct session *session, struct exchange *exchange)
{
    struct head *request = &exchange->request.head;
    struct route *route = &exchange->route;
    *route = session->route;
    struct authority authority = {.address = route->address};
    if (!request->authority)
        TEXT_COPY(authority.name, route->tls ? route->name : "");
    else if (!authority_parse(request->authority, &authority))
        return refuse(exchange, 400, "its Host is not a name or an address");

    bool names_differ = route->tls && !text_equal(authority.name, route->name);
    memcpy(route->name, authority.name, strlen(authority.name) + 1);
    if (names_differ)
        return refuse(exchange, 421, "its Host is not the name in its TLS handshake");
    if (authority.port != 0 && authority.port != route->port)
        return refuse(exchange, 421, "its Host names a port other than the one it came to");

    /* The server gets the host that was judged, in the one spelling. */
    char host[NAME_SIZE + QUANTITY_TEXT_SIZE];
    route_host(route, host);
    if (authority.port)
        quantity_format_count(route->port, stpcpy(strchr(host, '\0'), ":"));
    request->authority = arena_strdup(&exchange->arena, host);
    return request->authority || refuse(exchange, 503, "the gateway is out of memory");
}

static bool passes_policy(struct exchange *exchange)
{
    const struct rules *rules = exchange->gateway->rules;
    struct head *request = &exchange->request.head;
    struct path path;
    path_read(request->target, &path);
    struct policy_verdict verdict = judge_request(rules, &exchange->route, request->method, &path);
    if (verdict.access == POLICY_AMBIGUOUS)
        return refuse(exchange, 400, "its path has a dot segment or an escape of unclear meaning");
    if (verdict.access != POLICY_ALLOWED) {
        char text[REFUSAL_TEXT_SIZE];
        refusal_record_verdict(exchange->gateway, &exchange->route, request, &verdict, text);
        exchange_answer(exchange, 403, text, NULL);
        return false;
    }
    exchange->needs_secret = judge_needs_secret(rules, &exchange->route, request->method, &path);
    return true;
}

/* Many frameworks let a header replace the method or the path, which were what was judged. */
static void remove_overrides(struct fields *fields)
{
    fields_remove(fields, "x-http-method-override");
    fields_remove(fields, "x-http-method");
    fields_remove(fields, "x-method-override");
    fields_remove(fields, "x-original-url");
    fields_remove(fields, "x-rewrite-url");
}

static bool admit(struct session *session, struct exchange *exchange)
{
    struct head *request = &exchange->request.head;
    if (!find_route(session, exchange))
        return false;
    if (strcasecmp(request->method, "TRACE") == 0 || strcasecmp(request->method, "TRACK") == 0)
        return refuse(exchange, 405, "its method would echo the headers that a server receives");
    if (!passes_policy(exchange))
        return false;
    if (session->gateway->exchange_count > EXCHANGES_MAX)
        return refuse(exchange, 503, "the sandbox has too many requests under way");

    request->websocket &= request->bodyless && session->codec == &http1_guest_codec;
    if (exchange->needs_secret || judge_is_selective(session->gateway->rules, &exchange->route))
        remove_overrides(&request->fields);
    return true;
}

void session_submit(struct session *session, struct exchange *exchange)
{
    struct error err;
    if (message_publish(&exchange->request, &err) < 0) {
        session_reject(exchange, &err);
    } else if (admit(session, exchange)) {
        exchange->allowed = true;
        upstream_pool_send(&session->pool, exchange);
    }
}

void session_recheck(struct session *session)
{
    LIST_EACH (link, &session->exchanges) {
        struct exchange *exchange = exchange_of(link, SIDE_GUEST);
        if (!exchange->allowed)
            continue;
        const struct head *request = &exchange->request.head;
        struct route route = exchange->route;
        struct path path;
        path_read(request->target, &path);
        struct policy_verdict verdict =
            judge_request(session->gateway->rules, &route, request->method, &path);
        exchange->cut |= verdict.access != POLICY_ALLOWED;
        if (exchange->cut)
            refusal_record(session->gateway, &route, request, "cut by a change of policy", NULL);
    }
}
