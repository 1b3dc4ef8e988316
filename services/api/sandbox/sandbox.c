#include "services/api/sandbox/sandbox.h"

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/tenancy/auth.h"

static const char *const state_names[] = {
    [BERTH__V1__SANDBOX__STATE__STATE_UNSPECIFIED] = "",
    [SANDBOX_CREATING] = "creating",
    [SANDBOX_RUNNING] = "running",
    [SANDBOX_PAUSED] = "paused",
    [SANDBOX_SUSPENDED] = "suspended",
    [SANDBOX_FAILED] = "failed",
    [SANDBOX_DELETED] = "deleted",
};

const char *sandbox_state_name(Berth__V1__Sandbox__State state)
{
    return state_names[state];
}

Berth__V1__Sandbox__State sandbox_state_named(const char *name)
{
    size_t state = COUNT_OF(state_names) - 1;
    while (state > 0 && !text_equal(name, state_names[state]))
        state--;
    return (Berth__V1__Sandbox__State)state;
}

// clang-format off
enum {
    ID, SEQ, PROJECT_ID, STATE, REASON, SPEC, POLICY, PARENT_ID, EPOCH,
    NODE_ID,
    IDLE_SECONDS, CHECKPOINT_SECONDS, KEEP_CHECKPOINTS,
    INTERRUPTED,
    MANUAL_WAKE, AWAKE_SECONDS, SUSPEND_AT_EXPIRY, RETENTION_SECONDS, ANNOTATION, STATE_SINCE,
    CREATED_AT, EXPIRES_AT,
    /* From sandbox_load() alone. */
    DEFAULTS, MACHINE_ID, SNAPSHOT_ID, GENERATION, ORG_ID, PROJECT_CEILING, ORG_CEILING,
};
// clang-format on

int sandbox_read_view(const struct db_rows *rows, int row, Berth__V1__Sandbox **out,
                      struct error *err)
{
    Berth__V1__Sandbox *view = db_message(rows, row, SPEC, &berth__v1__sandbox__descriptor);
    Berth__V1__Policy *policy = db_message(rows, row, POLICY, &berth__v1__policy__descriptor);
    if (!view || !policy)
        return error_set(err, ERROR_INTERNAL, "sandbox %s cannot be read", db_text(rows, row, ID));
    view->id = db_text(rows, row, ID);
    view->project_id = db_text(rows, row, PROJECT_ID);
    view->state = sandbox_state_named(db_text(rows, row, STATE));
    view->reason = db_text(rows, row, REASON);
    view->policy = policy;
    view->parent_id = db_text(rows, row, PARENT_ID);
    view->epoch = (uint64_t)db_int(rows, row, EPOCH);
    view->node_id = db_text(rows, row, NODE_ID);
    view->idle_seconds = (uint64_t)db_int(rows, row, IDLE_SECONDS);
    view->checkpoint_seconds = (uint64_t)db_int(rows, row, CHECKPOINT_SECONDS);
    view->keep_checkpoints = (uint32_t)db_int(rows, row, KEEP_CHECKPOINTS);
    view->interrupted = db_bool(rows, row, INTERRUPTED);
    view->manual_wake = db_bool(rows, row, MANUAL_WAKE);
    view->awake_seconds = (uint64_t)db_int(rows, row, AWAKE_SECONDS);
    view->suspend_at_expiry = db_bool(rows, row, SUSPEND_AT_EXPIRY);
    view->retention_seconds = (uint64_t)db_int(rows, row, RETENTION_SECONDS);
    view->annotation = db_text(rows, row, ANNOTATION);
    view->state_since = db_text(rows, row, STATE_SINCE);
    view->created_at = db_text(rows, row, CREATED_AT);
    view->expires_at = db_text(rows, row, EXPIRES_AT);
    *out = view;
    return 0;
}

int sandbox_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no sandbox \"%.64s\"", id);
}

int sandbox_load(struct db *db, const char *id, struct arena *arena, struct sandbox *out,
                 struct error *err)
{
    struct db_rows rows;
    if (db_query(db,
                 "SELECT " SANDBOX_VIEW_COLUMNS
                 ", s.defaults, s.machine_id, s.snapshot_id, s.generation,"
                 " p.org_id, p.ceiling, o.ceiling FROM sandboxes s"
                 " JOIN projects p ON p.id = s.project_id JOIN orgs o ON o.id = p.org_id"
                 " WHERE s.id = $1",
                 DB_ARGS(DB_TEXT(id)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return sandbox_not_found(id, err);

    *out = (struct sandbox){
        .template_defaults =
            db_message(&rows, 0, DEFAULTS, &berth__v1__command_defaults__descriptor),
        .org_id = db_text(&rows, 0, ORG_ID),
        .machine = machine_named(db_text(&rows, 0, MACHINE_ID), db_text(&rows, 0, NODE_ID)),
        .snapshot_id = db_text(&rows, 0, SNAPSHOT_ID),
        .generation = (uint64_t)db_int(&rows, 0, GENERATION),
        .project_ceiling = db_message(&rows, 0, PROJECT_CEILING, &berth__v1__policy__descriptor),
        .org_ceiling = db_message(&rows, 0, ORG_CEILING, &berth__v1__policy__descriptor),
    };
    /* A ceiling that cannot be read must not pass for none. */
    if (!out->template_defaults || !out->project_ceiling != db_is_null(&rows, 0, PROJECT_CEILING) ||
        !out->org_ceiling != db_is_null(&rows, 0, ORG_CEILING))
        return error_set(err, ERROR_INTERNAL, "sandbox %s cannot be read", id);
    return sandbox_read_view(&rows, 0, &out->view, err);
}

int sandbox_load_held(struct operation *operation, struct sandbox *out, struct error *err)
{
    return sandbox_load(operation->api->db, operation->sandbox_id, &operation->arena, out, err);
}

int sandbox_find(struct rpc_call *call, const char *id, struct sandbox *out, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    if (sandbox_load(api->db, id, rpc_call_arena(call), out, err) < 0)
        return -1;
    if (out->view->state == SANDBOX_DELETED ||
        !text_equal(out->view->project_id, auth_principal(call)->project_id))
        return sandbox_not_found(id, err);
    return 0;
}

int sandbox_refuse(const struct sandbox *sandbox, const char *action, struct error *err)
{
    return error_set(
        err, ERROR_PRECONDITION, "cannot %s sandbox %s, as it is %s (%s); wake it first", action,
        sandbox->view->id, sandbox_state_name(sandbox->view->state), sandbox->view->reason);
}

bool sandbox_has_vm(const struct sandbox *sandbox)
{
    return sandbox->view->state == SANDBOX_RUNNING || sandbox->view->state == SANDBOX_PAUSED;
}

Berth__V1__Shape sandbox_shape(const struct sandbox *sandbox)
{
    Berth__V1__Shape shape = BERTH__V1__SHAPE__INIT;
    shape.cpus = sandbox->view->cpus;
    shape.memory_bytes = sandbox->view->memory_bytes;
    shape.disk_bytes = sandbox->view->disk_bytes;
    return shape;
}

/* With `lets_go`, the row is free of the operation too, which spares it a second update. */
static int apply(struct operation *operation, struct db *transaction, const char *id,
                 const struct sandbox_change *change, bool lets_go, Berth__V1__Sandbox **out,
                 struct error *err)
{
    const struct machine *machine = change->machine;
    bool leaves_machine = machine || change->leaves_node || change->state == SANDBOX_SUSPENDED ||
                          change->state == SANDBOX_DELETED;
    struct db_rows rows;
    if (db_query(transaction,
                 "WITH old AS (UPDATE machines SET operation_id = $2,"
                 " state = CASE WHEN $8 THEN 'doomed' ELSE 'stopped' END"
                 " WHERE id = (SELECT machine_id FROM sandboxes WHERE id = $1) AND ($8 OR $3 = "
                 "'failed')),"
                 " new AS (UPDATE machines SET state = 'placed' WHERE id = $5)"
                 " UPDATE sandboxes s SET state = $3, reason = $4,"
                 " operation_id = CASE WHEN NOT $9 THEN operation_id END,"
                 " machine_id = CASE WHEN $8 THEN $5 ELSE machine_id END,"
                 " node_id = CASE WHEN $8 THEN $10 ELSE node_id END,"
                 " epoch = epoch + ($5 IS NOT NULL)::integer,"
                 " generation = CASE WHEN $5 IS NULL THEN generation ELSE $6 END,"
                 " snapshot_id = nullif(coalesce($7, snapshot_id), ''),"
                 " active_at = now(),"
                 " checkpointed_at = CASE WHEN $5 IS NULL THEN checkpointed_at ELSE now() END,"
                 " expires_at = CASE WHEN $3 <> 'deleted' THEN expires_at END,"
                 " deleted_at = CASE WHEN $3 = 'deleted' THEN now() END WHERE id = $1"
                 " RETURNING " SANDBOX_VIEW_COLUMNS,
                 DB_ARGS(DB_TEXT(id), DB_TEXT(operation->id),
                         DB_TEXT(sandbox_state_name(change->state)), DB_TEXT(change->reason),
                         DB_TEXT(machine ? machine->id : NULL), DB_INT(change->generation),
                         DB_TEXT(change->snapshot_id), DB_BOOL(leaves_machine), DB_BOOL(lets_go),
                         DB_TEXT(machine ? machine->node_id : NULL)),
                 &operation->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return sandbox_not_found(id, err);
    return out ? sandbox_read_view(&rows, 0, out, err) : 0;
}

int sandbox_apply(struct operation *operation, struct db *transaction, const char *id,
                  const struct sandbox_change *change, struct error *err)
{
    return apply(operation, transaction, id, change, false, NULL, err);
}

int sandbox_succeed(struct operation *operation, struct db **transaction, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load(*transaction, operation->sandbox_id, &operation->arena, &sandbox, err) < 0)
        return -1;
    return operation_succeed(operation, transaction, &sandbox.view->base, err);
}

int sandbox_commit(struct operation *operation, const struct sandbox_change *change,
                   struct error *err)
{
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0)
        return -1;
    if (!change)
        return sandbox_succeed(operation, &transaction, err);
    Berth__V1__Sandbox *view;
    if (apply(operation, transaction, operation->sandbox_id, change, true, &view, err) < 0)
        return -1;
    return operation_succeed(operation, &transaction, &view->base, err);
}

/* Each reads little more than its page, by an index of its own. $4 has states, and $5 labels. */
// clang-format off
#define LIST_ALL(beyond, order) \
    "SELECT " SANDBOX_VIEW_COLUMNS " FROM sandboxes s WHERE live_project_id = $1 AND seq " beyond " $2" \
    " AND $4::text IS NOT NULL AND $5::text IS NOT NULL ORDER BY seq " order " LIMIT $3"
/* With "state = wanted", the planner takes LIST_ALL's index whenever most rows have one state. */
#define LIST_BY_STATE(beyond, order) \
    "SELECT " SANDBOX_VIEW_COLUMNS " FROM (SELECT s.* FROM unnest(string_to_array($4, ' ')) AS wanted," \
    " LATERAL (SELECT * FROM sandboxes WHERE live_project_id = $1" \
    " AND (state, seq) " beyond " (wanted, $2) AND wanted " beyond "= state" \
    " ORDER BY state " order ", seq " order " LIMIT $3) s WHERE $5::text IS NOT NULL" \
    " ORDER BY seq " order " LIMIT $3) s ORDER BY seq " order
#define LIST_BY_LABEL(beyond, order) \
    "SELECT " SANDBOX_VIEW_COLUMNS " FROM labels l, LATERAL (SELECT * FROM sandboxes" \
    " WHERE live_project_id = $1 AND seq = l.seq OFFSET 0) s WHERE l.project_id = $1" \
    " AND digest = hashtextextended(split_part($5, E'\\n', 1), 0) AND l.seq " beyond " $2" \
    " AND state = ANY (string_to_array($4, ' ')) AND s.labels @> string_to_array($5, E'\\n')" \
    " ORDER BY l.seq " order " LIMIT $3"
#define IN_ORDER(request, LIST) ((request)->newest_first ? LIST("<", "DESC") : LIST(">", "ASC"))
// clang-format on

static const char *choose_listing(const Berth__V1__ListSandboxesRequest *request, bool has_labels)
{
    if (has_labels)
        return IN_ORDER(request, LIST_BY_LABEL);
    return request->state || request->n_states > 0 ? IN_ORDER(request, LIST_BY_STATE)
                                                   : IN_ORDER(request, LIST_ALL);
}

static bool is_listed(const Berth__V1__ListSandboxesRequest *request,
                      Berth__V1__Sandbox__State state)
{
    bool is_among = request->n_states == 0;
    for (size_t i = 0; i < request->n_states; i++)
        is_among |= request->states[i] == state;
    return is_among && (!request->state || request->state == state);
}

int sandbox_list(struct rpc_call *call, const Berth__V1__ListSandboxesRequest *request,
                 Berth__V1__ListSandboxesResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    AUTO(buffer_free) struct buffer labels = {0}, states = {0};
    buffer_append_text(&states, "");
    for (Berth__V1__Sandbox__State state = SANDBOX_CREATING; state < SANDBOX_DELETED; state++) {
        if (is_listed(request, state))
            buffer_printf(&states, "%s%s", states.size ? " " : "", sandbox_state_name(state));
    }
    buffer_append_text(&labels, "");
    for (size_t i = 0; i < request->n_label; i++)
        buffer_printf(&labels, "%s%s", i ? "\n" : "", request->label[i]);

    struct db_page page;
    struct db_rows rows;
    if (buffer_check(&labels, err) < 0 || buffer_check(&states, err) < 0 ||
        db_page_begin_numbered(request->page_size, request->page_token, &page, err) < 0)
        return -1;
    int64_t from = request->newest_first && !page.after_number ? INT64_MAX : page.after_number;
    if (db_query(api->db, choose_listing(request, labels.size > 0),
                 DB_ARGS(DB_TEXT(auth_principal(call)->project_id), DB_INT(from),
                         DB_INT(page.limit), DB_TEXT(states.data), DB_TEXT(labels.data)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, SEQ);
    reply->sandboxes = arena_alloc(arena, (size_t)rows.count, sizeof(void *));
    if (!reply->sandboxes)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        if (sandbox_read_view(&rows, row, &reply->sandboxes[reply->n_sandboxes++], err) < 0)
            return -1;
    }
    return 0;
}
