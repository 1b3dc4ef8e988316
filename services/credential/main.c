#include "lib/config/config.h"
#include "lib/confine/confine.h"
#include "lib/db/db.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "services/credential/audit/audit.h"
#include "services/credential/credential.h"
#include "services/credential/keys/bundle_cache.h"
#include "services/credential/keys/keyring.h"
#include "services/credential/secret/inject.h"
#include "services/credential/service.h"

extern const struct db_migration credential_migrations[];

/* The file of master keys is replaced as a whole, so the service needs its folder. */
static int confine_credential(struct error *err)
{
    AUTO(ruleset_close) struct ruleset rules = RULESET_NONE;
    if (confine_begin("credential", &rules, err) < 0)
        return -1;
    char path[PATH_MAX];
    confine_allow_listener(&rules, "injection");
    ruleset_allow_beside(&rules, config_home_file("BERTH_MASTER_KEY_FILE", "master.key", path),
                         REACH_WRITE);
    return confine_finish(&rules, err);
}

static int open_credential(void *context, struct error *err)
{
    struct credential *credential = context;
    char path[PATH_MAX];
    if (keyring_new(config_home_file("BERTH_MASTER_KEY_FILE", "master.key", path),
                    &credential->keyring, err) < 0 ||
        db_open("credential", &credential->db, err) < 0 ||
        bundle_cache_new(&credential->bundles, err) < 0)
        return -1;
    return audit_new(credential->db, credential->keyring, &credential->audit, err);
}

static int start_credential(void *context, struct error *err)
{
    struct credential *credential = context;
    if (db_migrate(credential->db, credential_migrations, err) < 0)
        return -1;
    if (keyring_start(credential->keyring, credential->db, err) == 0)
        return 0;
    return err->kind == ERROR_UNAVAILABLE ? -1 : error_wrap(err, "BERTH_MASTER_KEY_FILE");
}

static void close_credential(void *context)
{
    struct credential *credential = context;
    audit_free(credential->audit);
    bundle_cache_free(credential->bundles);
    db_close(credential->db);
    keyring_free(credential->keyring);
}

int main(int argc, char **argv)
{
    struct credential credential = {0};
    const struct service service = {
        .name = "credential",
        .services = (const struct rpc_service *const[]){&credential_service, NULL},
        .second_name = "injection",
        .second_services = (const struct rpc_service *const[]){&injection_service, NULL},
        .context = &credential,
        .privileges = PRIVILEGES_BASIC,
        .confine = confine_credential,
        .open = open_credential,
        .start = start_credential,
        .close = close_credential,
    };
    return service_main(&service, argc, argv);
}
