#include "berth/v1/tenancy.pb-c.h"
#include "cli/action.h"
#include "cli/policy_edit.h"
#include "cli/quota_edit.h"
#include "cli/verbs/verbs.h"

#define READ_ROUTE "GET /orgs/{org}"

static const struct flag rename_flags[] = {
    {"name", "NAME", "its new name", .field = "name"},
    {0},
};

static const struct column columns[] = {
    {"NAME", .field = "name"},
    {"ID", .field = "id"},
    {"CREATED", .field = "created_at"},
    {0},
};

static int run_create(struct invocation *call, struct error *err)
{
    Berth__V1__CreateOrgRequest request = BERTH__V1__CREATE_ORG_REQUEST__INIT;
    request.name = call->arguments[0];
    if (policy_edit_ceiling(call, NULL, NULL, &request.ceiling, err) < 0 ||
        quota_edit(call, NULL, NULL, &request.quota, err) < 0)
        return -1;
    return action_change(call, "POST /orgs", &request.base, "id", err);
}

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListOrgsRequest request = BERTH__V1__LIST_ORGS_REQUEST__INIT;
    return action_list(call, "GET /orgs", &request.base, columns, err);
}

static int run_show(struct invocation *call, struct error *err)
{
    Berth__V1__OrgName request = BERTH__V1__ORG_NAME__INIT;
    request.org = call->arguments[0];
    return action_show(call, READ_ROUTE, &request.base, err);
}

static int run_set(struct invocation *call, struct error *err)
{
    Berth__V1__OrgName name = BERTH__V1__ORG_NAME__INIT;
    Berth__V1__UpdateOrgRequest request = BERTH__V1__UPDATE_ORG_REQUEST__INIT;
    request.org = name.org = call->arguments[0];
    if (policy_edit_ceiling(call, READ_ROUTE, &name.base, &request.ceiling, err) < 0 ||
        quota_edit(call, READ_ROUTE, &name.base, &request.quota, err) < 0)
        return -1;
    return action_change(call, "PATCH /orgs/{org}", &request.base, NULL, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__OrgName request = BERTH__V1__ORG_NAME__INIT;
    return action_change_each(call, "DELETE /orgs/{org}", &request.base, &request.org, err);
}

static const struct verb create = {
    .name = "create",
    .arguments = "NAME",
    .summary = "Make an organisation, and print its id",
    .details = POLICY_CEILING_HELP,
    .flags = {action_no_flags, policy_edit_flags, quota_edit_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_create,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List organisations",
    .shows = true,
    .run = run_ls,
};

static const struct verb show = {
    .name = "show",
    .arguments = "NAME",
    .summary = "Describe an organisation",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_show,
};

static const struct verb set = {
    .name = "set",
    .arguments = "NAME",
    .summary = "Rename an organisation, or change its ceiling or quota",
    .details = POLICY_CEILING_HELP POLICY_EDIT_HELP QUOTA_EDIT_HELP,
    .flags = {rename_flags, policy_edit_flags, quota_edit_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_set,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "NAME...",
    .summary = "Delete organisations that have no projects",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

const struct verb org_verb = {
    .name = "org",
    .summary = "Manage organisations",
    .subverbs = (const struct verb *const[]){&create, &ls, &show, &set, &rm, NULL},
};
