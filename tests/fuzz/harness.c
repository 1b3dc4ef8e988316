#include "tests/fuzz/harness.h"

#include "lib/rpc/validate.h"
#include "lib/sys/cleanup.h"
#include "services/network/gateway/dns/book.h"
#include "services/network/gateway/link.h"
#include "services/network/gateway/rules.h"
#include "tests/unit/network/policies.h"

struct gateway *harness_gateway(void)
{
    static struct gateway gateway;
    static struct arena arena;
    if (gateway.rules)
        return &gateway;
    Berth__V1__GatewayConfig *config =
        arena_message(&arena, &berth__v1__gateway_config__descriptor);
    config->settings = arena_message(&arena, &berth__v1__egress_settings__descriptor);
    config->policy = policy_from_text(&arena, "http://" HARNESS_NAME HARNESS_PATH "*");
    struct error err;
    REQUIRE(rules_compile(config, &arena, &gateway.rules, &err) == 0);
    REQUIRE(loop_open(&gateway.loop, &err) == 0);
    gateway.book = book_new();
    return &gateway;
}

/* No guest may be able to make a report that the service would refuse. */
void link_report(struct link *link, Berth__V1__Refusal *refusal)
{
    AUTO(arena_free) struct arena arena = {0};
    ProtobufCBinaryData packed = arena_pack(&arena, &refusal->base);
    struct error err;
    REQUIRE(validate_wire(refusal->base.descriptor, packed.data, packed.len, &err) == 0);
    REQUIRE(!strpbrk(refusal->rule, ";*"));
    REQUIRE(!*refusal->rule || !*refusal->attempt->method || strstr(refusal->rule, "://"));
    REQUIRE(policy_check(policy_from_text(&arena, refusal->rule), &err) == 0);
}

/* Nothing here may ask for a secret. */
struct call *call_start(struct link *link, Berth__V1__GatewayCall *request, struct task *task)
{
    abort();
}

const Berth__V1__GatewayAnswer *call_answer(const struct call *call)
{
    abort();
}

void call_drop(struct call **call)
{
    REQUIRE(!*call);
}
