/* Creating a sandbox, and replacing its network later. */

#include <string.h>

#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/e2b/egress.h"
#include "services/api/e2b/notes.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/rules.h"
#include "services/api/e2b/snapshots.h"
#include "services/api/e2b/turn.h"
#include "services/api/e2b/view.h"

#define MASK_MAX 255
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]${}"

// clang-format off
#define EGRESS_FIELDS \
    {"allowOut", .kind = E2B_TEXTS}, \
    {"denyOut", .kind = E2B_TEXTS}, \
    {"rules", .kind = E2B_OBJECT}, \
    {"dnsServers", E2B_REFUSED, .why = "the gateway answers all of a guest's DNS"}, \
    {"egressProxy", E2B_REFUSED, .why = "the operator chooses a proxy, for all sandboxes"}
// clang-format on

static const struct e2b_field update_fields[] = {
    EGRESS_FIELDS, {"allow_internet_access", .kind = E2B_FLAG}, {0}};

static const struct e2b_field network_fields[] = {
    EGRESS_FIELDS,
    {"allowPublicTraffic", .kind = E2B_FLAG},
    {"maskRequestHost", .kind = E2B_TEXT},
    {"exposeLocalhostPorts", .kind = E2B_FLAG},
    {"httpsPorts", E2B_REFUSED, .why = "a server in the guest must speak plain HTTP"},
    {0},
};

static const struct e2b_field create_fields[] = {
    {"templateID", E2B_TEXT, .required = true},
    {"timeout", .kind = E2B_COUNT},
    {"cpuCount", .kind = E2B_COUNT},
    {"memoryMB", .kind = E2B_COUNT},
    {"autoPause", .kind = E2B_FLAG},
    {"autoPauseMemory", .kind = E2B_FLAG},
    {"autoResume", E2B_OBJECT, .fields = E2B_FIELDS({"enabled", .kind = E2B_FLAG})},
    {"pausedRetentionSeconds", .kind = E2B_COUNT},
    {"allow_internet_access", .kind = E2B_FLAG},
    {"network", E2B_OBJECT, .fields = network_fields},
    {"metadata", .kind = E2B_TEXT_MAP},
    {"envVars", .kind = E2B_TEXT_MAP},
    {"volumeMounts", E2B_OBJECTS,
     .fields =
         E2B_FIELDS({"name", E2B_TEXT, .required = true}, {"path", E2B_TEXT, .required = true})},
    /* An SDK sends the token that it is given, whether or not it asked for one. */
    {"secure", .kind = E2B_FLAG},
    /* The SDK itself starts these servers, by a command in the sandbox. */
    {"mcp", .kind = E2B_OBJECT},
    {"iam", E2B_REFUSED, .why = "it issues no identity tokens"},
    {0},
};

static int check_options(const json_t *body, struct error *err)
{
    const json_t *network = json_object_get(body, "network");
    const char *mask = json_text(network, "maskRequestHost");
    if (mask[strspn(mask, HOST_CHARACTERS)] || strlen(mask) > MASK_MAX)
        return error_set(err, ERROR_INVALID, "network.maskRequestHost is no host");
    if (!e2b_flag(network, "exposeLocalhostPorts", true))
        return error_set(err, ERROR_UNSUPPORTED,
                         "Berth does not support network.exposeLocalhostPorts = false: close all "
                         "ports with allowPublicTraffic = false");
    if (e2b_flag(json_object_get(body, "autoResume"), "enabled", false) &&
        !e2b_flag(body, "autoPauseMemory", true))
        return error_set(err, ERROR_INVALID, "autoResume needs autoPauseMemory");
    return e2b_check_retention(body, err);
}

static json_t *make_notes(const json_t *body, const char *template)
{
    json_auto_t *notes = notes_parse("");
    json_auto_t *network = json_pack("{sb}", "allowPublicTraffic", true);
    if (json_object_get(body, "network") &&
        json_object_update(network, json_object_get(body, "network")) < 0)
        return NULL;
    if (json_object_del(network, "rules") == 0 &&
        json_object_set_new(notes, "awaitsRules", json_true()) < 0)
        return NULL;
    if (!*json_text(network, "maskRequestHost"))
        json_object_del(network, "maskRequestHost");
    json_t *given =
        json_pack("{ss sO sO* sb sb}", "template", template, "network", network,
                  "allowInternetAccess", json_object_get(body, "allow_internet_access"),
                  "autoResume", e2b_flag(json_object_get(body, "autoResume"), "enabled", false),
                  "autoPauseMemory", e2b_flag(body, "autoPauseMemory", true));
    return json_object_update_new(notes, given) < 0 ? NULL : TAKE(notes);
}

static int add_source(struct e2b_call *call, const struct e2b_name *name, json_t *request,
                      struct error *err)
{
    struct e2b_snapshot snapshot;
    json_t *source;
    bool is_base = text_equal(name->native, "base");
    int found = is_base ? 0 : e2b_snapshot_find(call, name, &snapshot, err);
    if (found < 0)
        return -1;
    bool is_stock = is_base || text_equal(name->native, "code-interpreter-v1");
    if (found)
        source =
            json_pack("{ss sb}", "checkpoint_id", snapshot.checkpoint_id, "boot", snapshot.boot);
    else /* E2B's own templates run commands as "user". Any other says so itself. */
        source = json_pack("{ss ss*}", "template", name->native, "user", is_stock ? "user" : NULL);
    return json_object_update_new(request, source) < 0 ? error_no_memory(err) : 0;
}

static int add_mounts(const json_t *mounts, json_t *volumes, struct error *err)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *name = json_text(json_array_get(mounts, i), "name");
        const char *path = json_text(json_array_get(mounts, i), "path");
        if (strchr(name, ':') || strchr(path, ':'))
            return error_set(err, ERROR_INVALID, "volumeMounts: a name or a path has a ':'");
        if (json_array_append_new(volumes, json_sprintf("%s:%s", name, path)) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static json_t *make_request(struct e2b_call *call, const json_t *notes)
{
    const json_t *body = call->body;
    json_int_t lifetime = e2b_lifetime(call);
    json_t *memory = json_object_get(body, "memoryMB");
    /* A run that traffic begins lasts as long as the first, and at least the default. */
    json_int_t later_runs = lifetime > E2B_DEFAULT_TIMEOUT ? lifetime : E2B_DEFAULT_TIMEOUT;
    return json_pack(
        "{sO* so* sO* sO* si sI sI sb sb sO* ss s[]}", "cpus", json_object_get(body, "cpuCount"),
        "memory_bytes", memory ? json_integer(json_integer_value(memory) * (json_int_t)MIB) : NULL,
        "env", json_object_get(body, "envVars"), "labels", json_object_get(body, "metadata"),
        "idle_seconds", 0, "lifetime_seconds", lifetime, "awake_seconds", later_runs,
        "suspend_at_expiry", e2b_flag(body, "autoPause", false), "manual_wake",
        !e2b_flag(notes, "autoResume", false), "retention_seconds",
        json_object_get(body, "pausedRetentionSeconds"), "annotation",
        notes_format(notes, call->arena), "volumes");
}

static int change_network(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, json_t *rules,
                          json_t *secrets, json_t *egress, json_t *notes, struct error *err)
{
    json_object_del(notes, "awaitsRules");
    if (e2b_rules_keep(call, rules, notes, err) < 0 ||
        e2b_rules_apply(call, sandbox, secrets, egress, err) < 0)
        return -1;
    return e2b_update(call, sandbox->id,
                      json_pack("{ss}", "annotation", notes_format(notes, call->arena)), err);
}

/* A sandbox's own secrets can only follow it. A repeated create waits for that or finds it done,
 * and must neither undo a later change nor discard what the first one returned. */
static int add_rules(struct e2b_call *call, const char *id, json_t *rules, json_t *secrets,
                     json_t *egress, struct error *err)
{
    AUTO(e2b_turn_end) struct e2b_turn turn = {0};
    Berth__V1__Sandbox *sandbox;
    if (e2b_turn_take(&turn, call->api, id, err) < 0 ||
        e2b_ask(call, SANDBOXES, "GetSandbox", json_pack("{ss}", "sandbox_id", id), &sandbox, err) <
            0) {
        if (!e2b_has_key(call))
            e2b_discard(call, id);
        return -1;
    }
    json_auto_t *notes = notes_parse(sandbox->annotation);
    if (!notes)
        return error_no_memory(err);
    if (e2b_flag(notes, "awaitsRules", false) &&
        change_network(call, sandbox, rules, secrets, egress, notes, err) < 0) {
        e2b_discard(call, id);
        return -1;
    }
    return 0;
}

static int create(struct e2b_call *call, struct error *err)
{
    json_t *network = json_object_get(call->body, "network");
    json_t *rules = json_object_get(network, "rules");
    struct e2b_name name;
    if (check_options(call->body, err) < 0 ||
        e2b_name_parse(call, json_text(call->body, "templateID"), &name, err) < 0)
        return -1;
    json_auto_t *notes = make_notes(call->body, name.name);
    json_auto_t *request = make_request(call, notes);
    if (!notes || !request)
        return error_no_memory(err);

    Berth__V1__Sandbox *sandbox;
    json_auto_t *secrets = e2b_rules_translate(call, rules, err);
    if (!secrets ||
        e2b_egress(network, e2b_flag(call->body, "allow_internet_access", true), request, err) <
            0 ||
        add_mounts(json_object_get(call->body, "volumeMounts"), json_object_get(request, "volumes"),
                   err) < 0 ||
        add_source(call, &name, request, err) < 0 ||
        e2b_ask_once(call, SANDBOXES, "CreateSandbox", json_incref(request), &sandbox, err) < 0 ||
        (rules && add_rules(call, sandbox->id, rules, secrets, request, err) < 0))
        return -1;
    call->reply = e2b_view_handle(call, sandbox, err);
    return call->reply ? 0 : -1;
}

/* What the update leaves out is cleared, but for the settings of traffic that comes in. */
static int note_update(json_t *notes, json_t *update, struct error *err)
{
    json_t *old = json_object_get(notes, "network");
    json_t *network = json_pack(
        "{sO* sO* sO* sO*}", "allowPublicTraffic", json_object_get(old, "allowPublicTraffic"),
        "maskRequestHost", json_object_get(old, "maskRequestHost"), "allowOut",
        json_object_get(update, "allowOut"), "denyOut", json_object_get(update, "denyOut"));
    json_object_del(notes, "allowInternetAccess");
    json_t *given = json_pack("{so sO*}", "network", network, "allowInternetAccess",
                              json_object_get(update, "allow_internet_access"));
    return json_object_update_new(notes, given) < 0 ? error_no_memory(err) : 0;
}

static int update_network(struct e2b_call *call, struct error *err)
{
    json_t *rules = json_object_get(call->body, "rules");
    json_auto_t *egress = json_object();
    json_auto_t *secrets = e2b_rules_translate(call, rules, err);
    Berth__V1__Sandbox *sandbox;
    if (!secrets ||
        e2b_egress(call->body, e2b_flag(call->body, "allow_internet_access", true), egress, err) <
            0 ||
        e2b_find_sandbox(call, &sandbox, err) < 0)
        return -1;
    AUTO(e2b_turn_end) struct e2b_turn turn = {0};
    if (e2b_turn_take(&turn, call->api, sandbox->id, err) < 0 ||
        e2b_find_sandbox(call, &sandbox, err) < 0)
        return -1;
    json_auto_t *notes = notes_parse(sandbox->annotation);
    if (note_update(notes, call->body, err) < 0)
        return -1;
    return change_network(call, sandbox, rules, secrets, egress, notes, err);
}

const struct e2b_route e2b_create_routes[] = {
    {"POST", "/sandboxes", 201, create, .fields = create_fields},
    {"POST", "/v2/sandboxes", 201, create, .fields = create_fields},
    {"PUT", "/sandboxes/*/network", 204, update_network, .fields = update_fields},
    {0},
};
