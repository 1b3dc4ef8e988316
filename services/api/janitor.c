#include "services/api/janitor.h"

#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/vault/grants.h"

#define LONG_AGO "now() - interval '1 day'"

static int forget_secrets(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT p.org_id, s.project_id, s.id FROM sandboxes s"
                 " LEFT JOIN projects p ON p.id = s.project_id"
                 " WHERE deleted_at IS NOT NULL AND NOT secrets_forgotten LIMIT 10000",
                 NULL, &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        const struct grants_sandbox owner = {db_text(&rows, row, 0), db_text(&rows, row, 1),
                                             db_text(&rows, row, 2)};
        /* A deleted project took all of its secrets along. */
        if ((*owner.org_id && grants_forget(api, owner, err) < 0) ||
            db_execute(api->db, "UPDATE sandboxes SET secrets_forgotten = true WHERE id = $1",
                       DB_ARGS(DB_TEXT(owner.sandbox_id)), err) < 0)
            return -1;
    }
    return 0;
}

/* A build's id is kept as long as the version that it made. */
static int forget_e2b_builds(struct api *api, struct error *err)
{
    return db_execute(api->db,
                      "WITH archives AS (DELETE FROM e2b_archives WHERE used_at < CASE state"
                      " WHEN 'whole' THEN " LONG_AGO " ELSE now() - interval '1 hour' END)"
                      " DELETE FROM e2b_builds WHERE updated_at < " LONG_AGO
                      " AND NOT EXISTS (SELECT FROM versions WHERE id = version)",
                      NULL, err);
}

/* Leaves a row for each state. Rows that another replica has taken are left to it. */
static int add_up_tallies(struct api *api, struct error *err)
{
    return db_execute(
        api->db,
        "WITH taken AS (DELETE FROM state_tallies WHERE ctid = ANY (ARRAY("
        " SELECT ctid FROM state_tallies WHERE (SELECT count(*) > count(DISTINCT state)"
        " FROM state_tallies) FOR UPDATE SKIP LOCKED)) RETURNING *)"
        " INSERT INTO state_tallies SELECT state, sum(change) FROM taken GROUP BY 1",
        NULL, err);
}

int janitor_run(struct api *api, struct error *err)
{
    if (db_execute(api->db,
                   "WITH keys AS (DELETE FROM idempotency_keys WHERE created_at < " LONG_AGO "),"
                   " ended AS (DELETE FROM operations"
                   " WHERE state <> 'running' AND created_at < " LONG_AGO ")"
                   " DELETE FROM sandboxes WHERE secrets_forgotten AND deleted_at < " LONG_AGO,
                   NULL, err) < 0 ||
        forget_e2b_builds(api, err) < 0 || add_up_tallies(api, err) < 0)
        return -1;
    return forget_secrets(api, err);
}
