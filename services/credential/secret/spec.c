#include "services/credential/secret/spec.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "lib/policy/policy.h"
#include "lib/policy/rule.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/credential/rate.h"
#include "services/credential/secret/compose.h"
#include "services/credential/timestamp.h"

#define SECRET_NAME_MAX 63
#define WORD_MAX 128
#define PATTERN_MAX 256
#define TEMPLATE_MAX 1024
#define LIST_MAX 16
#define EXCEPTIONS_MAX 64
#define ANNOTATION_MAX 16384
#define LIFETIME_MAX_YEARS 100
#define YEAR_MS (UINT64_C(365) * 24 * 60 * 60 * 1000)
#define NS_PER_MS 1000000
#define HOLE "{}"
#define MASKS_MAX 2

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789"
#define HEADER_LETTERS ALPHANUMERIC "!#$%&'*+-.^_`|~"

static bool is_word(const char *text, const char *letters, size_t limit)
{
    size_t length = strspn(text, letters);
    return length > 0 && length <= limit && text[length] == '\0';
}

static bool has_control(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++) {
        if (iscntrl(bytes[i]))
            return true;
    }
    return false;
}

bool spec_name_is_valid(const char *name)
{
    return isalnum((unsigned char)*name) && is_word(name, ALPHANUMERIC "._-", SECRET_NAME_MAX);
}

int spec_check_value(const Berth__V1__SetSecretRequest *request, struct error *err)
{
    if (!spec_name_is_valid(request->name))
        return error_set(err, ERROR_INVALID,
                         "a secret's name is 1 to %d letters, digits, dots, hyphens and "
                         "underscores, starting with a letter or digit",
                         SECRET_NAME_MAX);
    if (request->value.len == 0)
        return error_set(err, ERROR_INVALID, "the secret's value is empty");
    if (request->value.len > SPEC_VALUE_MAX)
        return error_set(err, ERROR_INVALID, "the secret's value is longer than %d bytes",
                         SPEC_VALUE_MAX);
    if (has_control(request->value.data, request->value.len))
        return error_set(err, ERROR_INVALID,
                         "the secret's value has a newline, a NUL or another control character");
    if (strlen(request->annotation) > ANNOTATION_MAX)
        return error_set(err, ERROR_INVALID, "the secret's annotation is larger than 16 KiB");
    return request->composed ? compose_check(request->value, err) : 0;
}

static bool says_nothing_of_use(const Berth__V1__SetSecretRequest *request)
{
    return request->n_hosts == 0 && request->n_methods == 0 && request->n_paths == 0 &&
           request->n_except_hosts == 0 && !request->composed && !*request->header &&
           !*request->basic && !*request->query && !*request->env && !*request->rate &&
           !*request->expires_at && request->expires_in_ms == 0;
}

bool spec_is_value_only(const Berth__V1__SetSecretRequest *request)
{
    return says_nothing_of_use(request) && !request->unbound && !*request->annotation;
}

static int check_host(const char *host, struct arena *arena, struct error *err)
{
    struct rule rule;
    if (strpbrk(host, "/ "))
        return error_set(err, ERROR_INVALID,
                         "host \"%.200s\" is not a bare name, such as api.example.com", host);
    if (rule_parse(host, arena, &rule, err) < 0)
        return error_wrap(err, "host");
    if (rule.host != RULE_HOST_NAME && rule.host != RULE_HOST_UNDER)
        return error_set(err, ERROR_INVALID,
                         "host \"%.200s\": a secret is bound to a name, such as api.example.com or "
                         "*.example.com",
                         host);
    return 0;
}

static int check_method(const char *method, struct error *err)
{
    if (!is_word(method, CAPITALS "-_", LIST_MAX))
        return error_set(err, ERROR_INVALID, "method \"%.64s\" is not one such as GET or POST",
                         method);
    if (text_equal(method, "TRACE"))
        return error_set(err, ERROR_INVALID, "method TRACE would send the secret back");
    return 0;
}

static int check_path(const char *path, struct error *err)
{
    if (*path != '/' || strchr(path, ' ') || strlen(path) > PATTERN_MAX)
        return error_set(
            err, ERROR_INVALID,
            "path \"%.200s\" must start with /, and have no space and at most %d bytes", path,
            PATTERN_MAX);
    return 0;
}

static int check_binding(const Berth__V1__Secret *secret, struct arena *arena, struct error *err)
{
    if (secret->n_hosts == 0)
        return error_set(err, ERROR_INVALID, "a secret needs at least one host to be sent to");
    if (secret->n_hosts > LIST_MAX || secret->n_methods > LIST_MAX || secret->n_paths > LIST_MAX)
        return error_set(err, ERROR_INVALID,
                         "a secret has at most %d each of hosts, methods and paths", LIST_MAX);
    for (size_t i = 0; i < secret->n_hosts; i++) {
        if (check_host(secret->hosts[i], arena, err) < 0)
            return -1;
    }
    if (secret->n_except_hosts > EXCEPTIONS_MAX)
        return error_set(err, ERROR_INVALID, "a secret has at most %d except_hosts",
                         EXCEPTIONS_MAX);
    for (size_t i = 0; i < secret->n_except_hosts; i++) {
        if (check_host(secret->except_hosts[i], arena, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < secret->n_methods; i++) {
        if (check_method(secret->methods[i], err) < 0)
            return -1;
    }
    for (size_t i = 0; i < secret->n_paths; i++) {
        if (check_path(secret->paths[i], err) < 0)
            return -1;
    }
    Berth__V1__Policy rules = BERTH__V1__POLICY__INIT;
    return spec_rules(secret, arena, &rules, err) < 0 ? -1 : policy_check(&rules, err);
}

/* A template is never quoted, in case the value was pasted into it by mistake. */
static int check_template(const char *template, const char *field, struct error *err)
{
    const char *hole = strstr(template, HOLE);
    if (!hole || strstr(hole + strlen(HOLE), HOLE))
        return error_set(err, ERROR_INVALID, "%s must have exactly one {}, where the value goes",
                         field);
    if (strlen(template) > TEMPLATE_MAX || has_control(template, strlen(template)))
        return error_set(err, ERROR_INVALID,
                         "%s has a control character, or is longer than %d bytes", field,
                         TEMPLATE_MAX);
    return 0;
}

static int check_header(const char *header, struct error *err)
{
    static const char *const reserved[] = {
        "accept-encoding",
        "connection",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    };
    size_t length = strspn(header, HEADER_LETTERS);
    if (length == 0 || length > WORD_MAX || header[length] != ':')
        return error_set(err, ERROR_INVALID,
                         "header is not a name, a colon and a value, as in "
                         "\"Authorization: Bearer {}\"");
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (strlen(reserved[i]) == length && strncasecmp(header, reserved[i], length) == 0)
            return error_set(err, ERROR_INVALID, "header %s is the gateway's own", reserved[i]);
    }
    return check_template(header, "header", err);
}

/* "user" is short for "user:{}". */
static const char *basic_template(const char *basic, struct arena *arena)
{
    return strchr(basic, ':') || strstr(basic, HOLE) ? basic : arena_printf(arena, "%s:{}", basic);
}

static int check_basic(const char *basic, struct arena *arena, struct error *err)
{
    const char *template = basic_template(basic, arena);
    if (!template)
        return error_no_memory(err);
    if (!strchr(template, ':'))
        return error_set(err, ERROR_INVALID, "basic is a user's name, or a pair such as \"{}:x\"");
    return check_template(template, "basic", err);
}

static int check_form(const Berth__V1__Secret *secret, struct arena *arena, struct error *err)
{
    if (!!*secret->header + !!*secret->basic + !!*secret->query != 1)
        return error_set(err, ERROR_INVALID,
                         "a secret needs exactly one of header, basic and query, to say how it is "
                         "sent");
    if (*secret->header)
        return check_header(secret->header, err);
    if (*secret->basic)
        return check_basic(secret->basic, arena, err);
    if (!is_word(secret->query, ALPHANUMERIC "-._~", WORD_MAX))
        return error_set(err, ERROR_INVALID,
                         "query is a parameter's name: 1 to %d letters, digits and any of -._~",
                         WORD_MAX);
    return 0;
}

static int check_env(const char *env, struct error *err)
{
    if (isdigit((unsigned char)*env) || !is_word(env, ALPHANUMERIC "_", WORD_MAX))
        return error_set(err, ERROR_INVALID,
                         "env is a variable's name: 1 to %d letters, digits and underscores, not "
                         "starting with a digit",
                         WORD_MAX);
    return 0;
}

static int set_expiry(const Berth__V1__SetSecretRequest *request, struct arena *arena,
                      Berth__V1__Secret *secret, struct error *err)
{
    char time[CLOCK_TEXT_SIZE] = "";
    if (*request->expires_at && request->expires_in_ms > 0)
        return error_set(err, ERROR_INVALID, "give expires_at or expires_in_ms, not both");
    if (request->expires_in_ms > LIFETIME_MAX_YEARS * YEAR_MS)
        return error_set(err, ERROR_INVALID, "expires_in_ms is more than %d years",
                         LIFETIME_MAX_YEARS);
    if (request->expires_in_ms > 0)
        clock_format(clock_unix_ns() + (int64_t)request->expires_in_ms * NS_PER_MS, time);
    if (*request->expires_at &&
        timestamp_normalise(request->expires_at, "expires_at", time, err) < 0)
        return -1;

    secret->expires_at = arena_strdup(arena, time);
    if (!secret->expires_at)
        return error_no_memory(err);
    if (*request->expires_at && spec_is_expired(secret))
        return error_set(err, ERROR_INVALID, "expires_at, %s, has passed", time);
    return 0;
}

int spec_describe(const Berth__V1__SetSecretRequest *request, struct arena *arena,
                  Berth__V1__Secret *out, struct error *err)
{
    Berth__V1__Secret secret = *out;
    secret.name = request->name;
    secret.n_hosts = request->n_hosts;
    secret.hosts = request->hosts;
    secret.n_methods = request->n_methods;
    secret.methods = request->methods;
    secret.n_paths = request->n_paths;
    secret.paths = request->paths;
    secret.header = request->header;
    secret.basic = request->basic;
    secret.query = request->query;
    secret.env = request->env;
    secret.rate = request->rate;
    secret.n_except_hosts = request->n_except_hosts;
    secret.except_hosts = request->except_hosts;
    secret.unbound = request->unbound;
    secret.composed = request->composed;
    secret.annotation = request->annotation;
    if (secret.unbound && !says_nothing_of_use(request))
        return error_set(err, ERROR_INVALID, "an unbound secret has only a name and a value");
    if (secret.composed && (!*secret.header || !*request->sandbox_id))
        return error_set(err, ERROR_INVALID, "only a sandbox's own header can be composed");

    struct rate rate;
    if ((!secret.unbound &&
         (check_binding(&secret, arena, err) < 0 || check_form(&secret, arena, err) < 0)) ||
        (*secret.env && check_env(secret.env, err) < 0) ||
        (*secret.rate && rate_parse(secret.rate, &rate, err) < 0) ||
        set_expiry(request, arena, &secret, err) < 0)
        return -1;
    *out = secret;
    return 0;
}

int spec_rules(const Berth__V1__Secret *secret, struct arena *arena, Berth__V1__Policy *out,
               struct error *err)
{
    const char *methods = "";
    for (size_t i = 0; methods && i < secret->n_methods; i++)
        methods = arena_printf(arena, "%s%s%c", methods, secret->methods[i],
                               i + 1 < secret->n_methods ? ',' : ' ');

    size_t per_host = secret->n_paths > 0 ? secret->n_paths : 1;
    size_t count = secret->n_hosts * per_host;
    char **rules = arena_alloc(arena, count, sizeof(*rules));
    for (size_t i = 0; methods && rules && i < count; i++)
        rules[i] = arena_printf(arena, "%shttps://%s%s", methods, secret->hosts[i / per_host],
                                secret->n_paths > 0 ? secret->paths[i % per_host] : "");
    if (arena->failed)
        return error_no_memory(err);
    out->allow = rules;
    out->n_allow = count;
    out->deny = secret->except_hosts;
    out->n_deny = secret->n_except_hosts;
    return 0;
}

bool spec_is_expired(const Berth__V1__Secret *secret)
{
    if (!*secret->expires_at)
        return false;
    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    return strcmp(secret->expires_at, now) <= 0;
}

/* Moves text that holds a secret into the arena, and leaves no other copy. */
static ProtobufCBinaryData keep(struct buffer *text, struct arena *arena)
{
    ProtobufCBinaryData kept = {.len = text->size};
    kept.data = text->failed ? NULL : arena_copy(arena, text->data, text->size);
    if (text->data)
        explicit_bzero(text->data, text->size);
    buffer_free(text);
    return kept;
}

static ProtobufCBinaryData fill(const char *template, ProtobufCBinaryData value,
                                struct arena *arena)
{
    const char *hole = template ? strstr(template, HOLE) : NULL;
    if (!hole || !value.data)
        return (ProtobufCBinaryData){0};
    struct buffer text = {0};
    buffer_append(&text, template, (size_t)(hole - template));
    buffer_append(&text, value.data, value.len);
    buffer_append_text(&text, hole + strlen(HOLE));
    return keep(&text, arena);
}

int spec_render(const Berth__V1__Secret *secret, ProtobufCBinaryData value, struct arena *arena,
                Berth__V1__Injection *out, struct error *err)
{
    ProtobufCBinaryData *masks = arena_alloc(arena, MASKS_MAX, sizeof(*masks));
    if (!masks)
        return error_no_memory(err);
    out->masks = masks;
    out->masks[out->n_masks++] = value;
    out->place = BERTH__V1__INJECTION__PLACE__PLACE_HEADER;

    struct buffer encoded = {0};
    if (*secret->header) {
        size_t length = strcspn(secret->header, ":");
        const char *template = secret->header + length + (secret->header[length] == ':');
        out->name = arena_copy(arena, secret->header, length);
        out->value = fill(template + strspn(template, " "), value, arena);
    } else if (*secret->basic) {
        ProtobufCBinaryData pair = fill(basic_template(secret->basic, arena), value, arena);
        if (!pair.data)
            return error_no_memory(err);
        base64_encode(pair.data, pair.len, &encoded);
        out->masks[out->n_masks++] = keep(&encoded, arena);
        out->name = "Authorization";
        out->value = fill("Basic {}", out->masks[1], arena);
    } else {
        percent_encode(value.data, value.len, "", &encoded);
        out->place = BERTH__V1__INJECTION__PLACE__PLACE_QUERY;
        out->name = secret->query;
        out->value = keep(&encoded, arena);
        if (out->value.len != value.len)
            out->masks[out->n_masks++] = out->value;
    }
    return out->name && out->value.data ? 0 : error_no_memory(err);
}
