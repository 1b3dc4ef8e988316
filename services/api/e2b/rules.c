#include "services/api/e2b/rules.h"

#include <ctype.h>
#include <string.h>

#include "berth/v1/vault.pb-c.h"
#include "lib/crypto/crypto.h"
#include "lib/json/member.h"
#include "lib/log/log.h"
#include "lib/policy/name.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/view.h"
#include "services/api/tenancy/token.h"

#define SECRETS (&berth__v1__secret_service__descriptor)
#define NAME_PREFIX "e2b-rule-"
#define HEADERS_MAX 64
#define HOSTS_MAX 64
#define SEAL_CONTEXT "e2b rules"

#define THEIR_MARK "${e2b."
#define THEIR_SECRET THEIR_MARK "secrets."
#define OUR_SECRET "${secret:"

static const struct e2b_field *const rule_fields =
    E2B_FIELDS({"transform", E2B_OBJECT, .fields = E2B_FIELDS({"headers", .kind = E2B_TEXT_MAP})});

static int translate_value(const char *value, struct buffer *out, struct error *err)
{
    if (strstr(value, OUR_SECRET))
        return error_set(err, ERROR_INVALID, "its value cannot have \"" OUR_SECRET "\"");
    buffer_append_text(out, "");
    for (const char *mark; (mark = strstr(value, THEIR_MARK));) {
        const char *name = text_after(mark, THEIR_SECRET);
        if (!name)
            return error_set(err, ERROR_UNSUPPORTED,
                             "Berth fills in " THEIR_SECRET "NAME}, and no identity tokens");
        buffer_printf(out, "%.*s" OUR_SECRET, (int)(mark - value), value);
        for (value = name; *value && *value != '}'; value++)
            buffer_printf(out, "%c", tolower((unsigned char)*value));
    }
    buffer_append_text(out, value);
    return buffer_check(out, err);
}

/* Only the rules of the closest match apply, so a wildcard leaves out the hosts below it. */
static json_t *list_closer_hosts(struct e2b_call *call, json_t *rules, const char *host)
{
    json_auto_t *closer = json_array();
    const char *domain = text_after(host, "*.");
    const char *key;
    json_t *value;
    json_object_foreach (rules, key, value) {
        const char *other = e2b_lower(call, key);
        if (!other || (domain && name_is_under(text_after(other, "*.") ?: other, domain) &&
                       json_array_append_new(closer, json_string(other)) < 0))
            return NULL;
    }
    return TAKE(closer);
}

/* `headers` has a request under each header's lower-case name, so that a later rule wins. */
static int translate_rule(struct e2b_call *call, json_t *rule, const char *host, json_t *closer,
                          json_t *headers, struct error *err)
{
    if (!json_is_object(rule))
        return error_set(err, ERROR_INVALID, "a rule must be an object");
    if (e2b_check_fields(rule, rule_fields, "", err) < 0)
        return -1;
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(json_object_get(rule, "transform"), "headers"), name,
                         value) {
        AUTO(buffer_free) struct buffer text = {0};
        if (strchr(name, ':'))
            return error_set(err, ERROR_INVALID, "\"%.64s\" is no header's name", name);
        if (translate_value(json_string_value(value), &text, err) < 0)
            return error_wrap(err, "%.64s", name);
        json_t *request = json_pack("{s[s] sO ss+ ss sb}", "hosts", host, "except_hosts", closer,
                                    "header", name, ": {}", "value", text.data, "composed", true);
        if (json_object_set_new(headers, e2b_lower(call, name), request) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int translate_host(struct e2b_call *call, json_t *rules, const char *key, json_t *secrets,
                          struct error *err)
{
    json_t *list = json_object_get(rules, key);
    const char *host = e2b_lower(call, key);
    json_auto_t *closer = host ? list_closer_hosts(call, rules, host) : NULL;
    json_auto_t *headers = json_object();
    if (!closer)
        return error_no_memory(err);
    if (!json_is_array(list))
        return error_set(err, ERROR_INVALID, "it must have a list of rules");
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (translate_rule(call, json_array_get(list, i), host, closer, headers, err) < 0)
            return -1;
    }
    const char *name;
    json_t *request;
    json_object_foreach (headers, name, request) {
        if (json_array_append(secrets, request) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int translate(struct e2b_call *call, json_t *rules, json_t *secrets, struct error *err)
{
    if (!secrets)
        return error_no_memory(err);
    if (json_object_size(rules) > HOSTS_MAX)
        return error_set(err, ERROR_INVALID, "rules has more than %d hosts", HOSTS_MAX);
    const char *host;
    json_t *list;
    json_object_foreach (rules, host, list) {
        if (translate_host(call, rules, host, secrets, err) < 0)
            return error_wrap(err, "rules for %.200s", host);
    }
    if (json_array_size(secrets) > HEADERS_MAX)
        return error_set(err, ERROR_INVALID, "rules set more than %d headers", HEADERS_MAX);
    return 0;
}

json_t *e2b_rules_translate(struct e2b_call *call, json_t *rules, struct error *err)
{
    json_auto_t *secrets = json_array();
    return translate(call, rules, secrets, err) < 0 ? NULL : TAKE(secrets);
}

/* Under new names, so that the old rules hold as a whole until the new ones do. */
static int store_secrets(struct e2b_call *call, const char *sandbox_id, json_t *secrets,
                         json_t *stored, struct error *err)
{
    char batch[ID_SIZE];
    id_generate(batch);
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        json_t *request = json_array_get(secrets, i);
        json_auto_t *name = json_sprintf(NAME_PREFIX "%.8s-%zu", batch, i);
        if (json_object_update_new(
                request, json_pack("{sO ss}", "name", name, "sandbox_id", sandbox_id)) < 0 ||
            json_array_append(stored, name) < 0)
            return error_no_memory(err);
        if (e2b_ask(call, SECRETS, "SetSecret", json_incref(request), NULL, err) < 0)
            return error_wrap(
                err, "rules for %s",
                json_string_value(json_array_get(json_object_get(request, "hosts"), 0)));
    }
    return 0;
}

/* One that is left is granted to nobody, and goes with its sandbox. */
static void delete_secrets(struct e2b_call *call, const char *sandbox_id, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct error err;
        if (e2b_ask(
                call, SECRETS, "DeleteSecret",
                json_pack("{sO ss}", "name", json_array_get(names, i), "sandbox_id", sandbox_id),
                NULL, &err) < 0 &&
            err.kind != ERROR_NOT_FOUND)
            log_warn("delete a rule's secret of sandbox %s: %s", sandbox_id, err.message);
    }
}

static int set_policy(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, json_t *egress,
                      json_t *stored, json_t *outdated, struct error *err)
{
    const Berth__V1__Policy *old = sandbox->policy;
    json_auto_t *granted = json_copy(stored);
    for (size_t i = 0; i < old->n_secrets; i++) {
        if (json_array_append_new(text_after(old->secrets[i], NAME_PREFIX) ? outdated : granted,
                                  json_string(old->secrets[i])) < 0)
            return error_no_memory(err);
    }
    return e2b_ask(call, SANDBOXES, "SetPolicy",
                   json_pack("{ss sO sO sO sI sI}", "sandbox_id", sandbox->id, "allow",
                             json_object_get(egress, "allow"), "deny",
                             json_object_get(egress, "deny"), "secrets", granted, "max_connections",
                             (json_int_t)old->max_connections, "max_bytes_per_second",
                             (json_int_t)old->max_bytes_per_second),
                   NULL, err);
}

int e2b_rules_apply(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, json_t *secrets,
                    json_t *egress, struct error *err)
{
    json_auto_t *stored = json_array();
    json_auto_t *outdated = json_array();
    bool failed = store_secrets(call, sandbox->id, secrets, stored, err) < 0 ||
                  set_policy(call, sandbox, egress, stored, outdated, err) < 0;
    delete_secrets(call, sandbox->id, failed ? stored : outdated);
    return failed ? -1 : 0;
}

static int find_key(const struct e2b_call *call, uint8_t out[CRYPTO_KEY_SIZE], struct error *err)
{
    return token_derive_key(call->api, call->caller.project_id, SEAL_CONTEXT, out, err);
}

int e2b_rules_keep(struct e2b_call *call, const json_t *rules, json_t *notes, struct error *err)
{
    json_object_del(notes, "sealedRules");
    if (!rules)
        return 0;
    AUTO(drop_memory) char *plain = json_dumps(rules, JSON_COMPACT);
    if (!plain)
        return error_no_memory(err);
    uint8_t key[CRYPTO_KEY_SIZE];
    ProtobufCBinaryData sealed;
    if (find_key(call, key, err) < 0 ||
        crypto_seal_bytes(key, SEAL_CONTEXT, (ProtobufCBinaryData){strlen(plain), (uint8_t *)plain},
                          call->arena, &sealed, err) < 0)
        return -1;

    AUTO(buffer_free) struct buffer text = {0};
    base64_encode(sealed.data, sealed.len, &text);
    if (text.failed || json_object_set_new(notes, "sealedRules", json_string(text.data)) < 0)
        return error_no_memory(err);
    return 0;
}

int e2b_rules_recall(struct e2b_call *call, json_t *notes, struct error *err)
{
    const char *text = json_text(notes, "sealedRules");
    if (!*text)
        return 0;
    AUTO(buffer_free) struct buffer sealed = {0};
    uint8_t key[CRYPTO_KEY_SIZE];
    ProtobufCBinaryData plain;
    if (!base64_decode(text, strlen(text), &sealed) || sealed.failed)
        return error_set(err, ERROR_DATA_LOSS, "the rules in the annotation are damaged");
    if (find_key(call, key, err) < 0 ||
        crypto_open_bytes(key, SEAL_CONTEXT,
                          (ProtobufCBinaryData){sealed.size, (uint8_t *)sealed.data}, call->arena,
                          &plain, err) < 0)
        return -1;
    json_t *rules = json_loads((const char *)plain.data, 0, NULL);
    if (json_object_set_new(json_object_get(notes, "network"), "rules", rules) < 0)
        return error_no_memory(err);
    return 0;
}
