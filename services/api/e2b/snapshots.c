#include "services/api/e2b/snapshots.h"

#include "berth/v1/build.pb-c.h"
#include "lib/db/page.h"
#include "lib/json/member.h"
#include "lib/log/log.h"
#include "services/api/api.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/view.h"

int e2b_snapshot_find(struct e2b_call *call, const struct e2b_name *name, struct e2b_snapshot *out,
                      struct error *err)
{
    struct db_rows rows;
    if (db_query(call->api->db,
                 "SELECT checkpoint_id, boot FROM e2b_snapshots"
                 " WHERE project_id = $1 AND name = $2 AND tag = $3",
                 DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(name->name), DB_TEXT(name->tag)),
                 call->arena, &rows, err) < 0)
        return -1;
    if (rows.count > 0)
        *out = (struct e2b_snapshot){db_text(&rows, 0, 0), db_bool(&rows, 0, 1)};
    return rows.count;
}

static int delete_checkpoint(struct e2b_call *call, const char *id, struct error *err)
{
    return e2b_ask(call, SANDBOXES, "DeleteCheckpoint", json_pack("{ss}", "checkpoint_id", id),
                   NULL, err);
}

int e2b_snapshot_delete(struct e2b_call *call, const struct e2b_name *name, struct error *err)
{
    struct db_rows rows;
    if (db_query(call->api->db,
                 "SELECT checkpoint_id FROM e2b_snapshots"
                 " WHERE project_id = $1 AND name = $2 AND tag = coalesce($3, tag)",
                 DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(name->name),
                         DB_TEXT(name->has_tag ? name->tag : NULL)),
                 call->arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        if (delete_checkpoint(call, db_text(&rows, row, 0), err) < 0)
            return -1;
    }
    return rows.count;
}

static json_t *describe(const char *name, const char *tag)
{
    return json_pack("{ss++ s[s++]}", "snapshotID", name, ":", tag, "names", name, ":", tag);
}

/* A snapshot would hide a template of its name. */
static int check_free(struct e2b_call *call, const struct e2b_name *name, struct error *err)
{
    if (e2b_ask(call, &berth__v1__build_service__descriptor, "GetTemplate",
                json_pack("{ss}", "name", name->native), NULL, err) == 0)
        return error_set(err, ERROR_EXISTS, "\"%s\" is the name of a template", name->native);
    return err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

static int create(struct e2b_call *call, struct error *err)
{
    const char *wanted = json_text(call->body, "name");
    struct e2b_name name = {.tag = E2B_DEFAULT_TAG};
    Berth__V1__Checkpoint *checkpoint;
    if ((*wanted &&
         (e2b_name_parse(call, wanted, &name, err) < 0 || check_free(call, &name, err) < 0)) ||
        e2b_ask(call, SANDBOXES, "CheckpointSandbox",
                json_pack("{ss}", "sandbox_id", call->parts[0]), &checkpoint, err) < 0)
        return -1;
    name.name = name.name ?: checkpoint->id;

    struct e2b_snapshot old;
    int replaces = e2b_snapshot_find(call, &name, &old, err);
    if (replaces < 0 ||
        db_execute(call->api->db,
                   "INSERT INTO e2b_snapshots (checkpoint_id, project_id, name, tag, boot)"
                   " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (project_id, name, tag)"
                   " DO UPDATE SET checkpoint_id = $1, boot = $5",
                   DB_ARGS(DB_TEXT(checkpoint->id), DB_TEXT(call->caller.project_id),
                           DB_TEXT(name.name), DB_TEXT(name.tag),
                           DB_BOOL(!e2b_flag(call->body, "memory", true))),
                   err) < 0)
        return error_wrap(err, "name checkpoint %s", checkpoint->id);
    if (replaces && delete_checkpoint(call, old.checkpoint_id, err) < 0)
        log_warn("delete checkpoint %s, whose name has moved on: %s", old.checkpoint_id,
                 err->message);
    return e2b_reply(call, describe(name.name, name.tag), err);
}

static int list(struct e2b_call *call, struct error *err)
{
    enum {
        SEQ,
        NAME,
        TAG
    };
    int size;
    struct db_page page;
    struct db_rows rows;
    if (e2b_page_size(call, &size, err) < 0 ||
        db_page_begin_numbered((uint32_t)size, e2b_query(call, "nextToken"), &page, err) < 0 ||
        db_query(
            call->api->db,
            "SELECT seq, name, tag FROM e2b_snapshots s JOIN checkpoints c ON id = checkpoint_id"
            " WHERE s.project_id = $1 AND (seq < $2 OR $2 = 0) AND $4 IN ('', sandbox_id)"
            " AND lower($5) IN ('', name, name || ':' || tag) ORDER BY seq DESC LIMIT $3",
            DB_ARGS(DB_TEXT(call->caller.project_id), DB_INT(page.after_number), DB_INT(page.limit),
                    DB_TEXT(e2b_query(call, "sandboxID")), DB_TEXT(e2b_query(call, "name"))),
            call->arena, &rows, err) < 0 ||
        e2b_reply(call, json_array(), err) < 0)
        return -1;
    e2b_next_page(call, db_page_end(&page, &rows, SEQ));
    for (int row = 0; row < rows.count; row++) {
        if (e2b_reply_item(call, describe(db_text(&rows, row, NAME), db_text(&rows, row, TAG)),
                           err) < 0)
            return -1;
    }
    return 0;
}

const struct e2b_route e2b_snapshot_routes[] = {
    {"POST", "/sandboxes/*/snapshots", 201, create,
     .fields = E2B_FIELDS({"name", .kind = E2B_TEXT}, {"memory", .kind = E2B_FLAG})},
    {"GET", "/snapshots", 200, .serve = list},
    {0},
};
