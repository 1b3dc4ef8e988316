#include <stdio.h>

#include "cli/host/health.h"
#include "cli/host/home.h"
#include "cli/host/node.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"

static const struct column service_columns[] = {
    {"SERVICE", .field = "name"},
    {"PID", .field = "pid"},
    {"HEALTHY", .field = "healthy"},
    {0},
};

static const struct column node_columns[] = {
    {"NODE", .field = "id"},
    {"READY", .field = "ready"},
    {"VMM", .field = "vmm"},
    {"SANDBOXES", .field = "sandboxes"},
    {"WARM", .field = "warm"},
    {"MEMORY", .field = "memory_used_bytes"},
    {"CAPACITY", .field = "memory_capacity_bytes"},
    {"PROGRESS", .field = "progress"},
    {0},
};

struct status {
    json_t *services;
    json_t *nodes;
    bool healthy;
};

static void status_free(struct status *status)
{
    json_decref(status->services);
    json_decref(status->nodes);
}

static int add_service(struct status *status, const char *name, pid_t pid, bool healthy,
                       struct error *err)
{
    status->healthy &= healthy;
    json_t *row = json_pack("{s:s, s:o?, s:b}", "name", name, "pid", pid ? json_integer(pid) : NULL,
                            "healthy", healthy);
    return json_array_append_new(status->services, row) < 0 ? error_no_memory(err) : 0;
}

static void add_nodes(struct status *status, bool from_home)
{
    struct error failure;
    json_auto_t *nodes = from_home && home_aim_client(&failure) < 0 ? NULL : node_list(&failure);
    if (!nodes)
        output_note("%s", failure.message);
    status->healthy &= nodes && json_array_extend(status->nodes, nodes) == 0;
}

static int inspect_home(struct status *status, struct error *err)
{
    bool healthy[UNIT_COUNT] = {0}, running = false;
    health_check(healthy);
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        pid_t pid = unit_pid(&units[i]);
        running |= pid != 0;
        if (unit_is_expected(&units[i]) &&
            add_service(status, units[i].name, pid, healthy[i], err) < 0)
            return -1;
    }

    if (!unit_pid(&supervisor_unit) && !(running && units_are_managed()))
        output_note("%s in %s: run 'berth up'",
                    running ? "nothing restarts the services" : "Berth is not running",
                    config_home());
    if (unit_pid(unit_named("api")))
        add_nodes(status, true);
    return 0;
}

/* From outside, only the api can be seen. A node is ready only while the rest serve it. */
static int inspect_api(struct status *status, struct error *err)
{
    add_nodes(status, false);
    if (add_service(status, "api", 0, status->healthy, err) < 0)
        return -1;
    bool ready = false;
    for (size_t i = 0; i < json_array_size(status->nodes); i++)
        ready |= json_is_true(json_object_get(json_array_get(status->nodes, i), "ready"));
    status->healthy &= ready;
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    AUTO(status_free) struct status status = {json_array(), json_array(), true};
    if (units_load(err) < 0)
        return -1;
    bool local = geteuid() == 0 && home_is_client_target();
    if ((local ? inspect_home(&status, err) : inspect_api(&status, err)) < 0)
        return -1;

    if (call->json) {
        json_auto_t *report = json_pack("{s:b, s:O, s:O}", "healthy", status.healthy, "services",
                                        status.services, "nodes", status.nodes);
        if (!report)
            return error_no_memory(err);
        output_json(report);
    } else {
        output_table(status.services, service_columns);
        if (json_array_size(status.nodes) > 0) {
            output_line(NULL);
            output_table(status.nodes, node_columns);
        }
    }
    (void)fflush(stdout);
    for (size_t i = 0; i < json_array_size(status.nodes); i++)
        node_warn_if_emulated(json_array_get(status.nodes, i));
    return status.healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct verb status_verb = {
    .name = "status",
    .summary = "Show the health of the services and nodes",
    .details =
        "Exits with 1 unless every service is healthy. Run by root on the host, it asks each\n"
        "service. Otherwise it sees only the API, and wants a node that is ready.\n",
    .shows = true,
    .run = run,
};
