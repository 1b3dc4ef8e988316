#include "services/template/versions.h"

#include <string.h>
#include <sys/param.h>

#include "lib/config/config.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/template/catalog.h"
#include "services/template/recipe.h"
#include "services/template/template.h"

static int record(struct db *db, const Berth__V1__Template *version, struct error *err)
{
    const Berth__V1__Shape *shape = version->default_shape;
    return db_execute(db,
                      "INSERT INTO versions (id, project_id, name, description, cpus, memory_bytes,"
                      " disk_bytes) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
                      DB_ARGS(DB_TEXT(version->version), DB_TEXT(version->project_id),
                              DB_TEXT(version->name), DB_MESSAGE(version), DB_INT(shape->cpus),
                              DB_INT(shape->memory_bytes), DB_INT(shape->disk_bytes)),
                      err);
}

/* Spaces part the `tags`. Every project sees "base", so that takes none. */
static int publish(struct db *db, const char *version, const char *tags, struct error *err)
{
    int count =
        db_execute(db,
                   "INSERT INTO templates (project_id, name, version)"
                   " SELECT DISTINCT project_id, concat_ws(':', name, nullif(tag, 'default')), id"
                   " FROM versions, unnest(string_to_array(rtrim($2), ' ')) AS tag"
                   " WHERE id = $1 AND (project_id <> '' OR tag = 'default')"
                   " ON CONFLICT (project_id, name) DO UPDATE SET version = $1",
                   DB_ARGS(DB_TEXT(version), DB_TEXT(tags)), err);
    if (count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no template version \"%.64s\"", version);
    return count < 0 ? -1 : 0;
}

int versions_install_base(struct db *db, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer line = {0};
    if (file_path(path, err, "%s/base.digest", config_share_dir()) < 0 ||
        file_read(path, KIB, &line, err) < 0)
        return error_wrap(err, "the base image is not installed in BERTH_SHARE_DIR");

    Berth__V1__Template base = BERTH__V1__TEMPLATE__INIT;
    char *size = line.data;
    base.version = strsep(&size, " ");
    if (!size || !id_is_valid(base.version) ||
        quantity_parse_count(text_trim(size), &base.least_disk_bytes, err) < 0)
        return error_set(err, ERROR_INVALID, "%s must hold a digest and a size", path);

    Berth__V1__CommandDefaults defaults = BERTH__V1__COMMAND_DEFAULTS__INIT;
    Berth__V1__Shape shape = BERTH__V1__SHAPE__INIT;
    shape.cpus = DEFAULT_CPUS;
    shape.memory_bytes = DEFAULT_MEMORY_BYTES;
    shape.disk_bytes = MAX(base.least_disk_bytes, DEFAULT_DISK_BYTES);
    base.name = BASE_NAME;
    base.default_shape = &shape;
    base.defaults = &defaults;
    return record(db, &base, err) < 0 ? -1 : publish(db, base.version, "default", err);
}

int versions_record(struct rpc_call *call, const Berth__V1__Template *request,
                    Berth__V1__Empty *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    if (!request->default_shape || !request->defaults)
        return error_set(err, ERROR_INVALID, "default_shape and defaults are required");
    if (id_check(request->version, "version", err) < 0 ||
        id_check(request->project_id, "project_id", err) < 0 ||
        catalog_check_own(request->name, err) < 0)
        return -1;
    return record(context->db, request, err) < 0 ? -1 : 0;
}

int versions_publish(struct rpc_call *call, const Berth__V1__VersionRef *request,
                     Berth__V1__Empty *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    AUTO(buffer_free) struct buffer tags = {0};
    for (size_t i = 0; i < request->n_tags; i++)
        buffer_printf(&tags, "%s ", request->tags[i]);
    if (recipe_check_tags(request->tags, request->n_tags, err) < 0 || buffer_check(&tags, err) < 0)
        return -1;
    return publish(context->db, request->version, tags.data ?: "default", err);
}

int versions_forget(struct rpc_call *call, const Berth__V1__VersionRef *request,
                    Berth__V1__Empty *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    if (db_execute(context->db, "DELETE FROM versions WHERE id = $1",
                   DB_ARGS(DB_TEXT(request->version)), err) >= 0)
        return 0;
    if (err->kind == ERROR_PRECONDITION)
        return error_set(err, ERROR_PRECONDITION, "a name points at version %s", request->version);
    return -1;
}

int versions_list_published(struct rpc_call *call, const Berth__V1__ListPublishedRequest *request,
                            Berth__V1__ListPublishedResponse *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_rows rows;
    if (db_query(context->db,
                 "SELECT v.id, b.snapshot_id, t.pool_size"
                 " FROM templates t JOIN versions v ON v.id = t.version"
                 " LEFT JOIN bases b ON b.version = v.id AND b.host_fingerprint = $1"
                 " AND (b.cpus, b.memory_bytes, b.disk_bytes) = (v.cpus, v.memory_bytes,"
                 " v.disk_bytes) AND t.pool_size IS NOT NULL WHERE t.project_id <> ''",
                 DB_ARGS(DB_TEXT(request->host_fingerprint)), arena, &rows, err) < 0)
        return -1;
    reply->versions = arena_messages(arena, &berth__v1__published__descriptor, rows.count);
    if (!reply->versions)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__Published *published = reply->versions[reply->n_versions++];
        published->version = db_text(&rows, row, 0);
        published->pooled_base_id = db_text(&rows, row, 1);
        published->pool_size = (uint32_t)db_int(&rows, row, 2);
    }
    return 0;
}
