#include "berth/v1/api.pb-c.h"
#include "cli/client/api.h"
#include "cli/host/home.h"
#include "cli/host/role.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"

/* Long enough for the supervisor to bring back an api that has just died. */
#define RESTART_WAIT_MS 10000

static const struct flag flags[] = {
    {.name = "force", .help = "stop even if some sandboxes cannot be suspended"},
    {.name = "discard", .help = "suspend nothing: running sandboxes lose their memory"},
    {0},
};

int down_drain(struct invocation *call, struct error *err)
{
    if (role_registers()) {
        output_note("moving the sandboxes off this node");
        return role_leave(err);
    }
    struct api *api = home_aim_client(err) < 0 ? NULL : invocation_api(call, err);
    if (!api)
        return -1;
    api_limits(api)->first_retry_ms = unit_pid(&supervisor_unit) ? RESTART_WAIT_MS : 0;

    output_note("suspending the running sandboxes");
    Berth__V1__NodeRef request = BERTH__V1__NODE_REF__INIT;
    request.node_id = "local";
    request.suspend_only = true;
    json_auto_t *reply = api_call(api, "POST /nodes/{node_id}:drain", &request.base, err);
    if (!reply)
        return -1;
    output_note("suspended %lld", json_integer_value(json_object_get(reply, "suspended")));
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    char records[PATH_MAX];
    if (geteuid() != 0)
        return error_set(err, ERROR_DENIED, "'berth down' needs root: run it with sudo");
    if (units_load(err) < 0 || file_path(records, err, "%s/supervisor", config_home()) < 0 ||
        units_refuse_if_managed("stop", err) < 0)
        return -1;
    if (access(records, F_OK) < 0) {
        output_note("nothing has been started in %s", config_home());
        return 0;
    }
    AUTO(drop_fd) int lock = home_lock(err);
    if (lock < 0)
        return -1;

    /* Every VM is the keeper's child, so without a keeper there is nothing to save. */
    if (unit_pid(unit_named("keeper")) && !invocation_flag(call, "discard") &&
        down_drain(call, err) < 0) {
        output_note("cannot suspend the running sandboxes: %s", err->message);
        if (!invocation_flag(call, "force"))
            return error_set(err, err->kind,
                             "nothing was stopped. Mend the cause and try again, or use --force, "
                             "by which those sandboxes lose their memory");
    }
    if (home_stop(err) < 0)
        return -1;
    output_note("stopped");
    return 0;
}

const struct verb down_verb = {
    .name = "down",
    .summary = "Suspend this host's sandboxes and stop Berth",
    .details =
        "Leaves no process, mount or namespace. All that is stored stays in BERTH_HOME, and\n"
        "after 'berth up' each sandbox wakes when it is next used. It needs root.\n",
    .flags = {flags},
    .run = run,
};
