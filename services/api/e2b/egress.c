#include "services/api/e2b/egress.h"

#include <string.h>

#include "lib/policy/policy.h"
#include "lib/policy/rule.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define V4_PREFIX_BITS (8 * ADDRESS_V4_OFFSET)
#define ALL_TRAFFIC "0.0.0.0/0"

struct entries {
    struct rule *items;
    size_t count;
};

static int read_entries(const json_t *network, const char *field, struct arena *arena,
                        struct entries *out, struct error *err)
{
    const json_t *list = json_object_get(network, field);
    out->count = json_array_size(list);
    if (out->count > POLICY_RULES_MAX)
        return error_set(err, ERROR_INVALID, "%s has more than %d entries", field,
                         POLICY_RULES_MAX);
    out->items = arena_alloc(arena, out->count, sizeof(*out->items));
    if (!out->items)
        return error_no_memory(err);

    for (size_t i = 0; i < out->count; i++) {
        const char *text = json_string_value(json_array_get(list, i));
        struct rule *entry = &out->items[i];
        if (rule_parse(text, arena, entry, err) < 0)
            return error_wrap(err, "%s", field);
        if (entry->passthrough || entry->methods || entry->first_port)
            return error_set(err, ERROR_INVALID,
                             "%s: \"%.200s\" is no bare address, CIDR block or domain", field,
                             text);
    }
    return 0;
}

/* No rule turns interception on by itself: as at E2B, TLS is opened only to add a header. */
static int add_allow(json_t *list, const struct rule *entry)
{
    /* As a domain, "*" is the web's two ports, where the native rule is every port. */
    if (entry->host == RULE_HOST_ANY)
        return json_array_append_new(list, json_string("*:80")) < 0
                   ? -1
                   : json_array_append_new(list, json_string("passthrough *:443"));
    const char *text = entry->text + strspn(entry->text, " ");
    return json_array_append_new(
        list, json_sprintf("%s%s", entry->host == RULE_HOST_RANGE ? "" : "passthrough ", text));
}

static bool covers(const struct address_range *outer, const struct address_range *inner)
{
    return outer->length <= inner->length && address_range_holds(outer, &inner->first);
}

/* Adds the parts of `range` that nothing allows, by halving it. */
// NOLINTNEXTLINE(misc-no-recursion): each level takes one of an address's 128 bits
static int add_deny(json_t *list, struct address_range range, const struct entries *allowed,
                    struct error *err)
{
    bool has_hole = false;
    for (size_t i = 0; i < allowed->count; i++) {
        const struct rule *entry = &allowed->items[i];
        if (entry->host == RULE_HOST_RANGE && covers(&entry->range, &range))
            return 0;
        has_hole |= entry->host == RULE_HOST_RANGE && covers(&range, &entry->range);
    }
    if (has_hole) {
        struct address_range upper = range;
        upper.first.bytes[range.length / 8] |= (uint8_t)(0x80U >> range.length % 8);
        upper.length = ++range.length;
        return add_deny(list, range, allowed, err) < 0 ? -1 : add_deny(list, upper, allowed, err);
    }

    if (json_array_size(list) == POLICY_RULES_MAX)
        return error_set(err, ERROR_INVALID,
                         "denyOut, with allowOut cut out of it, takes more than %d rules",
                         POLICY_RULES_MAX);
    char text[ADDRESS_TEXT_SIZE];
    int bits = range.length - (address_is_v4(&range.first) ? V4_PREFIX_BITS : 0);
    json_t *rule = json_sprintf("%s/%d", address_format(&range.first, text), bits);
    return json_array_append_new(list, rule) < 0 ? error_no_memory(err) : 0;
}

int e2b_egress(const json_t *network, bool internet, json_t *policy, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct entries allowed, denied;
    if (read_entries(network, "allowOut", &arena, &allowed, err) < 0 ||
        read_entries(network, "denyOut", &arena, &denied, err) < 0)
        return -1;
    for (size_t i = 0; i < denied.count; i++) {
        const struct rule *entry = &denied.items[i];
        if (entry->host != RULE_HOST_RANGE)
            return error_set(err, ERROR_INVALID,
                             "denyOut takes addresses and CIDR blocks, and \"%.200s\" is a domain",
                             entry->text);
        if (address_is_v4(&entry->range.first) && entry->range.length == V4_PREFIX_BITS)
            internet = false;
    }

    json_t *open = internet
                       ? json_pack("{s[ss] s[]}", "allow", "passthrough *:*", ALL_TRAFFIC, "deny")
                       : json_pack("{s[] s[]}", "allow", "deny");
    if (json_object_update_new(policy, open) < 0)
        return error_no_memory(err);
    for (size_t i = 0; i < allowed.count; i++) {
        if (internet && allowed.items[i].host != RULE_HOST_RANGE)
            return error_set(err, ERROR_INVALID,
                             "a domain in allowOut needs ALL_TRAFFIC (" ALL_TRAFFIC ") in denyOut");
        if (add_allow(json_object_get(policy, "allow"), &allowed.items[i]) < 0)
            return error_no_memory(err);
    }
    for (size_t i = 0; internet && i < denied.count; i++) {
        if (add_deny(json_object_get(policy, "deny"), denied.items[i].range, &allowed, err) < 0)
            return -1;
    }
    return 0;
}
