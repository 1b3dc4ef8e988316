/* Templates and their tags. A template's id is its name. */

#include <string.h>

#include "lib/db/page.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/e2b/builds.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/snapshots.h"

int e2b_list_tags(struct e2b_call *call, const char *name, Berth__V1__ListTemplatesResponse **out,
                  struct error *err)
{
    return e2b_ask(call, BUILDS, "ListTemplates",
                   json_pack("{ss si}", "name", name, "page_size", DB_PAGE_MAX), out, err);
}

const char *e2b_tag_of(const Berth__V1__Template *template)
{
    const char *colon = strchr(template->name, ':');
    return colon ? colon + 1 : E2B_DEFAULT_TAG;
}

static int not_found(const struct e2b_name *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no template \"%s\"", name->native);
}

/* The template that the path names, with each of its tags. */
static int find(struct e2b_call *call, struct e2b_name *name,
                Berth__V1__ListTemplatesResponse **out, struct error *err)
{
    if (e2b_name_parse(call, call->parts[0], name, err) < 0 ||
        e2b_list_tags(call, name->name, out, err) < 0)
        return -1;
    for (size_t i = 0; i < (*out)->n_templates; i++) {
        if (!name->has_tag || text_equal((*out)->templates[i]->name, name->native))
            return 0;
    }
    return not_found(name, err);
}

struct history {
    const char *build_id;
    json_int_t builds;
};

/* The SDK wants a UUID, so a version that was built natively gets one from its own id. */
static int find_history(struct e2b_call *call, const Berth__V1__Template *template,
                        struct history *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(call->api->db,
                 "SELECT coalesce((array_agg(id ORDER BY seq DESC) FILTER (WHERE version = $3))[1],"
                 " md5($3)::uuid::text), greatest(count(*), 1)"
                 " FROM e2b_builds WHERE project_id = $1 AND template = split_part($2, ':', 1)",
                 DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(template->name),
                         DB_TEXT(template->version)),
                 call->arena, &rows, err) < 0)
        return -1;
    *out = (struct history){db_text(&rows, 0, 0), db_int(&rows, 0, 1)};
    return 0;
}

/* It has the fields of both an item of a list and one template's details. */
static json_t *describe(struct e2b_call *call, const char *name,
                        const Berth__V1__Template *template, struct error *err)
{
    struct history history;
    if (find_history(call, template, &history, err) < 0)
        return NULL;
    const Berth__V1__Shape *shape = template->default_shape;
    json_auto_t *build = json_pack(
        "{ss ss ss ss si sI sI ss}", "buildID", history.build_id, "status", "ready", "createdAt",
        template->created_at, "updatedAt", template->created_at, "cpuCount", (int)shape->cpus,
        "memoryMB", (json_int_t)(shape->memory_bytes / MIB), "diskSizeMB",
        (json_int_t)(shape->disk_bytes / MIB), "envdVersion", E2B_ENVD_VERSION);
    bool shared = !*template->project_id;
    json_auto_t *view =
        json_pack("{ss s[s] s[s] sb sb sn sn si sI ss sO*}", "templateID", name, "names", name,
                  "aliases", name, "public", shared, "isDefault", shared, "createdBy",
                  "lastSpawnedAt", "spawnCount", 0, "buildCount", history.builds, "buildStatus",
                  "ready", "defaultBuild", strchr(template->name, ':') ? NULL : build);
    if (json_object_update(view, build) < 0) {
        error_no_memory(err);
        return NULL;
    }
    return TAKE(view);
}

static int get(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    Berth__V1__ListTemplatesResponse *tagged;
    if (find(call, &name, &tagged, err) < 0)
        return -1;
    call->reply = describe(call, name.name, tagged->templates[0], err);
    return call->reply ? 0 : -1;
}

static int take_page(struct e2b_call *call, int size, const char **token, struct error *err)
{
    Berth__V1__ListTemplatesResponse *page;
    if (e2b_ask(call, BUILDS, "ListTemplates",
                json_pack("{si ss}", "page_size", size, "page_token", *token), &page, err) < 0)
        return -1;
    for (size_t i = 0; i < page->n_templates; i++) {
        const Berth__V1__Template *template = page->templates[i];
        if (!*template->project_id || strchr(template->name, ':'))
            continue;
        json_t *view = describe(call, template->name, template, err);
        if (!view || e2b_reply_item(call, view, err) < 0)
            return -1;
    }
    *token = page->next_page_token;
    return 0;
}

static int list(struct e2b_call *call, struct error *err)
{
    return e2b_fill_page(call, take_page, err);
}

static int check_alias(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    struct e2b_snapshot snapshot;
    Berth__V1__ListTemplatesResponse *tagged;
    if (e2b_name_parse(call, call->parts[0], &name, err) < 0)
        return -1;
    int is_snapshot = e2b_snapshot_find(call, &name, &snapshot, err);
    if (is_snapshot < 0 || (!is_snapshot && find(call, &name, &tagged, err) < 0))
        return -1;
    return e2b_reply(
        call,
        json_pack("{ss sb}", "templateID", name.name, "public", text_equal(name.name, "base")),
        err);
}

static int remove_name(struct e2b_call *call, const char *name, const char *tag, struct error *err)
{
    return e2b_ask(call, BUILDS, "DeleteTemplate",
                   json_pack("{ss++}", "name", name, tag ? ":" : "", tag ?: ""), NULL, err);
}

static int destroy(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    Berth__V1__ListTemplatesResponse *tagged;
    if (e2b_name_parse(call, call->parts[0], &name, err) < 0)
        return -1;
    int snapshots = e2b_snapshot_delete(call, &name, err);
    if (snapshots != 0)
        return snapshots < 0 ? -1 : 0;
    if (find(call, &name, &tagged, err) < 0)
        return -1;
    if (name.has_tag)
        return remove_name(call, name.name, name.tag, err);

    /* The name alone comes first, and takes the tags with it. */
    bool has_default = text_equal(tagged->templates[0]->name, name.name);
    for (size_t i = 0; i < (has_default ? 1 : tagged->n_templates); i++) {
        if (remove_name(call, tagged->templates[i]->name, NULL, err) < 0)
            return -1;
    }
    return db_execute(call->api->db,
                      "DELETE FROM e2b_builds WHERE project_id = $1 AND template = $2",
                      DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(name.name)), err) < 0
               ? -1
               : 0;
}

static int get_tags(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    Berth__V1__ListTemplatesResponse *tagged;
    if (find(call, &name, &tagged, err) < 0 || e2b_reply(call, json_array(), err) < 0)
        return -1;
    for (size_t i = 0; i < tagged->n_templates; i++) {
        const Berth__V1__Template *template = tagged->templates[i];
        struct history history;
        if (find_history(call, template, &history, err) < 0 ||
            e2b_reply_item(call,
                           json_pack("{ss ss ss}", "tag", e2b_tag_of(template), "buildID",
                                     history.build_id, "createdAt", template->created_at),
                           err) < 0)
            return -1;
    }
    return 0;
}

static int assign_tags(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    struct history history;
    Berth__V1__Template *template;
    json_auto_t *tags = json_array();
    if (e2b_name_parse(call, json_text(call->body, "target"), &name, err) < 0 ||
        e2b_name_read_tags(call, json_object_get(call->body, "tags"), tags, err) < 0 ||
        e2b_ask(call, BUILDS, "UpdateTemplate",
                json_pack("{ss sO}", "name", name.native, "tags", tags), &template, err) < 0 ||
        find_history(call, template, &history, err) < 0)
        return -1;
    return e2b_reply(call, json_pack("{ss sO}", "buildID", history.build_id, "tags", tags), err);
}

static int remove_tags(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    Berth__V1__ListTemplatesResponse *tagged;
    json_auto_t *tags = json_array();
    call->parts[0] = json_text(call->body, "name");
    if (find(call, &name, &tagged, err) < 0 ||
        e2b_name_read_tags(call, json_object_get(call->body, "tags"), tags, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(tags); i++) {
        if (remove_name(call, name.name, json_string_value(json_array_get(tags, i)), err) < 0 &&
            err->kind != ERROR_NOT_FOUND)
            return -1;
    }
    return 0;
}

const struct e2b_route e2b_template_routes[] = {
    {"GET", "/v2/templates", 200, .serve = list},
    {"GET", "/v2/templates/*", 200, .serve = get},
    {"GET", "/templates/aliases/*", 200, .serve = check_alias},
    {"GET", "/templates/*/tags", 200, .serve = get_tags},
    {"POST", "/templates/tags", 201, assign_tags,
     .fields =
         E2B_FIELDS({"target", E2B_TEXT, .required = true}, {"tags", E2B_TEXTS, .required = true})},
    {"DELETE", "/templates/tags", 204, remove_tags,
     .fields =
         E2B_FIELDS({"name", E2B_TEXT, .required = true}, {"tags", E2B_TEXTS, .required = true})},
    {"DELETE", "/templates/*", 204, .serve = destroy},
    {0},
};
