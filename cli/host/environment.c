#include "cli/host/environment.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "cli/host/domain.h"
#include "cli/host/postgres.h"
#include "cli/host/redis.h"
#include "cli/host/role.h"
#include "cli/host/unit.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

void environment_key(const char *service, const char *suffix, char out[ENVIRONMENT_KEY_SIZE])
{
    text_format(out, ENVIRONMENT_KEY_SIZE, "BERTH_%s_%s", service, suffix);
    for (char *at = out; *at; at++)
        *at = (char)toupper((unsigned char)*at);
}

void environment_drop_exported_targets(void)
{
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        char key[ENVIRONMENT_KEY_SIZE], ending[ENVIRONMENT_KEY_SIZE];
        environment_key(units[i].name, "GRPC", key);
        text_format(ending, sizeof(ending), "/%s/grpc.sock", units[i].name);
        const char *target = getenv(key);
        if (target && text_after(target, "unix://") && strstr(target, ending))
            (void)unsetenv(key);
    }
}

static const char *outside_database(const struct unit *unit)
{
    char key[ENVIRONMENT_KEY_SIZE];
    environment_key(unit->name, "DATABASE_URL", key);
    return config_text(key, config_text("BERTH_DATABASE_URL", NULL));
}

bool environment_embed_postgres(void)
{
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        if (units[i].has_database && !outside_database(&units[i]))
            return role_has_control();
    }
    return false;
}

bool environment_embed_redis(void)
{
    return role_has_control() && !config_text("BERTH_REDIS_URL", NULL);
}

static int set(const char *key, const struct buffer *value, struct error *err)
{
    if (buffer_check(value, err) < 0)
        return -1;
    return setenv(key, value->data, 1) < 0 ? error_errno(err, errno, "set %s", key) : 0;
}

void environment_database_url(const struct unit *unit, struct buffer *out)
{
    if (outside_database(unit))
        buffer_append_text(out, outside_database(unit));
    else
        postgres_url(unit->name, out);
}

/* Leaves the unit its own login, if it has one, and no other. */
static int export_database(const struct unit *unit, struct error *err)
{
    AUTO(buffer_free) struct buffer url = {0};
    if (unit->has_database)
        environment_database_url(unit, &url);
    else
        (void)unsetenv("PGPASSWORD");

    char key[ENVIRONMENT_KEY_SIZE];
    (void)unsetenv("BERTH_DATABASE_URL");
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        environment_key(units[i].name, "DATABASE_URL", key);
        (void)unsetenv(key);
    }
    environment_key(unit->name, "DATABASE_URL", key);
    return unit->has_database ? set(key, &url, err) : 0;
}

static int export_redis(struct error *err)
{
    AUTO(buffer_free) struct buffer url = {0};
    redis_url(&url);
    return set("BERTH_REDIS_URL", &url, err);
}

static int export_default(const char *key, const char *value, struct error *err)
{
    if (config_text(key, NULL) || setenv(key, value, 1) == 0)
        return 0;
    return error_errno(err, errno, "set %s", key);
}

/* What domain_prepare() left in the home. */
static int export_domain(struct error *err)
{
    char path[PATH_MAX], certificate[PATH_MAX], key[PATH_MAX];
    AUTO(buffer_free) struct buffer domain = {0};
    if (file_path(path, err, "%s/" DOMAIN_FILE, config_home()) < 0 ||
        file_path(certificate, err, "%s/" DOMAIN_FOLDER "/tls.crt", config_home()) < 0 ||
        file_path(key, err, "%s/" DOMAIN_FOLDER "/tls.key", config_home()) < 0)
        return -1;
    if (file_read(path, PATH_MAX, &domain, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (export_default("BERTH_DOMAIN", domain.data, err) < 0)
        return -1;
    if (access(certificate, F_OK) < 0)
        return 0;
    /* No other host trusts this certificate, so it is no reason to refuse plain HTTP. */
    if (export_default("BERTH_HTTPS_CERT", certificate, err) < 0 ||
        export_default("BERTH_HTTPS_KEY", key, err) < 0)
        return -1;
    return export_default("BERTH_PLAIN_HTTP", "any", err);
}

int environment_export_path(struct error *err)
{
    const char *inherited = getenv("PATH");
    AUTO(buffer_free) struct buffer path = {0};
    buffer_printf(&path, "%s:/usr/sbin:/sbin", inherited ? inherited : "/usr/bin:/bin");
    return set("PATH", &path, err);
}

int environment_export(const struct unit *unit, struct error *err)
{
    /* These are a client's, and may be for another installation. */
    (void)unsetenv("BERTH_URL");
    (void)unsetenv("BERTH_API_KEY");
    if (setenv("BERTH_HOME", config_home(), 1) < 0)
        return error_errno(err, errno, "set BERTH_HOME");
    if (unit->kind == UNIT_SUPERVISOR)
        return 0;
    if (environment_export_path(err) < 0 || export_database(unit, err) < 0 ||
        export_default("BERTH_CONFINE", "on", err) < 0 || role_export(unit, err) < 0 ||
        (text_equal(unit->name, "api") && export_domain(err) < 0))
        return -1;
    return environment_embed_redis() ? export_redis(err) : 0;
}
