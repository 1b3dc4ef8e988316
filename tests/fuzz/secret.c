/* A secret's description, on its way to rules and to a header. Fields have ";" between them, and
 * a letter before each says which. No secret that is accepted can add a line to a request. */

#include <ctype.h>
#include <string.h>

#include "lib/json/protojson.h"
#include "lib/policy/policy.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/credential/secret/spec.h"
#include "services/credential/timestamp.h"
#include "tests/fuzz/target.h"

static void try_time(const char *text)
{
    struct error err;
    char once[CLOCK_TEXT_SIZE], twice[CLOCK_TEXT_SIZE];
    if (timestamp_normalise(text, "time", once, &err) == 0)
        REQUIRE(timestamp_normalise(once, "time", twice, &err) == 0 && text_equal(once, twice));
}

static void try_secret(const Berth__V1__SetSecretRequest *request, struct arena *arena)
{
    struct error err;
    Berth__V1__Secret secret = BERTH__V1__SECRET__INIT;
    if (spec_check_value(request, &err) < 0 || spec_describe(request, arena, &secret, &err) < 0)
        return;
    Berth__V1__Policy rules = BERTH__V1__POLICY__INIT;
    const struct policy *policy;
    REQUIRE(spec_rules(&secret, arena, &rules, &err) == 0 &&
            policy_compile(&rules, NULL, 0, arena, &policy, &err) == 0);
    struct path path;
    path_read("/a", &path);
    struct policy_query query = {
        .by_name = true, .name = "a.test", .port = 443, .method = "GET", .path = &path};
    REQUIRE(policy_judge(policy, &query).access != POLICY_ALLOWED); /* without TLS */

    Berth__V1__Injection injection = BERTH__V1__INJECTION__INIT;
    if (spec_render(&secret, request->value, arena, &injection, &err) < 0)
        return;
    REQUIRE(!strpbrk(injection.name, " :\r\n"));
    for (size_t i = 0; i < injection.value.len; i++)
        REQUIRE(!strchr("\r\n", injection.value.data[i]));
    /* The gateway's mask holds nothing back past a control character. */
    for (size_t i = 0; i < injection.n_masks; i++) {
        for (size_t at = 0; at < injection.masks[i].len; at++)
            REQUIRE(!iscntrl(injection.masks[i].data[at]));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const ProtobufCMessageDescriptor *type = &berth__v1__set_secret_request__descriptor;
    AUTO(arena_free) struct arena arena = {0};
    struct error err;
    Berth__V1__SetSecretRequest request = BERTH__V1__SET_SECRET_REQUEST__INIT;
    request.name = "name";
    request.value = (ProtobufCBinaryData){1, (uint8_t *)"v"};
    char *rest = arena_copy(&arena, data, size);
    for (const char *item; (item = strsep(&rest, ";")) && *item;) {
        const char *field = type->fields[(uint8_t)(*item - 'a') % type->n_fields].name;
        try_time(item + 1);
        if (protojson_set_field(&request.base, field, item + 1, strlen(item + 1), &arena, &err) < 0)
            return 0;
    }
    try_secret(&request, &arena);
    return 0;
}
