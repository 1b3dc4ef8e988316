/* Lists of sandboxes. */

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "lib/db/db.h"
#include "lib/http/uri.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/view.h"

#define NS_PER_SECOND 1000000000LL
#define YEAR_MAX 2200 /* within what nanoseconds since 1970 can hold */

struct filter {
    json_t *request; /* as much of it as the native list takes */
    const char *states;
    const char *template;
    char started_after[CLOCK_TEXT_SIZE];
};

static int read_time(const char *text, char out[CLOCK_TEXT_SIZE], struct error *err)
{
    struct tm parts = {0}, zone = {0};
    int64_t fraction_ns = 0;
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.') {
        for (int64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*++rest); unit /= 10)
            fraction_ns += (*rest - '0') * unit;
    }
    rest = rest ? strptime(rest, "%z", &zone) : NULL;
    if (!rest || *rest || parts.tm_year + 1900 > YEAR_MAX)
        return error_set(err, ERROR_INVALID, "startedAfter is no RFC 3339 time before the year %d",
                         YEAR_MAX);
    int64_t seconds = timegm(&parts) - zone.tm_gmtoff;
    clock_format(seconds < 0 ? 0 : seconds * NS_PER_SECOND + fraction_ns, out);
    return 0;
}

/* The filter is itself a query, whose names and values are escaped once more. */
static int read_labels(struct e2b_call *call, json_t *labels, struct error *err)
{
    const char *rest = e2b_query(call, "metadata");
    struct uri_parameter pair;
    int found;
    while ((found = uri_next_parameter(&rest, call->arena, &pair, err)) > 0) {
        struct uri_text key, value;
        if (uri_decode(pair.name, strlen(pair.name), call->arena, &key, err) < 0 ||
            uri_decode(pair.value.data, pair.value.size, call->arena, &value, err) < 0)
            return -1;
        if (!text_is_plain(key.data, key.size) || !text_is_plain(value.data, value.size) ||
            strpbrk(key.data, "=\n") || strchr(value.data, '\n'))
            return error_set(err, ERROR_INVALID, "no sandbox can have such a key or value");
        if (json_array_append_new(labels, json_sprintf("%s=%s", key.data, value.data)) < 0)
            return error_no_memory(err);
    }
    return found;
}

static int read_filter(struct e2b_call *call, struct filter *filter, json_t *request,
                       struct error *err)
{
    const char *order = e2b_query(call, "order"), *after = e2b_query(call, "startedAfter");
    bool running = e2b_list_has(filter->states, "running");
    bool paused = e2b_list_has(filter->states, "paused");
    if (!running && !paused)
        return error_set(err, ERROR_INVALID, "state is running or paused");
    if (*order && !text_equal(order, "asc") && !text_equal(order, "desc"))
        return error_set(err, ERROR_INVALID, "order is asc or desc");

    /* Those that a drain has suspended count as running. Without any, the list can skip that state.
     */
    int drained =
        paused
            ? 0
            : db_execute(call->api->db,
                         "SELECT FROM sandboxes WHERE live_project_id = $1 AND interrupted LIMIT 1",
                         DB_ARGS(DB_TEXT(call->caller.project_id)), err);
    if (drained < 0)
        return -1;
    const char *asleep[] = {paused ? "paused" : NULL, paused || drained ? "suspended" : NULL,
                            paused ? "failed" : NULL};
    json_t *fields =
        json_pack("{s[s* s* s* s*] sb s[]}", "states", running ? "running" : NULL, asleep[0],
                  asleep[1], asleep[2], "newest_first", !text_equal(order, "asc"), "label");
    char *template = e2b_lower(call, e2b_query(call, "template"));
    if (json_object_update_new(request, fields) < 0 || !template)
        return error_no_memory(err);
    filter->template = strsep(&template, ":");
    if (read_labels(call, json_object_get(request, "label"), err) < 0)
        return error_wrap(err, "metadata");
    return *after ? read_time(after, filter->started_after, err) : 0;
}

static int add_if_wanted(struct e2b_call *call, const struct filter *filter,
                         const Berth__V1__Sandbox *sandbox, struct error *err)
{
    if (e2b_is_gone(sandbox) || strcmp(sandbox->created_at, filter->started_after) < 0)
        return 0;
    json_auto_t *view = e2b_view_listed(sandbox, err);
    if (!view)
        return -1;
    if (!e2b_list_has(filter->states, json_text(view, "state")) ||
        (*filter->template && !text_equal(filter->template, json_text(view, "templateID"))))
        return 0;
    return e2b_reply_item(call, TAKE(view), err);
}

static int take_page(struct e2b_call *call, int size, const char **token, struct error *err)
{
    const struct filter *filter = call->state;
    Berth__V1__ListSandboxesResponse *page;
    if (json_object_update_new(filter->request,
                               json_pack("{si ss}", "page_size", size, "page_token", *token)) < 0)
        return error_no_memory(err);
    if (e2b_ask(call, SANDBOXES, "ListSandboxes", json_incref(filter->request), &page, err) < 0)
        return -1;
    for (size_t i = 0; i < page->n_sandboxes; i++) {
        if (add_if_wanted(call, filter, page->sandboxes[i], err) < 0)
            return -1;
    }
    *token = page->next_page_token;
    return 0;
}

static int list_in_states(struct e2b_call *call, const char *states, struct error *err)
{
    json_auto_t *request = json_object();
    struct filter *filter = call->state = arena_alloc(call->arena, 1, sizeof(*filter));
    if (!filter)
        return error_no_memory(err);
    *filter = (struct filter){.request = request, .states = states};
    return read_filter(call, filter, request, err) < 0 ? -1 : e2b_fill_page(call, take_page, err);
}

static int list(struct e2b_call *call, struct error *err)
{
    const char *states = e2b_query(call, "state");
    return list_in_states(call, *states ? states : "running,paused", err);
}

static int list_running(struct e2b_call *call, struct error *err)
{
    return list_in_states(call, "running", err);
}

const struct e2b_route e2b_listing_routes[] = {
    {"GET", "/v2/sandboxes", 200, .serve = list},
    {"GET", "/sandboxes", 200, .serve = list_running},
    {0},
};
