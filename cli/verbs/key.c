#include "berth/v1/tenancy.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct flag create_flags[] = {
    {"project", "NAME", "its project (default: this key's own)", .field = "project"},
    {"org", "NAME", "its organisation (default: this key's own)", .field = "org"},
    {"role", "ROLE", "project, admin or operator (default: project)", .field = "role"},
    {0},
};

static const struct flag ls_flags[] = {
    {"project", "NAME", "only this project's", .field = "project"},
    {"org", "NAME", "the organisation (default: this key's own)", .field = "org"},
    {0},
};

static const struct column columns[] = {
    {"ID", .field = "id"},
    {"ROLE", .field = "role"},
    {"ORG", .field = "org"},
    {"PROJECT", .field = "project"},
    {"CREATED", .field = "created_at"},
    {"NAME", .field = "name"},
    {0},
};

static int run_create(struct invocation *call, struct error *err)
{
    Berth__V1__CreateKeyRequest request = BERTH__V1__CREATE_KEY_REQUEST__INIT;
    request.name = call->arguments[0];
    return action_change(call, "POST /keys", &request.base, "key", err);
}

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListKeysRequest request = BERTH__V1__LIST_KEYS_REQUEST__INIT;
    return action_list(call, "GET /keys", &request.base, columns, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__KeyRef request = BERTH__V1__KEY_REF__INIT;
    return action_change_each(call, "DELETE /keys/{key_id}", &request.base, &request.key_id, err);
}

static const struct verb create = {
    .name = "create",
    .arguments = "[NOTE]",
    .summary = "Make an API key, and print it",
    .details =
        "NOTE says what it is for. Only a hash is stored, so the key is never shown again.\n",
    .flags = {create_flags},
    .most_arguments = 1,
    .shows = true,
    .run = run_create,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List API keys, without their secrets",
    .flags = {ls_flags},
    .shows = true,
    .run = run_ls,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "ID...",
    .summary = "Revoke API keys, by the ids that 'berth key ls' shows",
    .details = "Tokens that a key has fetched outlive it: 'berth token revoke' ends those.\n",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

const struct verb key_verb = {
    .name = "key",
    .summary = "Manage API keys",
    .subverbs = (const struct verb *const[]){&create, &ls, &rm, NULL},
};
