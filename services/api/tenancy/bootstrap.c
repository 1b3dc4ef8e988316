#include <errno.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/tenancy/api_key.h"
#include "services/api/tenancy/auth.h"

#define KEY_FILE_MAX 4096

/* Returns 1, or 0 if the file is missing or empty. */
static int read_key(const char *path, char out[API_KEY_SIZE], struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, KEY_FILE_MAX, &text, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (text.size == 0)
        return 0;
    const char *key = text_trim(text.data);
    if (!api_key_is_valid(key))
        return error_set(err, ERROR_INVALID,
                         "%s does not hold e2b_ and 32 to 128 lower-case hex digits: remove it to "
                         "have a key made",
                         path);
    text_format(out, API_KEY_SIZE, "%s", key);
    return 1;
}

static int write_new_key(const char *path, char out[API_KEY_SIZE], struct error *err)
{
    char line[API_KEY_SIZE + 1];
    api_key_generate(out);
    text_format(line, sizeof(line), "%s\n", out);
    if (access(path, F_OK) == 0) /* a confined api may fill it, but not replace it */
        return file_write_text(path, line, err);
    return file_replace(path, line, strlen(line), 0600, true, err);
}

static int register_operator(struct db *transaction, const char *key, struct error *err)
{
    char org_id[ID_SIZE];
    char project_id[ID_SIZE];
    char key_id[ID_SIZE];
    id_generate(org_id);
    id_generate(project_id);
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(transaction,
                 "WITH org AS (INSERT INTO orgs (id, name) VALUES ($1, 'default')"
                 "  ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id)"
                 " INSERT INTO projects (id, org_id, name) SELECT $2, id, 'default' FROM org"
                 " ON CONFLICT (org_id, name) DO UPDATE SET name = excluded.name"
                 " RETURNING org_id, id",
                 DB_ARGS(DB_TEXT(org_id), DB_TEXT(project_id)), &arena, &rows, err) < 0)
        return -1;
    struct api_key_grant grant = {
        .name = "bootstrap",
        .role = BERTH__V1__KEY__ROLE__ROLE_OPERATOR,
        .org_id = db_text(&rows, 0, 0),
        .project_id = db_text(&rows, 0, 1),
    };
    return api_key_insert(transaction, key, grant, key_id, err);
}

/* A key that was deleted must not come back just because its file is still there. */
static int warn_if_unknown(struct db *transaction, const char *key, const char *path,
                           struct error *err)
{
    uint8_t hash[CRYPTO_HASH_SIZE];
    if (api_key_hash(key, hash, err) < 0)
        return -1;
    int known = db_execute(transaction, "SELECT FROM api_keys WHERE hash = $1",
                           DB_ARGS(DB_BYTES(hash, sizeof(hash))), err);
    if (known == 0)
        log_warn("the key in %s is not valid; for a new one, remove the file and restart", path);
    return known < 0 ? -1 : 0;
}

int auth_bootstrap(struct api *api, struct error *err)
{
    AUTO(db_rollback) struct db *transaction = NULL;
    if (api_key_begin(api->db, &transaction, err) < 0)
        return -1;
    char path[PATH_MAX];
    config_home_file("BERTH_ADMIN_KEY_FILE", "admin.key", path);

    char key[API_KEY_SIZE];
    int found = read_key(path, key, err);
    if (found < 0)
        return error_wrap(err, "BERTH_ADMIN_KEY_FILE");
    int has_operator = api_key_has_operator(transaction, err);
    if (has_operator < 0)
        return -1;
    if (found && has_operator)
        return warn_if_unknown(transaction, key, path, err);
    if (!found && write_new_key(path, key, err) < 0)
        return error_wrap(err, "BERTH_ADMIN_KEY_FILE");
    if (register_operator(transaction, key, err) < 0 || db_commit(&transaction, err) < 0)
        return -1;
    log_info("the key in %s is an operator's", path);
    return 0;
}
