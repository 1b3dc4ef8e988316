#include "lib/policy/rule.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "lib/policy/name.h"
#include "lib/policy/path.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

static int parse_prefix(const char *word, struct rule *rule, struct error *err)
{
    if (text_equal(word, "passthrough")) {
        rule->passthrough = true;
        return 0;
    }
    for (const char *at = word;; at++) {
        size_t length = strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
        at += length;
        if (length == 0 || (*at && *at != ','))
            return error_set(err, ERROR_INVALID,
                             "\"%s\" is neither \"passthrough\" nor methods such as GET,HEAD",
                             word);
        if (!*at)
            break;
    }
    rule->methods = word;
    return 0;
}

static int parse_port(const char *text, uint16_t *out, struct error *err)
{
    uint64_t port;
    if (quantity_parse_count(text, &port, err) < 0 || port == 0 || port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "the port \"%s\" is not from 1 to 65535", text);
    *out = (uint16_t)port;
    return 0;
}

static int parse_ports(char *text, struct rule *rule, struct error *err)
{
    if (text_equal(text, "*")) {
        rule->first_port = 1;
        rule->last_port = UINT16_MAX;
        return 0;
    }
    const char *first = strsep(&text, "-");
    if (parse_port(first, &rule->first_port, err) < 0 ||
        parse_port(text ? text : first, &rule->last_port, err) < 0)
        return -1;
    if (rule->first_port > rule->last_port)
        return error_set(err, ERROR_INVALID, "the range of ports runs backwards");
    return 0;
}

static int parse_host(char *text, struct rule *rule, struct error *err)
{
    if (text_equal(text, "*")) {
        rule->host = RULE_HOST_ANY;
        return 0;
    }
    if (!*text)
        return error_set(err, ERROR_INVALID, "it names no host");
    if (strchr(text, ':') || !text[strspn(text, "0123456789./")]) {
        rule->host = RULE_HOST_RANGE;
        return address_range_parse(text, &rule->range, err);
    }

    rule->host = text_after(text, "*.") ? RULE_HOST_UNDER : RULE_HOST_NAME;
    if (rule->host == RULE_HOST_UNDER)
        text += strlen("*.");
    if (strchr(text, '*'))
        return error_set(err, ERROR_INVALID, "a wildcard must come first, as in *.example.com");
    if (strchr(text, '/'))
        return error_set(err, ERROR_INVALID, "a path needs a scheme, as in https://example.com/*");
    char name[NAME_SIZE];
    if (!name_normalise(text, strlen(text), name))
        return error_set(err, ERROR_INVALID, "\"%s\" is not a host name", text);
    rule->name = memcpy(text, name, strlen(name) + 1);
    return 0;
}

/* An IPv6 address or range takes brackets when a port follows: "[fd00::/8]:5432". */
static int parse_authority(char *text, struct rule *rule, struct error *err)
{
    char *colon = strchr(text, ':');
    if (*text == '[') {
        char *close = strchr(++text, ']');
        if (!close || !colon || colon > close || (close[1] && close[1] != ':'))
            return error_set(err, ERROR_INVALID, "brackets hold IPv6, as in [2001:db8::/32]:443");
        *close = '\0';
        colon = close[1] ? close + 1 : NULL;
    } else if (colon != strrchr(text, ':')) {
        colon = NULL;
    }
    if (colon) {
        *colon = '\0';
        if (parse_ports(colon + 1, rule, err) < 0)
            return -1;
    }
    return parse_host(text, rule, err);
}

static int parse_path(const char *text, struct arena *arena, struct rule *rule, struct error *err)
{
    if (strchr(text, '?'))
        return error_set(err, ERROR_INVALID, "a rule cannot match a query");
    struct path path;
    path_read(text, &path);
    if (path.ambiguous)
        return error_set(err, ERROR_INVALID, "the path has a dot segment, a # or a broken escape");
    if (text_equal(text, "/*"))
        return 0;
    rule->strict_path = arena_strdup(arena, path.strict);
    rule->loose_path = arena_strdup(arena, path.loose);
    return arena->failed ? error_no_memory(err) : 0;
}

static int parse_target(char *text, struct arena *arena, struct rule *rule, struct error *err)
{
    char *mark = strstr(text, "://");
    if (!mark)
        return parse_authority(text, rule, err);

    *mark = '\0';
    if (strcasecmp(text, "https") == 0)
        rule->scheme = RULE_SCHEME_HTTPS;
    else if (strcasecmp(text, "http") == 0)
        rule->scheme = RULE_SCHEME_HTTP;
    else
        return error_set(err, ERROR_INVALID,
                         "the scheme must be http or https; for others, write HOST:PORT");
    char *authority = mark + strlen("://");
    char *path = authority + strcspn(authority, "/");
    if (*path && parse_path(path, arena, rule, err) < 0)
        return -1;
    *path = '\0';
    if (parse_authority(authority, rule, err) < 0)
        return -1;
    rule->port_is_implied = rule->first_port == 0;
    if (rule->port_is_implied)
        rule->first_port = rule->last_port = rule->scheme == RULE_SCHEME_HTTPS ? 443 : 80;
    return 0;
}

static int parse_words(char *text, struct arena *arena, struct rule *rule, struct error *err)
{
    for (const char *at = text; *at; at++) {
        if (!isascii(*at))
            return error_set(err, ERROR_INVALID,
                             "it is not ASCII; write a name as xn--... and a path with %%XX");
        if (!isprint(*at))
            return error_set(err, ERROR_INVALID, "it has a control character");
    }
    char *rest = NULL;
    char *first = strtok_r(text, " ", &rest);
    if (!first)
        return error_set(err, ERROR_INVALID, "it is empty");
    char *second = strtok_r(NULL, " ", &rest);
    if (second && strtok_r(NULL, " ", &rest))
        return error_set(err, ERROR_INVALID, "it has more than two words");
    if (second && parse_prefix(first, rule, err) < 0)
        return -1;
    if (parse_target(second ? second : first, arena, rule, err) < 0)
        return -1;

    if (rule->passthrough && (rule->strict_path || rule->scheme == RULE_SCHEME_HTTP))
        return error_set(err, ERROR_INVALID, "passthrough is for TLS, and cannot see a path");
    if (rule->host == RULE_HOST_RANGE && rule->scheme == RULE_SCHEME_HTTPS)
        return error_set(err, ERROR_INVALID, "https needs a name; for an address, write IP:443");
    return 0;
}

int rule_parse(const char *text, struct arena *arena, struct rule *out, struct error *err)
{
    if (strlen(text) > RULE_TEXT_MAX)
        return error_set(err, ERROR_INVALID, "the rule \"%.40s...\" is longer than %d bytes", text,
                         RULE_TEXT_MAX);
    struct rule rule = {.text = arena_strdup(arena, text)};
    char *words = arena_strdup(arena, text);
    if (!rule.text || !words)
        return error_no_memory(err);
    if (parse_words(words, arena, &rule, err) < 0)
        return error_wrap(err, "the rule \"%.200s\"", text);
    *out = rule;
    return 0;
}

bool rule_covers_name(const struct rule *rule, const char *name)
{
    if (rule->host == RULE_HOST_NAME)
        return text_equal(rule->name, name);
    if (rule->host == RULE_HOST_UNDER)
        return name_is_under(name, rule->name);
    return rule->host == RULE_HOST_ANY;
}

bool rule_covers_method(const struct rule *rule, const char *method)
{
    if (!rule->methods)
        return true;
    for (const char *at = rule->methods;; at++) {
        size_t length = strcspn(at, ",");
        if (strncasecmp(at, method, length) == 0 && !method[length])
            return true;
        at += length;
        if (!*at)
            return false;
    }
}
