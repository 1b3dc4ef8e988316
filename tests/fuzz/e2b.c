/* E2B's build steps and address lists, on their way to a Dockerfile and a policy. */

#include <string.h>

#include "lib/json/protojson.h"
#include "lib/policy/policy.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/dockerfile.h"
#include "services/api/e2b/egress.h"
#include "tests/fuzz/harness.h"

#define HASH "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define ENTRY_BYTES 3
#define ENTRIES_MAX 8

/* No argument may start a line of its own, or join the next one to its own. */
static void try_step(const char *type, char *text)
{
    json_t *args = json_array();
    while (text)
        json_array_append_new(args, json_string(strsep(&text, ",")));
    json_auto_t *steps = json_pack("[{ss so ss}]", "type", type, "args", args, "filesHash", HASH);
    AUTO(e2b_dockerfile_free) struct e2b_dockerfile dockerfile = {0};
    struct error err;
    if (e2b_dockerfile_write((struct e2b_parent){.name = "image"}, steps, &dockerfile, &err) < 0)
        return;
    size_t lines = 0;
    for (const char *at = dockerfile.text.data; *at; at++)
        lines += *at == '\n';
    REQUIRE(lines == json_array_size(dockerfile.lines));
    REQUIRE(!strchr(dockerfile.text.data, '\r') && !strstr(dockerfile.text.data, "\\\n"));
}

/* Each entry is a range in 11.0.0.0/24. An address is open if it is allowed, or else not denied. */
static void try_egress(const uint8_t *data, size_t size, struct arena *arena)
{
    json_auto_t *network = json_pack("{s[] s[]}", "allowOut", "denyOut");
    json_auto_t *fields = json_object();
    bool allowed = false, denied = false;
    uint8_t probe = data[0];
    for (size_t at = 1; at + ENTRY_BYTES <= size && at < ENTRIES_MAX * ENTRY_BYTES;
         at += ENTRY_BYTES) {
        bool allows = data[at] & 1U;
        unsigned free_bits = data[at + 1] % 9U,
                 first = (unsigned)data[at + 2] >> free_bits << free_bits;
        *(allows ? &allowed : &denied) |= (unsigned)probe >> free_bits << free_bits == first;
        json_array_append_new(json_object_get(network, allows ? "allowOut" : "denyOut"),
                              json_sprintf("11.0.0.%u/%u", first, 32 - free_bits));
    }

    struct error err;
    Berth__V1__Policy rules = BERTH__V1__POLICY__INIT;
    const struct policy *policy = NULL;
    REQUIRE(e2b_egress(network, true, fields, &err) == 0 &&
            protojson_decode(fields, PROTOJSON_REFUSE_UNKNOWN, &rules.base, arena, &err) == 0 &&
            policy_compile(&rules, NULL, 0, arena, &policy, &err) == 0);
    struct address address = address_from_v4((uint8_t[]){11, 0, 0, probe});
    struct policy_query query = {.address = &address, .port = 22};
    REQUIRE((policy_judge(policy, &query).access == POLICY_ALLOWED) == (allowed || !denied));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const types[] = {"RUN", "COPY", "ENV", "WORKDIR", "USER"};
    AUTO(arena_free) struct arena arena = {0};
    if (size == 0)
        return 0;
    char *text = arena_copy(&arena, data + 1, size - 1);
    text_make_utf8(text);
    try_step(types[data[0] % COUNT_OF(types)], text);
    try_egress(data, size, &arena);
    return 0;
}
