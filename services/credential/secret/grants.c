#include "services/credential/secret/grants.h"

#include "lib/policy/policy.h"
#include "lib/sys/clock.h"
#include "services/credential/secret/compose.h"
#include "services/credential/secret/spec.h"

#define REUSE_MS 1000

int grants_load(struct credential *credential, const Berth__V1__InjectRequest *request,
                struct grants *grants, struct error *err)
{
    grants_wipe(grants);
    struct stored_list found;
    if (stored_find_nearest(credential->db, request->sandbox, request->secrets, request->n_secrets,
                            &grants->arena, &found, err) < 0)
        return -1;
    bool rated = false;
    for (size_t i = 0; i < found.count; i++) {
        Berth__V1__Policy rules = BERTH__V1__POLICY__INIT;
        grants->items[i] = (struct grant){.stored = &found.items[i]};
        if (spec_rules(found.items[i].description, &grants->arena, &rules, err) < 0 ||
            policy_compile(&rules, NULL, 0, &grants->arena, &grants->items[i].binding, err) < 0)
            return -1;
        rated |= *found.items[i].description->rate != '\0';
    }
    grants->count = found.count;
    grants->changes = found.changes;
    /* Tokens that were taken for an outdated secret could not be given back. */
    grants->reusable_until_ms = rated ? 0 : clock_now_ms() + REUSE_MS;
    return 0;
}

bool grants_are_reusable(const struct grants *grants)
{
    return clock_now_ms() < grants->reusable_until_ms;
}

int grant_open(struct credential *credential, struct grants *grants, size_t index,
               struct error *err)
{
    struct grant *grant = &grants->items[index];
    if (grant->injection)
        return 0;
    Berth__V1__Injection *made = arena_message(&grants->arena, &berth__v1__injection__descriptor);
    if (!made)
        return error_no_memory(err);
    ProtobufCBinaryData value;
    if (stored_open(credential->keyring, grant->stored, &grants->arena, &value, err) < 0 ||
        (grant->stored->description->composed
             ? compose_render(credential, grant->stored, value, &grants->arena, made, err)
             : spec_render(grant->stored->description, value, &grants->arena, made, err)) < 0)
        return -1;
    grant->injection = made;
    return 0;
}

void grants_wipe(struct grants *grants)
{
    arena_wipe(&grants->arena);
    grants->count = 0;
    grants->reusable_until_ms = 0;
}
