#include <stdio.h>

#include "berth/v1/vault.pb-c.h"
#include "cli/action.h"
#include "cli/client/api.h"
#include "cli/verbs/verbs.h"
#include "lib/json/member.h"
#include "lib/sys/clock.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

#define PAGE_SIZE 1000
#define NS_PER_MS 1000000

static const struct flag log_flags[] = {
    {"log", "LOG", "project, org or system (default: project)", .field = "log"},
    {0},
};

static const struct flag filter_flags[] = {
    {"sandbox", "ID", "only this sandbox's records", .field = "sandbox_id"},
    {"kind", "KIND", "only use, refusal or change", .field = "kind"},
    {"secret", "NAME", "only those about this secret", .field = "secret"},
    {"host", "HOST", "only those about this host", .field = "host"},
    {"since", "TIME", "from this RFC 3339 time, or this long ago, such as 2h", .field = "since"},
    {"until", "TIME", "before this time", .field = "until"},
    {0},
};

static const struct flag mode_flags[] = {
    {"verify", NULL, .help = "check that no record was altered or removed"},
    {"known-hash", "HASH", .help = "with --verify: a hash that the log must still hold"},
    {"suggest", "ID", .help = "print the narrowest rules for what a sandbox was refused"},
    {0},
};

static json_int_t number_of(json_t *row, const char *field)
{
    return json_integer_value(json_object_get(row, field));
}

static void format_event(json_t *row, struct buffer *out)
{
    buffer_append_text(out, json_text(row, "action"));
    if (*json_text(row, "method"))
        buffer_printf(out, "%s ", json_text(row, "method"));
    buffer_append_text(out, json_text(row, "host"));
    if (number_of(row, "port") != 0)
        buffer_printf(out, ":%lld", number_of(row, "port"));
    buffer_append_text(out, json_text(row, "path"));

    if (*json_text(row, "detail"))
        buffer_printf(out, " - %s", json_text(row, "detail"));
    if (*json_text(row, "actor"))
        buffer_printf(out, " (by key %s)", json_text(row, "actor"));
    if (number_of(row, "omitted") != 0)
        buffer_printf(out, " (after %lld left out)", number_of(row, "omitted"));
}

static const struct column columns[] = {
    {"TIME", .field = "time"},          {"KIND", .field = "kind"},
    {"SANDBOX", .field = "sandbox_id"}, {"SECRET", .field = "secret"},
    {"EVENT", .format = format_event},  {0},
};

/* Turns a duration into the time that long ago. Other text is the API's to judge. */
static char *resolve_time(char *text, char out[CLOCK_TEXT_SIZE])
{
    struct error ignored;
    uint64_t ago_ms;
    if (!*text || quantity_parse_ms(text, &ago_ms, &ignored) < 0)
        return text;
    uint64_t now_ms = (uint64_t)clock_unix_ns() / NS_PER_MS;
    clock_format(ago_ms < now_ms ? (int64_t)(now_ms - ago_ms) * NS_PER_MS : 0, out);
    return out;
}

/* Prints a page at a time, since a log may be far larger than memory. */
static int list(struct invocation *call, struct api *api, struct error *err)
{
    Berth__V1__ListAuditRecordsRequest request = BERTH__V1__LIST_AUDIT_RECORDS_REQUEST__INIT;
    if (invocation_fill(call, log_flags, &request.base, err) < 0 ||
        invocation_fill(call, filter_flags, &request.base, err) < 0)
        return -1;
    char since[CLOCK_TEXT_SIZE];
    char until[CLOCK_TEXT_SIZE];
    request.since = resolve_time(request.since, since);
    request.until = resolve_time(request.until, until);
    request.page_size = PAGE_SIZE;

    do {
        json_auto_t *page = api_call(api, "GET /audit", &request.base, err);
        if (!page)
            return -1;
        json_t *records = json_object_get(page, "records");
        if (!call->json)
            output_table(records, columns);
        for (size_t i = 0; call->json && i < json_array_size(records); i++)
            output_json_line(json_array_get(records, i));
        request.page_token = arena_strdup(&call->arena, json_text(page, "next_page_token"));
        if (!request.page_token)
            return error_no_memory(err);
    } while (*request.page_token && !ferror(stdout));
    return 0;
}

static int verify(struct invocation *call, struct api *api, struct error *err)
{
    Berth__V1__VerifyAuditRequest request = BERTH__V1__VERIFY_AUDIT_REQUEST__INIT;
    if (invocation_fill(call, log_flags, &request.base, err) < 0)
        return -1;
    request.known_hash = invocation_flag(call, "known-hash");
    api_limits(api)->timeout_ms = 0;
    json_auto_t *summary = api_call(api, "GET /audit:verify", &request.base, err);
    if (!summary)
        return -1;
    if (call->json)
        output_json(summary);
    else if (number_of(summary, "records") == 0)
        puts("the audit log is empty");
    else
        printf("the audit log is intact up to record %lld, whose hash is %s\n",
               number_of(summary, "records"), json_text(summary, "hash"));
    return 0;
}

static int suggest(struct invocation *call, struct api *api, struct error *err)
{
    Berth__V1__SuggestRulesRequest request = BERTH__V1__SUGGEST_RULES_REQUEST__INIT;
    request.sandbox_id = invocation_flag(call, "suggest");
    json_auto_t *reply =
        api_call(api, "GET /sandboxes/{sandbox_id}/audit:suggest", &request.base, err);
    if (!reply)
        return -1;
    json_t *rules = json_object_get(reply, "allow");
    if (call->json)
        output_json(reply);
    else if (json_array_size(rules) == 0)
        output_note("the sandbox was refused nothing that a rule would allow");
    for (size_t i = 0; !call->json && i < json_array_size(rules); i++)
        output_line(json_string_value(json_array_get(rules, i)));
    return 0;
}

static int check_mode(const struct invocation *call, struct error *err)
{
    bool verifies = invocation_flag(call, "verify");
    bool suggests = invocation_flag(call, "suggest");
    if (suggests && (verifies || invocation_flag(call, "log")))
        return error_set(err, ERROR_INVALID, "--suggest goes with neither --verify nor --log");
    if (!verifies && invocation_flag(call, "known-hash"))
        return error_set(err, ERROR_INVALID, "--known-hash needs --verify");
    for (const struct flag *filter = filter_flags; filter->name; filter++) {
        if ((verifies || suggests) && invocation_flag(call, filter->name))
            return error_set(err, ERROR_INVALID, "--%s goes with neither --verify nor --suggest",
                             filter->name);
    }
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    struct api *api = check_mode(call, err) < 0 ? NULL : invocation_api(call, err);
    if (!api)
        return -1;
    if (invocation_flag(call, "verify"))
        return verify(call, api, err);
    return invocation_flag(call, "suggest") ? suggest(call, api, err) : list(call, api, err);
}

const struct verb audit_verb = {
    .name = "audit",
    .summary = "Show each use of a secret, each refusal and each change",
    .details = "Oldest first. With --json, each record is one line of JSON.\n"
               "\n"
               "Examples:\n"
               "  berth audit --sandbox ID --kind refusal --since 1h\n"
               "  berth audit --suggest ID\n"
               "  berth audit --verify\n",
    .flags = {filter_flags, log_flags, mode_flags},
    .shows = true,
    .run = run,
};
