#include "berth/v1/token.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct flag revoke_flags[] = {
    {"volume", NULL, .help = "the arguments are volumes' names"},
    {0},
};

static int run_revoke(struct invocation *call, struct error *err)
{
    if (invocation_flag(call, "volume")) {
        Berth__V1__VolumeRef volume = BERTH__V1__VOLUME_REF__INIT;
        return action_change_each(call, "DELETE /volumes/{name}/tokens", &volume.base, &volume.name,
                                  err);
    }
    Berth__V1__SandboxRef sandbox = BERTH__V1__SANDBOX_REF__INIT;
    return action_change_each(call, "DELETE /sandboxes/{sandbox_id}/tokens", &sandbox.base,
                              &sandbox.sandbox_id, err);
}

static const struct verb revoke_verb = {
    .name = "revoke",
    .arguments = "ID...",
    .summary = "End every token that was given out for these sandboxes, or volumes",
    .details = "Those are E2B's access tokens and signed URLs, and the tokens of exposed ports.\n"
               "For new ones, connect again with E2B's SDK, or run 'berth port expose' again.\n",
    .flags = {action_no_flags, revoke_flags},
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_revoke,
};

const struct verb token_verb = {
    .name = "token",
    .summary = "Revoke the tokens of sandboxes and volumes",
    .subverbs = (const struct verb *const[]){&revoke_verb, NULL},
};
