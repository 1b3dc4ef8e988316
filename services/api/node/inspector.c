#include "services/api/node/inspector.h"

#include "berth/v1/vm.pb-c.h"
#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/node/snapshot.h"
#include "services/api/parallel.h"
#include "services/api/worker.h"

/* Below this share of free space, snapshots that no machine uses leave the node. */
#define CACHE_FREE_PERCENT 25
#define CACHE_EVICTIONS_AT_ONCE 16
#define BATCH_MAX 16 /* nodes, which one replica inspects at once */

static void add_if_ours(struct buffer *ids, const char *id)
{
    if (text_after(id, NODE_ID_PREFIX))
        id_list_add(ids, id);
}

struct survey {
    const char *node_id;
    struct arena arena;
    struct buffer running, paused, vms_and_networks, disks, snapshots;
    bool pool_is_tight;
};

static void drop_survey(struct survey *survey)
{
    arena_free(&survey->arena);
    buffer_free(&survey->running);
    buffer_free(&survey->paused);
    buffer_free(&survey->vms_and_networks);
    buffer_free(&survey->disks);
    buffer_free(&survey->snapshots);
}

static int survey_vms(struct api *api, struct survey *survey, struct error *err)
{
    Berth__V1__ListVmsResponse *list;
    if (node_call(api, survey->node_id, NODE_VM, "ListVms", api_empty(), &survey->arena, &list,
                  err) < 0)
        return -1;
    for (size_t i = 0; i < list->n_vms; i++) {
        const Berth__V1__Vm *vm = list->vms[i];
        add_if_ours(&survey->vms_and_networks, vm->vm_id);
        if (vm->state == BERTH__V1__VM__STATE__STATE_RUNNING)
            add_if_ours(&survey->running, vm->vm_id);
        if (vm->state == BERTH__V1__VM__STATE__STATE_PAUSED)
            add_if_ours(&survey->paused, vm->vm_id);
    }
    return survey->running.failed || survey->paused.failed ? error_no_memory(err) : 0;
}

static int survey_the_rest(struct api *api, struct survey *survey, struct error *err)
{
    Berth__V1__ListNetworksResponse *networks;
    Berth__V1__ListPoolResponse *pool;
    if (node_call(api, survey->node_id, NODE_NETWORK, "ListNetworks", api_empty(), &survey->arena,
                  &networks, err) < 0 ||
        node_call(api, survey->node_id, NODE_VOLUME, "ListPool", api_empty(), &survey->arena, &pool,
                  err) < 0)
        return -1;
    for (size_t i = 0; i < networks->n_networks; i++)
        add_if_ours(&survey->vms_and_networks, networks->networks[i]->network_id);
    for (size_t i = 0; i < pool->n_disks; i++)
        add_if_ours(&survey->disks, pool->disks[i]->disk_id);
    for (size_t i = 0; i < pool->n_snapshots; i++)
        add_if_ours(&survey->snapshots, pool->snapshots[i]->snapshot_id);
    survey->pool_is_tight = pool->free_bytes < pool->total_bytes / 100 * CACHE_FREE_PERCENT;
    return 0;
}

/* Only machines that were in use before the VMs were listed can be said to be missing. A sandbox
 * is merely marked: the operation that mends it looks again, while it holds it. */
static int find_lost_vms(struct api *api, struct survey *survey, struct error *err)
{
    struct db_rows before;
    if (db_query(api->db,
                 "SELECT string_agg(id, ' ') FROM machines"
                 " WHERE node_id = $1 AND state IN ('pooled', 'placed')",
                 DB_ARGS(DB_TEXT(survey->node_id)), &survey->arena, &before, err) < 0 ||
        survey_vms(api, survey, err) < 0)
        return -1;

    int count = db_execute(
        api->db,
        "WITH doomed AS (UPDATE machines SET state = 'doomed' WHERE state = 'pooled'"
        " AND id = ANY (string_to_array($1, ' ')) AND id <> ALL (string_to_array($2, ' '))"
        " RETURNING id),"
        " marked AS (UPDATE sandboxes SET stale = true WHERE state IN ('running', 'paused')"
        " AND machine_id = ANY (string_to_array($1, ' ')) AND machine_id <>"
        " ALL (string_to_array(CASE state WHEN 'running' THEN $2 ELSE $3 END, ' ')) RETURNING id)"
        " SELECT id FROM doomed UNION ALL SELECT id FROM marked",
        DB_ARGS(DB_TEXT(db_text(&before, 0, 0)), DB_TEXT(id_list_text(&survey->running)),
                DB_TEXT(id_list_text(&survey->paused))),
        err);
    if (count > 0) {
        worker_nudge(api->workers[WORKER_CONTROLLER]);
        worker_nudge(api->workers[WORKER_REAPER]);
        worker_nudge(api->workers[WORKER_POOL]);
    }
    return count < 0 ? -1 : 0;
}

/* A row comes before its parts and goes after them, so a part that was listed and then has no row
 * is nobody's. */
static int remove_stray_machines(struct api *api, struct survey *survey, struct error *err)
{
    struct db_rows strays;
    if (db_query(api->db,
                 "SELECT id, state = 'stopped' FROM unnest(string_to_array($1, ' ')) AS id"
                 " LEFT JOIN machines USING (id) WHERE state IS NULL OR state = 'stopped'"
                 " UNION SELECT id, NULL FROM unnest(string_to_array($2, ' ')) AS disk (id)"
                 " LEFT JOIN machines USING (id) WHERE state IS NULL"
                 " AND NOT EXISTS (SELECT FROM drives WHERE id = disk.id)",
                 DB_ARGS(DB_TEXT(id_list_text(&survey->vms_and_networks)),
                         DB_TEXT(id_list_text(&survey->disks))),
                 &survey->arena, &strays, err) < 0)
        return -1;
    for (int row = 0; row < strays.count; row++) {
        const struct machine stray = machine_named(db_text(&strays, row, 0), survey->node_id);
        log_debug("removing what is left of machine %s", stray.id);
        if (machine_dismantle(api, &stray, db_bool(&strays, row, 1), err) < 0)
            return -1;
    }
    return 0;
}

/* Also notes what the node has, for placement.
 *
 * A machine may be made from a snapshot after this has chosen it, and its VM reads the memory from
 * the snapshot's folder. So for one with memory, the node has the last word. */
static int evict_snapshots(struct api *api, struct survey *survey, struct error *err)
{
    struct db_rows unwanted;
    if (db_query(api->db,
                 "WITH listed AS (SELECT unnest(string_to_array($1, ' ')) AS id),"
                 " gone AS (DELETE FROM cached_snapshots"
                 " WHERE node_id = $3 AND snapshot_id NOT IN (SELECT id FROM listed)),"
                 " found AS (INSERT INTO cached_snapshots SELECT id, $3 FROM listed"
                 " ON CONFLICT DO NOTHING)"
                 " SELECT id, false FROM listed LEFT JOIN snapshots USING (id) WHERE prefix IS NULL"
                 " UNION ALL (SELECT id, has_memory FROM listed JOIN snapshots s USING (id)"
                 " WHERE $2 AND digest IS NOT NULL AND shared_name IS NULL AND NOT EXISTS"
                 " (SELECT FROM machines WHERE node_id = $3 AND s.id IN (source_id, latest_id))"
                 " AND NOT EXISTS (SELECT FROM drives WHERE contents_id = s.id)"
                 " ORDER BY created_at LIMIT $4)",
                 DB_ARGS(DB_TEXT(id_list_text(&survey->snapshots)), DB_BOOL(survey->pool_is_tight),
                         DB_TEXT(survey->node_id), DB_INT(CACHE_EVICTIONS_AT_ONCE)),
                 &survey->arena, &unwanted, err) < 0)
        return -1;
    for (int row = 0; row < unwanted.count; row++) {
        if (snapshot_evict(api, survey->node_id, db_text(&unwanted, row, 0),
                           db_bool(&unwanted, row, 1), err) < 0)
            return -1;
    }
    return 0;
}

struct tour {
    struct api *api;
    struct db_rows nodes; /* the id, and the trouble that it had */
};

/* A node in trouble is the last choice for new machines, and is looked at again soon. */
static int inspect(void *context, size_t index, struct error *err)
{
    const struct tour *tour = context;
    struct api *api = tour->api;
    AUTO(drop_survey) struct survey survey = {.node_id = db_text(&tour->nodes, (int)index, 0)};
    bool is_sound =
        find_lost_vms(api, &survey, err) == 0 && survey_the_rest(api, &survey, err) == 0 &&
        remove_stray_machines(api, &survey, err) == 0 && evict_snapshots(api, &survey, err) == 0;
    if (is_sound && !*db_text(&tour->nodes, (int)index, 1))
        return 0;

    struct error ignored;
    if (!is_sound)
        text_make_utf8(err->message);
    (void)db_execute(api->db,
                     "UPDATE nodes SET trouble = $2, inspect_at = CASE WHEN $2 = '' THEN inspect_at"
                     " ELSE least(inspect_at, now() + interval '3 s') END WHERE id = $1",
                     DB_ARGS(DB_TEXT(survey.node_id), DB_TEXT(is_sound ? "" : err->message)),
                     &ignored);
    return is_sound ? 0 : error_wrap(err, "node \"%s\"", survey.node_id);
}

/* Each node goes to the replica that asks first. A registered one reports its VMs' deaths in its
 * heartbeats, whichever replica they reach. */
int inspector_run(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct tour tour = {.api = api};
    if (db_query(api->db,
                 "UPDATE nodes SET inspect_at = now()"
                 " + CASE id WHEN $1 THEN interval '10 s' ELSE interval '30 s' END"
                 " WHERE id = ANY (ARRAY(SELECT id FROM nodes"
                 " WHERE inspect_at <= now() AND NOT dead AND silent_at > now()"
                 " ORDER BY inspect_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))"
                 " RETURNING id, trouble",
                 DB_ARGS(DB_TEXT(NODE_LOCAL), DB_INT(BATCH_MAX)), &arena, &tour.nodes, err) < 0)
        return -1;
    if (tour.nodes.count == BATCH_MAX)
        worker_nudge(api->workers[WORKER_INSPECTOR]);
    return parallel_run((size_t)tour.nodes.count, BATCH_MAX, inspect, &tour, err);
}

int inspector_summon(struct api *api, const char *node_id, struct error *err)
{
    if (db_execute(api->db, "UPDATE nodes SET inspect_at = now() WHERE id = $1",
                   DB_ARGS(DB_TEXT(node_id)), err) < 0)
        return -1;
    worker_nudge(api->workers[WORKER_INSPECTOR]);
    return 0;
}
