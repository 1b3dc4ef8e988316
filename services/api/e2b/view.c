#include "services/api/e2b/view.h"

#include <string.h>

#include "lib/json/member.h"
#include "lib/json/protojson.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/e2b/fields.h"
#include "services/api/e2b/notes.h"
#include "services/api/e2b/rules.h"
#include "services/api/http/door.h"
#include "services/api/sandbox/sandbox.h"
#include "services/api/tenancy/token.h"

/* E2B's replies must have an end, which a sandbox that was made natively may lack. */
#define NEVER "9999-01-01T00:00:00Z"
#define RETENTION_MIN 3600

static bool is_overdue(const Berth__V1__Sandbox *sandbox)
{
    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    return *sandbox->expires_at && strcmp(sandbox->expires_at, now) <= 0;
}

bool e2b_is_gone(const Berth__V1__Sandbox *sandbox)
{
    return sandbox->state == SANDBOX_CREATING ||
           (is_overdue(sandbox) && !sandbox->suspend_at_expiry);
}

bool e2b_has_run(const Berth__V1__Sandbox *sandbox)
{
    return sandbox->state == SANDBOX_RUNNING || sandbox->interrupted;
}

bool e2b_is_paused(const Berth__V1__Sandbox *sandbox)
{
    return !e2b_has_run(sandbox) || is_overdue(sandbox);
}

int e2b_find_sandbox(struct e2b_call *call, Berth__V1__Sandbox **out, struct error *err)
{
    if (e2b_ask(call, SANDBOXES, "GetSandbox", json_pack("{ss}", "sandbox_id", call->parts[0]), out,
                err) < 0)
        return -1;
    return e2b_is_gone(*out) ? sandbox_not_found(call->parts[0], err) : 0;
}

bool e2b_keeps_memory(const Berth__V1__Sandbox *sandbox, const json_t *notes)
{
    /* A fork inherits the notes, and counts its own epochs. */
    bool noted = text_equal(json_text(notes, "pausedSandbox"), sandbox->id) &&
                 e2b_count(notes, "pausedEpoch", 0) == (json_int_t)sandbox->epoch;
    return e2b_flag(notes, noted ? "pausedMemory" : "autoPauseMemory", true);
}

/* Zero ends it now, where natively that would mean never. */
json_int_t e2b_lifetime(const struct e2b_call *call)
{
    return e2b_count(call->body, "timeout", E2B_DEFAULT_TIMEOUT) ?: 1;
}

int e2b_check_retention(const json_t *body, struct error *err)
{
    if (e2b_count(body, "pausedRetentionSeconds", RETENTION_MIN) < RETENTION_MIN)
        return error_set(err, ERROR_INVALID, "pausedRetentionSeconds is at least an hour");
    return 0;
}

int e2b_update(struct e2b_call *call, const char *sandbox_id, json_t *changes, struct error *err)
{
    json_auto_t *request = changes;
    if (json_object_set_new(request, "sandbox_id", json_string(sandbox_id)) < 0)
        return error_no_memory(err);
    return e2b_ask(call, SANDBOXES, "UpdateSandbox", TAKE(request), NULL, err);
}

void e2b_discard(struct e2b_call *call, const char *sandbox_id)
{
    struct error err;
    if (e2b_ask(call, SANDBOXES, "DeleteSandbox", json_pack("{ss}", "sandbox_id", sandbox_id), NULL,
                &err) < 0)
        log_warn("delete sandbox %s, which could not be set up: %s", sandbox_id, err.message);
}

/* Takes over `more`, and adds what every view has. */
static json_t *make_view(const Berth__V1__Sandbox *sandbox, json_t *more, struct error *err)
{
    json_auto_t *notes = notes_parse(sandbox->annotation);
    const char *template =
        *json_text(notes, "template") ? json_text(notes, "template") : sandbox->template_;
    json_auto_t *view = json_pack("{ss ss ss ss ss si sI}", "sandboxID", sandbox->id, "templateID",
                                  template, "alias", template, "clientID", "berth", "envdVersion",
                                  E2B_ENVD_VERSION, "cpuCount", (int)sandbox->cpus, "memoryMB",
                                  (json_int_t)(sandbox->memory_bytes / MIB));
    if (json_object_update_new(view, more) < 0) {
        error_no_memory(err);
        return NULL;
    }
    return TAKE(view);
}

json_t *e2b_view_handle(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, struct error *err)
{
    char envd[TOKEN_SIZE], traffic[TOKEN_SIZE];
    int64_t round;
    if (token_find_round(call->api, TOKEN_SANDBOX, sandbox->id, &round, err) < 0 ||
        token_make(call->api, TOKEN_SANDBOX, sandbox->project_id, sandbox->id, round, envd, err) <
            0 ||
        token_make(call->api, TOKEN_TRAFFIC, sandbox->project_id, sandbox->id, round, traffic,
                   err) < 0)
        return NULL;
    return make_view(sandbox,
                     json_pack("{ss ss ss*}", "envdAccessToken", envd, "trafficAccessToken",
                               traffic, "domain", door_domain()),
                     err);
}

static json_t *list_mounts(const Berth__V1__Sandbox *sandbox)
{
    json_auto_t *mounts = json_array();
    for (size_t i = 0; i < sandbox->n_volumes; i++) {
        const char *name = sandbox->volumes[i];
        int length = (int)strcspn(name, ":");
        const char *path = name + length + 1;
        if (json_array_append_new(mounts, json_pack("{ss# ss#}", "name", name, length, "path", path,
                                                    (int)strcspn(path, ":"))) < 0)
            return NULL;
    }
    return TAKE(mounts);
}

json_t *e2b_view_listed(const Berth__V1__Sandbox *sandbox, struct error *err)
{
    const ProtobufCFieldDescriptor *labels =
        protobuf_c_message_descriptor_get_field_by_name(sandbox->base.descriptor, "labels");
    const char *expiry = *sandbox->expires_at ? sandbox->expires_at : NULL;
    bool running = e2b_has_run(sandbox);
    json_int_t retention = (json_int_t)sandbox->retention_seconds;
    return make_view(sandbox,
                     json_pack("{ss ss ss sI so so so ss?}", "state",
                               e2b_is_paused(sandbox) ? "paused" : "running", "startedAt",
                               sandbox->created_at, "endAt",
                               running ? expiry ?: NEVER : sandbox->state_since, "diskSizeMB",
                               (json_int_t)(sandbox->disk_bytes / MIB), "metadata",
                               protojson_encode_field(&sandbox->base, labels), "volumeMounts",
                               list_mounts(sandbox), "pausedRetentionSeconds",
                               retention ? json_integer(retention) : json_null(), "expiresAt",
                               running ? NULL : expiry),
                     err);
}

json_t *e2b_view_detail(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, struct error *err)
{
    json_auto_t *notes = notes_parse(sandbox->annotation);
    json_auto_t *view = e2b_view_listed(sandbox, err);
    json_auto_t *handle = view ? e2b_view_handle(call, sandbox, err) : NULL;
    if (!handle || e2b_rules_recall(call, notes, err) < 0)
        return NULL;

    const char *mode = e2b_keeps_memory(sandbox, notes) ? "full" : "filesystem";
    json_t *more =
        json_pack("{sO* sO* s{ss sb} ss*}", "network", json_object_get(notes, "network"),
                  "allowInternetAccess", json_object_get(notes, "allowInternetAccess"), "lifecycle",
                  "onTimeout", sandbox->suspend_at_expiry ? "pause" : "kill", "autoResume",
                  e2b_flag(notes, "autoResume", !sandbox->manual_wake), "pauseMode",
                  e2b_is_paused(sandbox) ? mode : NULL);
    if (json_object_update_new(view, more) < 0 || json_object_update(view, handle) < 0) {
        error_no_memory(err);
        return NULL;
    }
    return TAKE(view);
}
