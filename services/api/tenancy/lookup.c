#include "services/api/tenancy/lookup.h"

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

const char *lookup_only_org(const struct principal *caller)
{
    return caller->role == BERTH__V1__KEY__ROLE__ROLE_OPERATOR ? NULL : caller->org_id;
}

const char *lookup_only_project(const struct principal *caller)
{
    return caller->role == BERTH__V1__KEY__ROLE__ROLE_PROJECT ? caller->project_id : NULL;
}

int lookup_org(struct db *db, const struct principal *caller, const char *org, struct tenant *out,
               struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(db,
                 "SELECT id FROM orgs WHERE (id = $1 OR name = $1) AND id = coalesce($2, id)"
                 " ORDER BY id = $1 DESC LIMIT 1",
                 DB_ARGS(DB_TEXT(*org ? org : caller->org_id), DB_TEXT(lookup_only_org(caller))),
                 &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no organisation \"%.64s\"", org);
    *out = (struct tenant){0};
    TEXT_COPY(out->org_id, db_text(&rows, 0, 0));
    return 0;
}

int lookup_project(struct db *db, const struct principal *caller, const char *org,
                   const char *project, struct tenant *out, struct error *err)
{
    struct tenant within;
    if (lookup_org(db, caller, org, &within, err) < 0)
        return -1;

    /* An operator may give the id of a project in any organisation. */
    bool anywhere = !*org && !lookup_only_org(caller);
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(db,
                 "SELECT org_id, id FROM projects"
                 " WHERE ((id = $1 AND ($3 OR org_id = $2)) OR (name = $1 AND org_id = $2))"
                 " AND id = coalesce($4, id) ORDER BY id = $1 DESC LIMIT 1",
                 DB_ARGS(DB_TEXT(project), DB_TEXT(within.org_id), DB_BOOL(anywhere),
                         DB_TEXT(lookup_only_project(caller))),
                 &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no project \"%.64s\"", project);
    TEXT_COPY(out->org_id, db_text(&rows, 0, 0));
    TEXT_COPY(out->project_id, db_text(&rows, 0, 1));
    return 0;
}
