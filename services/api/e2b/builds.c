/* A build's three calls: for its id, to start it, and for how it is getting on. */

#include "services/api/e2b/builds.h"

#include <string.h>

#include "lib/db/page.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/e2b/dockerfile.h"
#include "services/api/e2b/feeder.h"
#include "services/api/e2b/route.h"
#include "services/api/e2b/snapshots.h"

#define BASE_IMAGE "e2bdev/base"
#define DEFAULT_CPUS 2
#define DEFAULT_MEMORY_MIB 1024
#define CPUS_MAX 32
#define IMAGE_DISK_MIB 10240
#define READY_SECONDS 600
#define WAITING_MAX 256 /* in one project */
#define ENTRIES_AT_ONCE 100

// clang-format off
#define SELECT_BUILDS \
    "SELECT id, seq, tags, cpus, memory_bytes, disk_bytes, status, native_id, version, lines, " \
    DB_RFC3339("created_at") ", " DB_RFC3339("updated_at") \
    " FROM e2b_builds WHERE project_id = $1 AND template = $2"
enum { ID, SEQ, TAGS, CPUS, MEMORY, DISK, STATUS, NATIVE_ID, VERSION, LINES, CREATED_AT, UPDATED_AT };
// clang-format on

static int reserve(struct e2b_call *call, struct error *err)
{
    const json_t *body = call->body;
    struct e2b_name name;
    json_auto_t *tags = json_array();
    if (e2b_name_parse(call, json_text(body, *json_text(body, "name") ? "name" : "alias"), &name,
                       err) < 0 ||
        e2b_name_read_tags(call, json_object_get(body, "tags"), tags, err) < 0)
        return -1;
    if ((name.has_tag || json_array_size(tags) == 0) &&
        json_array_insert_new(tags, 0, json_string(name.tag)) < 0)
        return error_no_memory(err);
    if (e2b_count(body, "cpuCount", 0) > CPUS_MAX)
        return error_set(err, ERROR_INVALID, "cpuCount is at most %d", CPUS_MAX);
    struct e2b_snapshot snapshot;
    int taken = e2b_snapshot_find(call, &name, &snapshot, err);
    if (taken != 0)
        return taken < 0
                   ? -1
                   : error_set(err, ERROR_EXISTS, "\"%s\" is the name of a snapshot", name.native);

    AUTO(drop_memory) char *tags_text = json_dumps(tags, JSON_COMPACT);
    struct db_rows rows;
    if (db_query(
            call->api->db,
            "INSERT INTO e2b_builds (project_id, template, tags, cpus, memory_bytes, disk_bytes)"
            " SELECT $1, $2, $3, $4, $5, $6 WHERE $7 > (SELECT count(*) FROM e2b_builds"
            " WHERE project_id = $1 AND status = 'waiting') RETURNING id",
            DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(name.name), DB_TEXT(tags_text),
                    DB_INT(e2b_count(body, "cpuCount", DEFAULT_CPUS)),
                    DB_INT(e2b_count(body, "memoryMB", DEFAULT_MEMORY_MIB) * MIB),
                    DB_INT((IMAGE_DISK_MIB + e2b_count(body, "minFreeDiskMb", 0)) * MIB),
                    DB_INT(WAITING_MAX)),
            call->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_EXHAUSTED, "the project has %d builds that were never started",
                         WAITING_MAX);
    return e2b_reply(call,
                     json_pack("{ss ss sb s[s] s[s] sO}", "templateID", name.name, "buildID",
                               db_text(&rows, 0, 0), "public", false, "names", name.name, "aliases",
                               name.name, "tags", tags),
                     err);
}

static int find_build(struct e2b_call *call, struct db_rows *out, struct error *err)
{
    if (db_query(call->api->db, SELECT_BUILDS " AND id = $3",
                 DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(call->parts[0]),
                         DB_TEXT(call->parts[1])),
                 call->arena, out, err) < 0)
        return -1;
    if (out->count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no build \"%.64s\"", call->parts[1]);
    return 0;
}

/* E2B's base image is on a public registry, and Berth's own base stands in for it. */
static int find_parent(struct e2b_call *call, struct e2b_parent *out, struct error *err)
{
    const char *image = json_text(call->body, "fromImage");
    const char *template = json_text(call->body, "fromTemplate");
    if (!*image == !*template)
        return error_set(err, ERROR_INVALID, "give one of fromImage and fromTemplate");
    *out = (struct e2b_parent){.name = image};
    if (text_equal(image, BASE_IMAGE) || text_equal(image, BASE_IMAGE ":latest"))
        template = "base";
    if (!*template)
        return 0;

    struct e2b_name name;
    Berth__V1__Template *parent;
    if (e2b_name_parse(call, template, &name, err) < 0)
        return -1;
    if (!text_equal(name.native, name.name) || text_equal(name.name, call->parts[0]))
        return error_set(err, ERROR_UNSUPPORTED,
                         "Berth does not support a fromTemplate that has a tag, or that is the "
                         "template being built");
    if (e2b_ask(call, BUILDS, "GetTemplate", json_pack("{ss}", "name", name.name), &parent, err) <
        0)
        return -1;
    *out = (struct e2b_parent){name.name, parent->defaults};
    return 0;
}

static int find_archives(struct e2b_call *call, json_t *hashes, struct e2b_archive **out,
                         struct error *err)
{
    struct e2b_archive *next = *out =
        arena_alloc(call->arena, json_object_size(hashes), sizeof(*next));
    if (!next)
        return error_no_memory(err);
    for (void *at = json_object_iter(hashes); at; at = json_object_iter_next(hashes, at)) {
        int found = e2b_archive_find(call, json_object_iter_key(at), next++, err);
        if (found == 0)
            return error_set(err, ERROR_INVALID, "the files with the hash %s were not uploaded",
                             json_object_iter_key(at));
        if (found < 0)
            return -1;
    }
    return 0;
}

/* A build has the internet. A registry on a port of its own is named, so that the gateway ends its
 * TLS, and trusts the operator's authorities. */
static json_t *make_rules(const char *image)
{
    int host = (int)strcspn(image, "/");
    bool has_port = image[host] && (int)strcspn(image, ":") < host;
    bool is_address = (int)strspn(image, "0123456789.:") == host;
    return json_pack("[s s o*]", "*:*", "0.0.0.0/0",
                     has_port && !is_address ? json_sprintf("https://%.*s", host, image) : NULL);
}

static json_t *make_recipe(struct e2b_call *call, const struct db_rows *build,
                           const struct e2b_dockerfile *dockerfile)
{
    /* The Dockerfile has the hash of each archive, so it is a digest of the context too. */
    bool upload = json_object_size(dockerfile->hashes) > 0;
    return json_pack(
        "{ss so ss s{ss} sb ss sb sb sI sI sI ss ss si so}", "name", call->parts[0], "tags",
        json_loads(db_text(build, 0, TAGS), 0, NULL), "dockerfile", dockerfile->text.data, "args",
        E2B_NEWLINE_ARG, "\n", "upload", upload, "upload_digest", upload ? "e2b" : "", "no_cache",
        dockerfile->no_cache || e2b_flag(call->body, "force", false), "start_at_home",
        dockerfile->at_home, "cpus", (json_int_t)db_int(build, 0, CPUS), "memory_bytes",
        (json_int_t)db_int(build, 0, MEMORY), "disk_bytes", (json_int_t)db_int(build, 0, DISK),
        "start_command", json_text(call->body, "startCmd"), "ready_command",
        json_text(call->body, "readyCmd"), "ready_timeout_seconds", READY_SECONDS, "allow",
        make_rules(json_text(call->body, "fromImage")));
}

static int start(struct e2b_call *call, struct error *err)
{
    struct db_rows build;
    if (find_build(call, &build, err) < 0)
        return -1;
    if (!text_equal(db_text(&build, 0, STATUS), "waiting"))
        return error_set(err, ERROR_INVALID, "build %s has been started already", call->parts[1]);

    struct e2b_parent parent;
    struct e2b_archive *archives;
    Berth__V1__Build *native;
    AUTO(e2b_dockerfile_free) struct e2b_dockerfile dockerfile = {0};
    if (find_parent(call, &parent, err) < 0 ||
        e2b_dockerfile_write(parent, json_object_get(call->body, "steps"), &dockerfile, err) < 0 ||
        find_archives(call, dockerfile.hashes, &archives, err) < 0 ||
        e2b_ask(call, BUILDS, "StartBuild", make_recipe(call, &build, &dockerfile), &native, err) <
            0)
        return -1;

    AUTO(drop_memory) char *lines = json_dumps(dockerfile.lines, JSON_COMPACT);
    if (db_execute(call->api->db,
                   "UPDATE e2b_builds SET status = 'building', native_id = $2, version = $3,"
                   " lines = $4, updated_at = now() WHERE id = $1",
                   DB_ARGS(DB_TEXT(call->parts[1]), DB_TEXT(native->id), DB_TEXT(native->version),
                           DB_TEXT(lines)),
                   err) < 0)
        return -1;
    if (!native->awaits_upload)
        return 0;
    return e2b_feed(call, native->id, archives, json_object_size(dockerfile.hashes), err);
}

struct progress {
    const char *status;
    const char *failure; /* with the status "error" */
};

/* The native build is forgotten after a day. From then on, its version tells how it ended. */
static int follow(struct e2b_call *call, const struct db_rows *rows, int row, struct progress *out,
                  struct error *err)
{
    *out = (struct progress){db_text(rows, row, STATUS), "the build failed more than a day ago"};
    if (text_equal(out->status, "waiting") || text_equal(out->status, "ready"))
        return 0;
    Berth__V1__Build *native = NULL;
    if (e2b_ask(call, BUILDS, "GetBuild",
                json_pack("{ss}", "build_id", db_text(rows, row, NATIVE_ID)), &native, err) < 0 &&
        err->kind != ERROR_NOT_FOUND)
        return -1;
    if (native && native->state == BERTH__V1__BUILD__STATE__STATE_RUNNING)
        return 0;
    if (native && native->error)
        out->failure = native->error->message;
    if (!text_equal(out->status, "building"))
        return 0;

    const char *ending =
        native && native->state == BERTH__V1__BUILD__STATE__STATE_SUCCEEDED ? "ready" : "error";
    struct db_rows ended;
    if (db_query(call->api->db,
                 "UPDATE e2b_builds SET updated_at = now(), status = coalesce($2, (SELECT 'ready'"
                 " FROM versions WHERE id = version AND retire_at IS NULL), 'error')"
                 " WHERE id = $1 RETURNING status",
                 DB_ARGS(DB_TEXT(db_text(rows, row, ID)), DB_TEXT(native ? ending : NULL)),
                 call->arena, &ended, err) < 0)
        return -1;
    out->status = ended.count > 0 ? db_text(&ended, 0, 0) : ending;
    return 0;
}

/* Puts the SDK's step in the place of the Dockerfile's line, which its user never saw. */
static json_t *explain(const char *failure, const char *lines_text)
{
    json_auto_t *lines = json_loads(lines_text, 0, NULL);
    const char *number = text_after(failure, "Dockerfile line ");
    const json_t *line = number ? json_array_get(lines, strtoul(number, NULL, 10) - 1) : NULL;
    if (!line)
        return json_pack("{ss}", "message", failure);
    const char *outcome = strstr(failure, ": exit status ");
    return json_pack("{ss++ ss}", "message", json_text(line, "failure"), ": ",
                     outcome ? outcome + strlen(": ") : failure, "step", json_text(line, "step"));
}

/* WatchBuild cannot skip a number of entries, nor return before the build ends. */
static int add_entries(struct e2b_call *call, const char *native_id, json_t *entries,
                       struct error *err)
{
    uint64_t offset = 0;
    struct db_rows rows;
    if (e2b_query_count(call, "logsOffset", INT32_MAX, &offset, err) < 0 ||
        db_query(call->api->db,
                 "SELECT data FROM build_logs WHERE build_id = $1 ORDER BY seq OFFSET $2 LIMIT $3",
                 DB_ARGS(DB_TEXT(native_id), DB_INT(offset), DB_INT(ENTRIES_AT_ONCE)), call->arena,
                 &rows, err) < 0)
        return -1;
    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    for (int row = 0; row < rows.count; row++) {
        ProtobufCBinaryData data = db_bytes(&rows, row, 0);
        char *text = arena_copy(call->arena, data.data, data.len);
        if (!text)
            return error_no_memory(err);
        for (char *nul; (nul = memchr(text, '\0', data.len));)
            *nul = '?';
        text_make_utf8(text);
        if (json_array_append_new(entries, json_pack("{ss ss ss}", "timestamp", now, "level",
                                                     "info", "message", text_trim(text))) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int get_status(struct e2b_call *call, struct error *err)
{
    struct db_rows build;
    struct progress progress;
    if (find_build(call, &build, err) < 0 || follow(call, &build, 0, &progress, err) < 0)
        return -1;
    bool failed = text_equal(progress.status, "error");
    json_t *reason = failed ? explain(progress.failure, db_text(&build, 0, LINES)) : NULL;
    if (e2b_reply(call,
                  json_pack("{ss ss ss s[] s[] so*}", "templateID", call->parts[0], "buildID",
                            call->parts[1], "status", progress.status, "logs", "logEntries",
                            "reason", reason),
                  err) < 0)
        return -1;
    return add_entries(call, db_text(&build, 0, NATIVE_ID),
                       json_object_get(call->reply, "logEntries"), err);
}

static int add_if_wanted(struct e2b_call *call, const struct db_rows *rows, int row,
                         struct error *err)
{
    const Berth__V1__ListTemplatesResponse *tagged = call->state;
    const char *statuses = e2b_query(call, "statuses"), *wanted_tags = e2b_query(call, "tags");
    struct progress progress;
    if (follow(call, rows, row, &progress, err) < 0)
        return -1;
    json_auto_t *tags = json_array();
    bool wanted = !*wanted_tags;
    for (size_t i = 0; i < tagged->n_templates; i++) {
        const char *tag = e2b_tag_of(tagged->templates[i]);
        if (!text_equal(tagged->templates[i]->version, db_text(rows, row, VERSION)))
            continue;
        wanted |= e2b_list_has(wanted_tags, tag);
        if (json_array_append_new(tags, json_string(tag)) < 0)
            return error_no_memory(err);
    }
    if (!wanted || (*statuses && !e2b_list_has(statuses, progress.status)))
        return 0;
    return e2b_reply_item(
        call,
        json_pack("{ss ss ss ss sI sI sI ss sO}", "buildID", db_text(rows, row, ID), "status",
                  progress.status, "createdAt", db_text(rows, row, CREATED_AT), "updatedAt",
                  db_text(rows, row, UPDATED_AT), "cpuCount", (json_int_t)db_int(rows, row, CPUS),
                  "memoryMB", (json_int_t)(db_int(rows, row, MEMORY) / MIB), "diskSizeMB",
                  (json_int_t)(db_int(rows, row, DISK) / MIB), "envdVersion", E2B_ENVD_VERSION,
                  "tags", tags),
        err);
}

static int take_page(struct e2b_call *call, int size, const char **token, struct error *err)
{
    const Berth__V1__ListTemplatesResponse *tagged = call->state;
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin_numbered((uint32_t)size, *token, &page, err) < 0 ||
        db_query(call->api->db,
                 SELECT_BUILDS " AND (seq < $3 OR $3 = 0) ORDER BY seq DESC LIMIT $4",
                 DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(call->parts[0]),
                         DB_INT(page.after_number), DB_INT(page.limit)),
                 call->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0 && tagged->n_templates == 0 && !**token)
        return error_set(err, ERROR_NOT_FOUND, "there is no template \"%.64s\"", call->parts[0]);
    *token = db_page_end(&page, &rows, SEQ);
    for (int row = 0; row < rows.count; row++) {
        if (add_if_wanted(call, &rows, row, err) < 0)
            return -1;
    }
    return 0;
}

static int list(struct e2b_call *call, struct error *err)
{
    struct e2b_name name;
    Berth__V1__ListTemplatesResponse *tagged;
    if (e2b_name_parse(call, call->parts[0], &name, err) < 0 ||
        e2b_list_tags(call, name.name, &tagged, err) < 0)
        return -1;
    call->parts[0] = name.name;
    call->state = tagged;
    return e2b_fill_page(call, take_page, err);
}

static const struct e2b_field reserve_fields[] = {
    {"name", .kind = E2B_TEXT},
    {"alias", .kind = E2B_TEXT},
    {"tags", .kind = E2B_TEXTS},
    {"cpuCount", .kind = E2B_COUNT},
    {"memoryMB", .kind = E2B_COUNT},
    {"minFreeDiskMb", .kind = E2B_COUNT},
    {"maxCpuCount", E2B_REFUSED, .why = "a template serves any size within the project's quota"},
    {"maxMemoryMB", E2B_REFUSED, .why = "a template serves any size within the project's quota"},
    {0},
};

static const struct e2b_field step_fields[] = {
    {"type", E2B_TEXT, .required = true},
    {"args", .kind = E2B_TEXTS},
    {"filesHash", .kind = E2B_TEXT},
    {"force", .kind = E2B_FLAG},
    /* These say what the SDK itself did. */
    {"forceUpload", .kind = E2B_FLAG},
    {"resolveSymlinks", .kind = E2B_FLAG},
    {"gzip", .kind = E2B_FLAG},
    {0},
};

static const struct e2b_field start_fields[] = {
    {"fromImage", .kind = E2B_TEXT},
    {"fromTemplate", .kind = E2B_TEXT},
    {"fromImageRegistry", E2B_REFUSED,
     .why = "pull the image with `berth template build --secret`, and build from that template"},
    {"force", .kind = E2B_FLAG},
    {"steps", E2B_OBJECTS, .fields = step_fields},
    {"startCmd", .kind = E2B_TEXT},
    {"readyCmd", .kind = E2B_TEXT},
    {0},
};

const struct e2b_route e2b_build_routes[] = {
    {"POST", "/v3/templates", 202, reserve, .fields = reserve_fields},
    {"POST", "/v2/templates/*/builds/*", 202, start, .fields = start_fields},
    {"GET", "/templates/*/builds/*/status", 200, .serve = get_status},
    {"GET", "/templates/*/builds", 200, .serve = list},
    {0},
};
