#include "services/api/controllers.h"

#include "lib/log/log.h"
#include "services/api/api.h"
#include "services/api/build/build.h"
#include "services/api/build/retire.h"
#include "services/api/build/saved.h"
#include "services/api/janitor.h"
#include "services/api/journal/journal.h"
#include "services/api/journal/presence.h"
#include "services/api/journal/waiter.h"
#include "services/api/node/base.h"
#include "services/api/node/collector.h"
#include "services/api/node/drain.h"
#include "services/api/node/failover.h"
#include "services/api/node/inspector.h"
#include "services/api/node/local.h"
#include "services/api/node/placement.h"
#include "services/api/node/reaper.h"
#include "services/api/node/warm_pool.h"
#include "services/api/sandbox/activity.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/create.h"
#include "services/api/sandbox/fork.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/move.h"
#include "services/api/sandbox/policy.h"
#include "services/api/sandbox/sleep.h"
#include "services/api/sandbox/timers.h"
#include "services/api/sandbox/wake.h"
#include "services/api/volume/helper.h"
#include "services/api/volume/writer.h"
#include "services/api/worker.h"

static const struct operation_kind *const kinds[] = {
    &create_operation,
    &delete_operation,
    &expire_operation,
    &pause_operation,
    &suspend_operation,
    &idle_operation,
    &wake_operation,
    &checkpoint_operation,
    &rolling_operation,
    &fork_operation,
    &policy_operation,
    &rollback_operation,
    &mend_operation,
    &base_operation,
    &warm_operation,
    &build_operation,
    &image_operation,
    &helper_operation,
    &flush_operation,
    &grow_operation,
    &evacuate_operation,
    &move_operation,
    NULL,
};

/* So that a suspend or delete has freed the node when it returns. The reaper takes what is left. */
static void free_doomed_machines(struct operation *operation)
{
    struct error err;
    if (operation->kind == &create_operation && operation->result)
        return;
    if (reaper_clear_operation(operation->api, operation->id, &err) < 0)
        log_warn("after %s %s: %s", operation->kind->name, operation->sandbox_id, err.message);
}

static int control(struct api *api, struct error *err)
{
    if (presence_keep(api->presence, err) < 0 || journal_recover(api, err) < 0 ||
        activity_flush(api->activity, api->db, err) < 0 || timers_fire(api, err) < 0)
        return -1;
    return move_recover(api, err);
}

static const struct {
    const char *name;
    worker_job job;
    int64_t interval_ms;
} jobs[WORKER_COUNT] = {
    [WORKER_LISTENER] = {"listen for changes", waiters_listen, 200},
    [WORKER_CONTROLLER] = {"run timers and recovery", control, 1000},
    [WORKER_REAPER] = {"remove machines", reaper_run, 2000},
    [WORKER_COLLECTOR] = {"collect snapshots", collector_run, 2000},
    [WORKER_INSPECTOR] = {"inspect the nodes", inspector_run, 1000},
    [WORKER_WATCHER] = {"watch the vm service", local_node_watch, 200},
    [WORKER_FAILOVER] = {"look for dead nodes", failover_run, 1000},
    [WORKER_POOL] = {"keep the warm pools", warm_pool_maintain, 2000},
    [WORKER_VERSIONS] = {"follow the templates' versions", retire_run, 2000},
    [WORKER_JANITOR] = {"forget deleted sandboxes", janitor_run, 5000},
};

int controllers_open(struct api *api, struct error *err)
{
    if (presence_new(api->db, &api->presence, err) < 0 || waiters_new(&api->waiters, err) < 0 ||
        activity_new(&api->activity, err) < 0 || directory_new(&api->directory, err) < 0 ||
        local_node_new(&api->local, err) < 0 || placement_new(&api->placement, err) < 0 ||
        failover_new(&api->failover, err) < 0 || warm_pool_new(&api->pool, err) < 0)
        return -1;
    return journal_new(kinds, free_doomed_machines, &api->journal, err);
}

int controllers_start(struct api *api, struct error *err)
{
    if (presence_keep(api->presence, err) < 0 || local_node_start(api, err) < 0)
        return -1;
    for (int i = 0; i < WORKER_COUNT; i++) {
        if (worker_start(api, jobs[i].name, jobs[i].job, jobs[i].interval_ms, &api->workers[i],
                         err) < 0)
            return -1;
    }
    return 0;
}

bool controllers_close(struct api *api, int64_t deadline_ms)
{
    for (int i = 0; i < WORKER_COUNT; i++)
        worker_stop(api->workers[i], 0); /* so that they wind down together */
    for (int i = 0; i < WORKER_COUNT; i++) {
        if (!worker_stop(api->workers[i], deadline_ms))
            return false;
    }
    if (api->journal && !journal_await_idle(api->journal, deadline_ms))
        return false;

    for (int i = 0; i < WORKER_COUNT; i++)
        worker_free(api->workers[i]);
    journal_free(api->journal);
    warm_pool_free(api->pool);
    failover_free(api->failover);
    placement_free(api->placement);
    local_node_free(api->local);
    directory_free(api->directory);
    activity_free(api->activity);
    waiters_free(api->waiters);
    presence_free(api->presence);
    return true;
}
