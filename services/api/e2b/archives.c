#include "services/api/e2b/archives.h"

#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/e2b/dockerfile.h"
#include "services/api/e2b/route.h"
#include "services/api/tenancy/token.h"

#define PIECE_BYTES (256 * KIB)
#define PROJECT_MAX_BYTES (4 * GIB)
#define PROJECT_MAX_ARCHIVES 4096
#define KEY_PURPOSE "e2b archives"

struct upload {
    const char *id;
    const char *project_id;
    int64_t position;
};

int e2b_archive_find(struct e2b_call *call, const char *hash, struct e2b_archive *out,
                     struct error *err)
{
    struct db_rows rows;
    if (db_query(call->api->db,
                 "UPDATE e2b_archives SET used_at = now() WHERE id = (SELECT id FROM e2b_archives"
                 " WHERE project_id = $1 AND hash = $2 AND state = 'whole'"
                 " ORDER BY used_at DESC LIMIT 1) RETURNING id, size",
                 DB_ARGS(DB_TEXT(call->caller.project_id), DB_TEXT(hash)), call->arena, &rows,
                 err) < 0)
        return -1;
    if (rows.count > 0) {
        TEXT_COPY(out->id, db_text(&rows, 0, 0));
        TEXT_COPY(out->hash, hash);
        out->size = db_int(&rows, 0, 1);
    }
    return rows.count;
}

static const char *seal_context(const char *id, int64_t position, struct arena *arena)
{
    return arena_printf(arena, "%s %jd", id, (intmax_t)position);
}

int e2b_archive_read(const struct api *api, const char *project_id, const char *id,
                     int64_t position, struct arena *arena, ProtobufCBinaryData *out,
                     struct error *err)
{
    uint8_t key[CRYPTO_KEY_SIZE];
    struct db_rows rows;
    if (token_derive_key(api, project_id, KEY_PURPOSE, key, err) < 0 ||
        db_query(api->db,
                 "SELECT sealed FROM e2b_archive_pieces WHERE archive_id = $1 AND position = $2",
                 DB_ARGS(DB_TEXT(id), DB_INT(position)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_DATA_LOSS, "an uploaded archive is gone");
    return crypto_open_bytes(key, seal_context(id, position, arena), db_bytes(&rows, 0, 0), arena,
                             out, err);
}

/* The SDK sends no key with the upload, so the link itself is the right to it, once. */
static int offer_upload(struct e2b_call *call, struct error *err)
{
    const char *hash = call->parts[1], *host = http_header(call->http, "Host");
    if (!e2b_is_files_hash(hash))
        return error_set(err, ERROR_INVALID, "a hash is 64 digits of lower-case hex");
    if (!host || !text_is_plain(host, strlen(host)))
        return error_set(err, ERROR_INVALID, "the request needs a Host");
    char id[ID_SIZE];
    id_generate(id);
    struct e2b_archive archive;
    int present = e2b_archive_find(call, hash, &archive, err);
    int added = present < 0 ? -1
                            : db_execute(call->api->db,
                                         "INSERT INTO e2b_archives (id, project_id, hash)"
                                         " SELECT $1, $2, $3 WHERE $4 > (SELECT count(*)"
                                         " FROM e2b_archives WHERE project_id = $2)",
                                         DB_ARGS(DB_TEXT(id), DB_TEXT(call->caller.project_id),
                                                 DB_TEXT(hash), DB_INT(PROJECT_MAX_ARCHIVES)),
                                         err);
    if (added == 0)
        return error_set(err, ERROR_EXHAUSTED, "the project has %d uploads for builds already",
                         PROJECT_MAX_ARCHIVES);
    if (added < 0)
        return -1;
    bool secure =
        http_is_tls(call->http) || http_header_has(call->http, "X-Forwarded-Proto", "https");
    return e2b_reply(call,
                     json_pack("{sb so}", "present", present, "url",
                               json_sprintf("%s://%s/templates/uploads/%s",
                                            secure ? "https" : "http", host, id)),
                     err);
}

static int begin_upload(struct e2b_call *call, struct error *err)
{
    struct upload *upload = call->state = arena_alloc(call->arena, 1, sizeof(*upload));
    struct db_rows rows;
    if (!upload)
        return error_no_memory(err);
    if (db_query(call->api->db,
                 "UPDATE e2b_archives SET state = 'arriving' WHERE id = $1 AND state = 'awaited'"
                 " RETURNING project_id",
                 DB_ARGS(DB_TEXT(call->parts[0])), call->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_DENIED, "this link is wrong, used or more than an hour old");
    *upload = (struct upload){.id = call->parts[0], .project_id = db_text(&rows, 0, 0)};
    return 0;
}

static int store_piece(struct e2b_call *call, struct error *err)
{
    struct upload *upload = call->state;
    AUTO(arena_free) struct arena arena = {0};
    uint8_t key[CRYPTO_KEY_SIZE];
    ProtobufCBinaryData plain = {call->received.size, (uint8_t *)call->received.data}, sealed;
    if (token_derive_key(call->api, upload->project_id, KEY_PURPOSE, key, err) < 0 ||
        crypto_seal_bytes(key, seal_context(upload->id, upload->position, &arena), plain, &arena,
                          &sealed, err) < 0)
        return -1;
    int stored = db_execute(
        call->api->db,
        "WITH grown AS (UPDATE e2b_archives SET size = size + $4, used_at = now() WHERE id = $1"
        " AND $4 + (SELECT sum(size) FROM e2b_archives WHERE project_id = $5)::bigint <= $6"
        " RETURNING id) INSERT INTO e2b_archive_pieces SELECT id, $2, $3 FROM grown",
        DB_ARGS(DB_TEXT(upload->id), DB_INT(upload->position), DB_BYTES(sealed.data, sealed.len),
                DB_INT(plain.len), DB_TEXT(upload->project_id), DB_INT(PROJECT_MAX_BYTES)),
        err);
    if (stored == 0)
        return error_set(err, ERROR_EXHAUSTED,
                         "the project's uploads for builds of the last day are over 4 GiB");
    upload->position += (int64_t)plain.len;
    buffer_consume(&call->received, plain.len);
    return stored < 0 ? -1 : 0;
}

static int receive(struct e2b_call *call, const void *data, size_t size, struct error *err)
{
    buffer_append(&call->received, data, size);
    if (buffer_check(&call->received, err) < 0)
        return -1;
    return call->received.size < PIECE_BYTES ? 0 : store_piece(call, err);
}

/* One that it replaces is left an hour, for a build that is reading it. */
static int end_upload(struct e2b_call *call, struct error *err)
{
    const struct upload *upload = call->state;
    if (call->received.size > 0 && store_piece(call, err) < 0)
        return -1;
    return db_execute(call->api->db,
                      "UPDATE e2b_archives SET used_at = now(),"
                      " state = CASE WHEN id = $1 THEN 'whole' ELSE 'arriving' END"
                      " WHERE (project_id, hash) = (SELECT project_id, hash FROM e2b_archives"
                      " WHERE id = $1) AND (id = $1 OR state = 'whole')",
                      DB_ARGS(DB_TEXT(upload->id)), err) < 0
               ? -1
               : 0;
}

const struct e2b_route e2b_archive_routes[] = {
    {"GET", "/templates/*/files/*", 201, .serve = offer_upload},
    {"PUT", "/templates/uploads/*", 200, end_upload, .entry = E2B_BY_LINK, .begin = begin_upload,
     .receive = receive},
    {0},
};
