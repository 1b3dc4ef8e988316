/* A guest's target, as a secret is added to its query. The secret ends up the only parameter of its
 * name, and the path and the other parameters stay as they were. */

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/http/query.h"
#include "tests/fuzz/target.h"

static bool skip(const char **text, const char *prefix)
{
    const char *rest = text_after(*text, prefix);
    if (rest)
        *text = rest;
    return rest;
}

/* Lists every spelling, so as to share no decoder with what is tested. */
static bool is_key(const char *at)
{
    return (skip(&at, "k") || skip(&at, "%6b") || skip(&at, "%6B")) &&
           (skip(&at, "e") || skip(&at, "%65")) && (skip(&at, "y") || skip(&at, "%79")) &&
           (!*at || *at == '=');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(arena_free) struct arena arena = {0};
    char *given = arena_copy(&arena, data, size);
    const char *made = query_set(given, "key", "secret", strlen("secret"), &arena);
    REQUIRE(skip(&made, strsep(&given, "?")) && skip(&made, "?"));
    for (const char *parameter; (parameter = strsep(&given, "&"));) {
        if (*parameter && !is_key(parameter))
            REQUIRE(skip(&made, parameter) && skip(&made, "&"));
    }
    REQUIRE(text_equal(made, "key=secret"));
    return 0;
}
