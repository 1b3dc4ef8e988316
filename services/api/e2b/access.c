#include "services/api/e2b/access.h"

#include "lib/db/db.h"
#include "lib/fault/fault.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/e2b/notes.h"
#include "services/api/sandbox/sandbox.h"

#define SEARCHES_WAITING_MAX 128

int e2b_access_find(const struct api *api, const char *sandbox_id, struct arena *arena,
                    struct e2b_access *out, struct error *err)
{
    enum {
        PROJECT_ID,
        ASLEEP,
        WAKES,
        ANNOTATION,
        TOKEN_ROUND
    };
    struct db_rows rows = {0};
    if (id_is_valid(sandbox_id) &&
        db_query(api->db,
                 "SELECT project_id, state NOT IN ('creating', 'running') AND NOT interrupted"
                 " OR suspend_at_expiry AND state <> 'creating' AND expires_at <= now(),"
                 " (NOT manual_wake OR move_tries > 0) AND state <> 'failed',"
                 " annotation, token_round"
                 " FROM sandboxes WHERE id = $1 AND state <> 'deleted'"
                 " AND (suspend_at_expiry OR (expires_at <= now()) IS NOT TRUE)",
                 DB_ARGS(DB_TEXT(sandbox_id)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return sandbox_not_found(sandbox_id, err);

    json_auto_t *notes = notes_parse(db_text(&rows, 0, ANNOTATION));
    const json_t *network = json_object_get(notes, "network");
    const char *mask = json_string_value(json_object_get(network, "maskRequestHost"));
    *out = (struct e2b_access){
        .asleep = db_bool(&rows, 0, ASLEEP),
        .wakes = db_bool(&rows, 0, WAKES),
        .public_ports = json_is_true(json_object_get(network, "allowPublicTraffic")),
        .mask_host = mask ? arena_strdup(arena, mask) : NULL,
    };
    TEXT_COPY(out->sandbox_id, sandbox_id);
    const char *project_id = db_text(&rows, 0, PROJECT_ID);
    int64_t round = db_int(&rows, 0, TOKEN_ROUND);
    if (token_make(api, TOKEN_SANDBOX, project_id, sandbox_id, round, out->envd_token, err) < 0 ||
        token_make(api, TOKEN_TRAFFIC, project_id, sandbox_id, round, out->traffic_token, err) < 0)
        return -1;
    out->authorization = arena_printf(arena, "Bearer %s", out->envd_token);
    return arena->failed ? error_no_memory(err) : 0;
}

static int refuse_token(struct error *err)
{
    return error_set(err, ERROR_UNAUTHENTICATED,
                     "unauthorized access, please provide a valid access token or method signing "
                     "if supported");
}

int e2b_access_by_token(const struct api *api, const char *sandbox_id, const char *token,
                        struct arena *arena, struct e2b_access *out, struct error *err)
{
    enum token_kind kind;
    char named[ID_SIZE];
    if (!sandbox_id && (!token || !token_parse(token, &kind, named)))
        return refuse_token(err);
    if (e2b_access_find(api, sandbox_id ?: named, arena, out, err) < 0)
        return -1;
    return token_equal(token, out->envd_token) ? 0 : refuse_token(err);
}

static int search(const struct api *api, bool (*matches)(const char *token, void *context),
                  void *context, struct arena *arena, struct e2b_access *out, struct error *err)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct db_rows rows;
    if (fault_point("signed-url-search", err) < 0 ||
        db_query(api->db,
                 "SELECT * FROM (SELECT project_id, id, token_round FROM sandboxes"
                 " WHERE state = 'running' OR interrupted OR move_tries > 0"
                 " OR state IN ('paused', 'suspended') AND NOT manual_wake"
                 " ORDER BY state = 'running' DESC, seq DESC LIMIT $1) AS live ORDER BY project_id",
                 DB_ARGS(DB_INT(E2B_SEARCH_MAX)), &scratch, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        char token[TOKEN_SIZE];
        const char *id = db_text(&rows, row, 1);
        if (token_make(api, TOKEN_SANDBOX, db_text(&rows, row, 0), id, db_int(&rows, row, 2), token,
                       err) < 0)
            return -1;
        if (matches(token, context))
            return e2b_access_find(api, id, arena, out, err);
    }
    return error_set(err, ERROR_UNAUTHENTICATED, "invalid signature");
}

/* Anyone may ask, with no key, so searches take turns and leave the database to other calls. */
int e2b_access_search(const struct api *api, bool (*matches)(const char *token, void *context),
                      void *context, struct arena *arena, struct e2b_access *out, struct error *err)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic unsigned waiting;
    if (++waiting > SEARCHES_WAITING_MAX) {
        waiting--;
        return error_set(err, ERROR_EXHAUSTED,
                         "too many signed URLs that name no sandbox are being checked");
    }
    LOCKED(&turn);
    waiting--;
    return search(api, matches, context, arena, out, err);
}
