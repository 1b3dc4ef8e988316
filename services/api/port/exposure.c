#include "services/api/port/exposure.h"

#include <string.h>

#include "berth/v1/port.pb-c.h"
#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/port/service.h"
#include "services/api/sandbox/sandbox.h"
#include "services/api/tenancy/auth.h"

#define EXPOSED_MAX 100

#define COLUMNS "port, is_public, grant_id"
#define COLUMNS_READ COLUMNS ", (SELECT token_round FROM sandboxes WHERE id = sandbox_id)"
enum {
    PORT,
    IS_PUBLIC,
    GRANT_ID,
    TOKEN_ROUND,
    PROJECT_ID
};

int exposure_check_number(uint32_t port, struct error *err)
{
    if (port < 1 || port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "port must be from 1 to 65535");
    return 0;
}

int exposure_find(const struct api *api, const char *sandbox_id, uint16_t port,
                  struct exposure *out, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT " COLUMNS ", token_round, project_id FROM ports"
                 " JOIN sandboxes ON id = sandbox_id WHERE sandbox_id = $1 AND port = $2",
                 DB_ARGS(DB_TEXT(sandbox_id), DB_INT(port)), &arena, &rows, err) < 0)
        return -1;
    *out = (struct exposure){0};
    if (rows.count == 0)
        return 0;
    out->is_public = db_bool(&rows, 0, IS_PUBLIC);
    return token_make(api, TOKEN_TRAFFIC, db_text(&rows, 0, PROJECT_ID),
                      db_text(&rows, 0, GRANT_ID), db_int(&rows, 0, TOKEN_ROUND), out->token, err);
}

/* A domain with no port is on 443, even if it is a proxy in front that has the certificate. */
static const char *scheme_of(const char *domain)
{
    return config_text("BERTH_HTTPS_CERT", NULL) || !strchr(domain, ':') ? "https" : "http";
}

static int describe(struct rpc_call *call, const char *sandbox_id, const struct db_rows *rows,
                    int row, Berth__V1__Port *out, struct error *err)
{
    char token[TOKEN_SIZE];
    if (token_make(rpc_call_context(call), TOKEN_TRAFFIC, auth_principal(call)->project_id,
                   db_text(rows, row, GRANT_ID), db_int(rows, row, TOKEN_ROUND), token, err) < 0)
        return -1;
    out->port = (uint32_t)db_int(rows, row, PORT);
    out->public_ = db_bool(rows, row, IS_PUBLIC);
    out->token = arena_strdup(rpc_call_arena(call), token);
    const char *domain = door_domain();
    if (domain)
        out->url = arena_printf(rpc_call_arena(call), "%s://%u-%s.%s", scheme_of(domain), out->port,
                                sandbox_id, domain);
    return 0;
}

static int check_exposable(uint32_t port, struct error *err)
{
    if (port == DOOR_ENVD_PORT)
        return error_set(err, ERROR_INVALID, "the URL of port %u belongs to E2B's protocol", port);
    if (!door_domain())
        return error_set(err, ERROR_PRECONDITION,
                         "ports have no URLs until the operator sets BERTH_DOMAIN; "
                         "`berth port` forwards one without");
    return exposure_check_number(port, err);
}

/* Holds the sandbox's row until the transaction ends, if `db` is one. */
static int find_sandbox(struct rpc_call *call, struct db *db, const char *id, struct error *err)
{
    int found = db_execute(
        db, "SELECT FROM sandboxes WHERE id = $1 AND live_project_id = $2 FOR NO KEY UPDATE",
        DB_ARGS(DB_TEXT(id), DB_TEXT(auth_principal(call)->project_id)), err);
    return found == 0 ? sandbox_not_found(id, err) : found;
}

static int expose_port(struct rpc_call *call, const Berth__V1__ExposePortRequest *request,
                       Berth__V1__Port *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    char grant_id[ID_SIZE];
    id_generate(grant_id);
    AUTO(db_rollback) struct db *transaction = NULL;
    struct db_rows rows;
    if (check_exposable(request->port, err) < 0 || db_begin(api->db, &transaction, err) < 0 ||
        find_sandbox(call, transaction, request->sandbox_id, err) < 0 ||
        db_query(
            transaction,
            "INSERT INTO ports (sandbox_id, " COLUMNS ") SELECT $1::text, $2::int, $3, $4"
            " WHERE (SELECT count(*) FROM ports WHERE sandbox_id = $1 AND port <> $2) < $5"
            " ON CONFLICT (sandbox_id, port) DO UPDATE SET is_public = $3 RETURNING " COLUMNS_READ,
            DB_ARGS(DB_TEXT(request->sandbox_id), DB_INT(request->port), DB_BOOL(request->public_),
                    DB_TEXT(grant_id), DB_INT(EXPOSED_MAX)),
            rpc_call_arena(call), &rows, err) < 0 ||
        db_commit(&transaction, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_EXHAUSTED, "a sandbox may expose at most %d ports",
                         EXPOSED_MAX);
    return describe(call, request->sandbox_id, &rows, 0, reply, err);
}

static int list_ports(struct rpc_call *call, const Berth__V1__ListPortsRequest *request,
                      Berth__V1__ListPortsResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_rows rows;
    if (find_sandbox(call, api->db, request->sandbox_id, err) < 0 ||
        db_query(api->db, "SELECT " COLUMNS_READ " FROM ports WHERE sandbox_id = $1 ORDER BY port",
                 DB_ARGS(DB_TEXT(request->sandbox_id)), arena, &rows, err) < 0)
        return -1;
    reply->ports = arena_messages(arena, &berth__v1__port__descriptor, (size_t)rows.count);
    if (arena->failed)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        if (describe(call, request->sandbox_id, &rows, row, reply->ports[reply->n_ports++], err) <
            0)
            return -1;
    }
    return 0;
}

static int close_port(struct rpc_call *call, const Berth__V1__PortRef *request,
                      Berth__V1__Empty *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    if (exposure_check_number(request->port, err) < 0 ||
        find_sandbox(call, api->db, request->sandbox_id, err) < 0)
        return -1;
    int removed = db_execute(api->db, "DELETE FROM ports WHERE sandbox_id = $1 AND port = $2",
                             DB_ARGS(DB_TEXT(request->sandbox_id), DB_INT(request->port)), err);
    if (removed == 0)
        return error_set(err, ERROR_NOT_FOUND, "port %u of sandbox %s is not exposed",
                         request->port, request->sandbox_id);
    return removed < 0 ? -1 : 0;
}

const struct rpc_service port_service = {
    .descriptor = &berth__v1__port_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("ExposePort", expose_port, .flags = API_CHANGE),
            RPC_UNARY("ListPorts", list_ports),
            RPC_UNARY("ClosePort", close_port, .flags = API_CHANGE),
            {0},
        },
};
