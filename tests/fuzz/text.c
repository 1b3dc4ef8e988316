/* The small parsers: first bytes, server name, host, path, rule and trace, and the mask. */

#include "lib/text/text.h"
#include "lib/policy/path.h"
#include "lib/policy/rule.h"
#include "lib/sys/cleanup.h"
#include "lib/trace/trace.h"
#include "services/network/gateway/http/authority.h"
#include "services/network/gateway/http/mask.h"
#include "services/network/gateway/sniff.h"
#include "services/network/gateway/tls/tls.h"
#include "tests/fuzz/harness.h"

static void require_normal(const char *name)
{
    char again[NAME_SIZE];
    REQUIRE(name_normalise(name, strlen(name), again) && text_equal(name, again));
}

static void try_path(const char *text)
{
    struct path path;
    path_read(text, &path);
    if (path.ambiguous)
        return;
    REQUIRE(!strstr(path.strict, "/../") && !strstr(path.loose, "/../"));
    REQUIRE(path_matches(path.strict, path.strict));
}

/* A second mask, for another secret of the same length, must hold back just as much. */
static void try_mask(struct arena *arena, const uint8_t *data, size_t size,
                     enum mask_framing framing)
{
    struct mask mask = {.framing = framing}, other = mask;
    size_t length = strlen(HARNESS_NAME), held = 0;
    REQUIRE(mask_add(&mask, arena, HARNESS_NAME, length));
    REQUIRE(mask_add(&other, arena, "https://example", length));
    char *copy = arena_copy(arena, data, size), *other_copy = arena_copy(arena, data, size);
    for (size_t at = 0, added; at < size; at += added) {
        added = 1 + data[at] % (size - at);
        size_t other_held = mask_stream(&other, other_copy + at - held, held, added);
        held = mask_stream(&mask, copy + at - held, held, added);
        REQUIRE(held < length && held == other_held);
        if (mask.framing == MASK_UNFRAMED && added % 3 == 0) {
            REQUIRE(mask_release(&mask, arena, copy + at + added - held, held));
            held = 0;
        }
    }
    REQUIRE(framing != MASK_UNFRAMED || !memmem(copy, size, HARNESS_NAME, length));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(arena_free) struct arena arena = {0};
    const char *text = arena_copy(&arena, data, size);
    REQUIRE(sniff((const char *)data, size) != SNIFFED_TOO_LITTLE || size < SNIFF_SIZE);

    char name[NAME_SIZE];
    if (tls_parse_server_name(data, size, name))
        require_normal(name);
    struct authority authority;
    if (authority_parse(text, &authority) && *authority.name)
        require_normal(authority.name);
    struct rule rule;
    struct error err;
    if (rule_parse(text, &arena, &rule, &err) == 0 && rule.name)
        require_normal(rule.name);

    trace_begin(text);
    REQUIRE(strlen(trace_parent()) == TRACE_PARENT_SIZE - 1);
    REQUIRE(strspn(trace_parent(), "0123456789abcdef-") == TRACE_PARENT_SIZE - 1);
    trace_end();

    try_path(text);
    try_mask(&arena, data, size, MASK_UNFRAMED);
    try_mask(&arena, data, size, MASK_WEBSOCKET);
    try_mask(&arena, data, size, MASK_ENVELOPES);
    return 0;
}
