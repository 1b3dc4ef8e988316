#include "services/template/catalog.h"

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/text/text.h"
#include "services/template/template.h"

#define POOL_SIZE_MAX 32

// clang-format off
#define WITHOUT_DEFAULT(name) "regexp_replace(" name ", ':default$', '')"
#define SELECT_VERSIONS \
    "SELECT t.name, description, pool_size, " DB_RFC3339("created_at") \
    " FROM versions v LEFT JOIN templates t ON t.version = v.id"
enum { NAME, DESCRIPTION, POOL_SIZE, CREATED_AT };
// clang-format on

static int read_template(const struct db_rows *rows, int row, Berth__V1__Template *out,
                         struct error *err)
{
    const Berth__V1__Template *stored =
        db_message(rows, row, DESCRIPTION, &berth__v1__template__descriptor);
    if (!stored || !stored->default_shape || !stored->defaults)
        return error_set(err, ERROR_INTERNAL, "template \"%s\" cannot be read",
                         db_text(rows, row, NAME));
    *out = *stored;
    out->created_at = db_text(rows, row, CREATED_AT);
    out->pool_size = (uint32_t)db_int(rows, row, POOL_SIZE);
    out->pool_choice_case = db_is_null(rows, row, POOL_SIZE)
                                ? BERTH__V1__TEMPLATE__POOL_CHOICE__NOT_SET
                                : BERTH__V1__TEMPLATE__POOL_CHOICE_POOL_SIZE;
    return 0;
}

static int not_found(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no template \"%.128s\"", name);
}

int catalog_find(struct db *db, const char *project_id, const char *name, struct arena *arena,
                 Berth__V1__Template *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db,
                 SELECT_VERSIONS
                 " WHERE t.project_id IN ('', $1) AND t.name = " WITHOUT_DEFAULT("$2"),
                 DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)), arena, &rows, err) < 0)
        return -1;
    return rows.count == 0 ? not_found(name, err) : read_template(&rows, 0, out, err);
}

int catalog_find_version(struct db *db, const char *project_id, const char *version,
                         struct arena *arena, Berth__V1__Template *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db, SELECT_VERSIONS " WHERE v.project_id IN ('', $1) AND v.id = $2",
                 DB_ARGS(DB_TEXT(project_id), DB_TEXT(version)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no template version \"%.64s\"", version);
    return read_template(&rows, 0, out, err);
}

int catalog_find_digest(struct db *db, const Berth__V1__Template *like, struct arena *arena,
                        Berth__V1__Template *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db, SELECT_VERSIONS " WHERE t.project_id = $1 AND v.name = $2 ORDER BY t.name",
                 DB_ARGS(DB_TEXT(like->project_id), DB_TEXT(like->name)), arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        if (read_template(&rows, row, out, err) < 0)
            return -1;
        if (text_equal(out->recipe_digest, like->recipe_digest))
            return 1;
    }
    return 0;
}

int catalog_check_own(const char *name, struct error *err)
{
    if (text_equal(name, BASE_NAME) || text_equal(name, BASE_NAME ":default"))
        return error_set(err, ERROR_INVALID,
                         "template \"" BASE_NAME "\" comes with Berth, and cannot be changed");
    return 0;
}

int catalog_check_pool_size(uint32_t size, struct error *err)
{
    if (size > POOL_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "pool_size is at most %d", POOL_SIZE_MAX);
    return 0;
}

int catalog_get(struct rpc_call *call, const Berth__V1__TemplateRef *request,
                Berth__V1__Template *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    return catalog_find(context->db, request->project_id, request->name, rpc_call_arena(call),
                        reply, err);
}

int catalog_list(struct rpc_call *call, const Berth__V1__ProjectTemplatesRequest *request,
                 Berth__V1__ListTemplatesResponse *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(context->db,
                 SELECT_VERSIONS " WHERE t.project_id IN ('', $1) AND t.name > $2"
                                 " AND $4 IN ('', v.name) ORDER BY t.name LIMIT $3",
                 DB_ARGS(DB_TEXT(request->project_id), DB_TEXT(page.after), DB_INT(page.limit),
                         DB_TEXT(request->name)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, NAME);
    reply->templates = arena_messages(arena, &berth__v1__template__descriptor, rows.count);
    if (!reply->templates)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        if (read_template(&rows, row, reply->templates[row], err) < 0)
            return -1;
        reply->templates[reply->n_templates++]->name = db_text(&rows, row, NAME);
    }
    return 0;
}

int catalog_set_pool_size(struct rpc_call *call, const Berth__V1__PoolSize *request,
                          Berth__V1__Template *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    const Berth__V1__TemplateRef *ref = request->template_;
    if (!ref)
        return error_set(err, ERROR_INVALID, "template is required");
    if (catalog_check_own(ref->name, err) < 0 ||
        catalog_check_pool_size(request->pool_size, err) < 0 ||
        db_execute(
            context->db,
            "UPDATE templates SET pool_size = $3 WHERE project_id = $1"
            " AND name = " WITHOUT_DEFAULT("$2"),
            DB_ARGS(DB_TEXT(ref->project_id), DB_TEXT(ref->name), DB_INT(request->pool_size)),
            err) < 0)
        return -1;
    return catalog_get(call, ref, reply, err);
}

int catalog_delete(struct rpc_call *call, const Berth__V1__TemplateRef *request,
                   Berth__V1__Empty *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    if (catalog_check_own(request->name, err) < 0)
        return -1;
    int count = db_execute(context->db,
                           "DELETE FROM templates WHERE project_id = $1 AND (split_part(name, ':', "
                           "1) = $2 OR name = " WITHOUT_DEFAULT("$2") ")",
                           DB_ARGS(DB_TEXT(request->project_id), DB_TEXT(request->name)), err);
    if (count == 0)
        return not_found(request->name, err);
    return count < 0 ? -1 : 0;
}
