#include "services/api/sandbox/move.h"

#include "lib/db/db.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/wake.h"

/* More than one, since after an api's outage the node with room may not be the first one back. */
#define MOVE_TRIES 5
#define RECOVERED_MAX 4 /* in one round */

int move_begin(struct operation *operation, struct db *transaction, struct error *err)
{
    return db_execute(
        transaction,
        "UPDATE sandboxes SET move_tries = $2 WHERE id = $1 AND EXISTS (SELECT FROM open_nodes)",
        DB_ARGS(DB_TEXT(operation->sandbox_id), DB_INT(MOVE_TRIES)), err);
}

static int run_move(struct operation *operation, struct error *err)
{
    int marked =
        db_execute(operation->api->db, "SELECT FROM sandboxes WHERE id = $1 AND move_tries > 0",
                   DB_ARGS(DB_TEXT(operation->sandbox_id)), err);
    if (marked < 0)
        return -1;
    return marked ? wake_operation.run(operation, err) : operation_conclude(operation, err);
}

static void undo_move(struct operation *operation)
{
    struct error ignored;
    (void)db_execute(operation->api->db,
                     "UPDATE sandboxes SET move_tries = greatest(move_tries - 1, 0) WHERE id = $1",
                     DB_ARGS(DB_TEXT(operation->sandbox_id)), &ignored);
    mend_undo(operation);
}

const struct operation_kind move_operation = {
    .name = "move",
    .request_type = &berth__v1__wake_sandbox_request__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_move,
    .undo = undo_move,
};

static struct journal_order order_for(const char *sandbox_id)
{
    return (struct journal_order){
        .kind = &move_operation, .sandbox_id = sandbox_id, .cause = "on another node, by a drain"};
}

bool move_finish(struct api *api, const char *sandbox_id, const char *from_node_id)
{
    const struct journal_order order = order_for(sandbox_id);
    struct error logged;
    /* The drain's answer is final, but an api that is stopping gives none. */
    if (journal_run(api, &order, &logged) < 0 && service_sleep_until(0))
        (void)db_execute(api->db,
                         "UPDATE sandboxes SET move_tries = 0 WHERE id = $1 AND move_tries > 0"
                         " AND operation_id IS NULL",
                         DB_ARGS(DB_TEXT(sandbox_id)), &logged);
    return db_execute(api->db,
                      "SELECT FROM sandboxes WHERE id = $1 AND state = 'running' AND node_id <> $2",
                      DB_ARGS(DB_TEXT(sandbox_id), DB_TEXT(from_node_id)), &logged) > 0;
}

int move_recover(struct api *api, struct error *err)
{
    /* While no api ran, every node fell silent. No try is spent until one of them is heard. */
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows left;
    if (db_query(api->db,
                 "SELECT id FROM sandboxes"
                 " WHERE move_tries > 0 AND operation_id IS NULL AND retry_at <= now()"
                 " AND (SELECT bool_or(silent_at > now()) IS NOT FALSE FROM nodes"
                 " WHERE NOT dead AND drain IS NULL) ORDER BY retry_at LIMIT $1",
                 DB_ARGS(DB_INT(RECOVERED_MAX)), &arena, &left, err) < 0)
        return -1;
    for (int row = 0; row < left.count; row++) {
        const struct journal_order order = order_for(db_text(&left, row, 0));
        if (journal_spawn(api, &order, err) < 0 && err->kind != ERROR_CONFLICT &&
            err->kind != ERROR_NOT_FOUND)
            return -1;
    }
    return 0;
}
