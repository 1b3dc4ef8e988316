#include <stdio.h>
#include <string.h>

#include "cli/client/settings.h"
#include "cli/host/domain.h"
#include "cli/host/environment.h"
#include "cli/host/home.h"
#include "cli/host/role.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/"

static int add(json_t *values, const char *key, const char *value, struct error *err)
{
    if (json_object_set_new(values, key, json_string(value)) < 0)
        return error_set(err, ERROR_INVALID, "the value of %s is not UTF-8", key);
    return 0;
}

static int add_each(json_t *values, const char *const *keys, const char *value, struct error *err)
{
    for (; *keys; keys++) {
        if (add(values, *keys, value, err) < 0)
            return -1;
    }
    return 0;
}

/* Each address that is left unset is one in E2B's cloud. */
static int gather_e2b(json_t *values, struct error *err)
{
    static const char *const urls[] = {"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL",
                                       NULL};
    AUTO(buffer_free) struct buffer domain = {0};
    /* An api from before an upgrade has none, until `berth down` and `berth up`. */
    bool has_domain = settings_read_home_file(DOMAIN_FILE, &domain, err) == 0;
    if (add(values, "E2B_API_KEY", config_text("BERTH_API_KEY", ""), err) < 0 ||
        add_each(values, urls, config_text("BERTH_URL", ""), err) < 0 ||
        add(values, "E2B_DOMAIN", has_domain ? domain.data : "berth.invalid", err) < 0)
        return -1;
    /* Some programs ask only whether this is set. */
    return getenv("E2B_DEBUG") ? add(values, "E2B_DEBUG", "false", err) : 0;
}

static int gather_trust(json_t *values, struct error *err)
{
    static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
                                          "NODE_EXTRA_CA_CERTS", NULL};
    char path[PATH_MAX];
    if (file_path(path, err, "%s/" DOMAIN_BUNDLE, config_home()) < 0)
        return -1;
    return access(path, F_OK) == 0 ? add_each(values, bundles, path, err) : 0;
}

static int gather_for_clients(json_t *values, struct error *err)
{
    if (home_aim_client(err) < 0)
        return error_wrap(err, "run 'berth up' first, and this as root");
    if (add(values, "BERTH_URL", config_text("BERTH_URL", ""), err) < 0 ||
        add(values, "BERTH_API_KEY", config_text("BERTH_API_KEY", ""), err) < 0 ||
        gather_e2b(values, err) < 0 || gather_trust(values, err) < 0)
        return -1;
    return 0;
}

static int gather(json_t *values, struct error *err)
{
    if (role_has_control() && gather_for_clients(values, err) < 0)
        return -1;
    for (const struct unit *unit = units; unit < units + UNIT_COUNT; unit++) {
        char key[ENVIRONMENT_KEY_SIZE], target[PATH_MAX];
        if (unit->kind != UNIT_SERVICE)
            continue;
        environment_key(unit->name, "GRPC", key);
        if (config_grpc_target(unit->name, target, err) < 0 || add(values, key, target, err) < 0)
            return -1;
    }
    return 0;
}

static void print_export(const char *key, const char *value)
{
    const char *quote = value[strspn(value, SHELL_SAFE)] ? "'" : "";
    printf("export %s=%s", key, quote);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    puts(quote);
}

static int run(struct invocation *call, struct error *err)
{
    json_auto_t *values = json_object();
    if (units_load(err) < 0 || gather(values, err) < 0)
        return -1;
    if (call->json) {
        output_json(values);
        return 0;
    }
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at))
        print_export(json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    return 0;
}

const struct verb env_verb = {
    .name = "env",
    .summary = "Print this host's URL, key, E2B settings and gRPC targets for a shell",
    .details = "Example:\n"
               "  eval \"$(sudo berth env)\"\n",
    .shows = true,
    .run = run,
};
