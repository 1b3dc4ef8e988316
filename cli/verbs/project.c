#include "berth/v1/tenancy.pb-c.h"
#include "cli/action.h"
#include "cli/policy_edit.h"
#include "cli/quota_edit.h"
#include "cli/verbs/verbs.h"

#define READ_ROUTE "GET /projects/{project}"
#define ORG_FLAG "org", "NAME", "the organisation (default: the key's own)", .field = "org"

static const struct flag org_flags[] = {{ORG_FLAG}, {0}};

static const struct flag set_flags[] = {
    {ORG_FLAG},
    {"name", "NAME", "its new name", .field = "name"},
    {0},
};

static const struct column columns[] = {
    {"NAME", .field = "name"},
    {"ORG", .field = "org"},
    {"ID", .field = "id"},
    {"CREATED", .field = "created_at"},
    {0},
};

static int run_create(struct invocation *call, struct error *err)
{
    Berth__V1__CreateProjectRequest request = BERTH__V1__CREATE_PROJECT_REQUEST__INIT;
    request.name = call->arguments[0];
    if (policy_edit_ceiling(call, NULL, NULL, &request.ceiling, err) < 0 ||
        quota_edit(call, NULL, NULL, &request.quota, err) < 0)
        return -1;
    return action_change(call, "POST /projects", &request.base, "id", err);
}

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListProjectsRequest request = BERTH__V1__LIST_PROJECTS_REQUEST__INIT;
    return action_list(call, "GET /projects", &request.base, columns, err);
}

static int run_show(struct invocation *call, struct error *err)
{
    Berth__V1__ProjectName request = BERTH__V1__PROJECT_NAME__INIT;
    request.project = call->arguments[0];
    return action_show(call, READ_ROUTE, &request.base, err);
}

static int run_set(struct invocation *call, struct error *err)
{
    Berth__V1__ProjectName name = BERTH__V1__PROJECT_NAME__INIT;
    Berth__V1__UpdateProjectRequest request = BERTH__V1__UPDATE_PROJECT_REQUEST__INIT;
    request.project = name.project = call->arguments[0];
    name.org = invocation_flag(call, "org");
    if (policy_edit_ceiling(call, READ_ROUTE, &name.base, &request.ceiling, err) < 0 ||
        quota_edit(call, READ_ROUTE, &name.base, &request.quota, err) < 0)
        return -1;
    return action_change(call, "PATCH /projects/{project}", &request.base, NULL, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__ProjectName request = BERTH__V1__PROJECT_NAME__INIT;
    return action_change_each(call, "DELETE /projects/{project}", &request.base, &request.project,
                              err);
}

static const struct verb create = {
    .name = "create",
    .arguments = "NAME",
    .summary = "Make a project, and print its id",
    .details = POLICY_CEILING_HELP,
    .flags = {org_flags, policy_edit_flags, quota_edit_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_create,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List projects",
    .flags = {org_flags},
    .shows = true,
    .run = run_ls,
};

static const struct verb show = {
    .name = "show",
    .arguments = "NAME",
    .summary = "Describe a project",
    .flags = {org_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_show,
};

static const struct verb set = {
    .name = "set",
    .arguments = "NAME",
    .summary = "Rename a project, or change its ceiling or quota",
    .details = POLICY_CEILING_HELP POLICY_EDIT_HELP QUOTA_EDIT_HELP,
    .flags = {set_flags, policy_edit_flags, quota_edit_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_set,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "NAME...",
    .summary = "Delete empty projects, and their keys",
    .details = "A project must have no sandboxes, checkpoints, templates or volumes.\n",
    .flags = {org_flags},
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

const struct verb project_verb = {
    .name = "project",
    .summary = "Manage projects",
    .details = "An administrator's key acts in the project that BERTH_PROJECT names.\n",
    .subverbs = (const struct verb *const[]){&create, &ls, &show, &set, &rm, NULL},
};
