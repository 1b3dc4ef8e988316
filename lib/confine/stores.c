#include "lib/confine/stores.h"

#include <libgen.h>
#include <libpq-fe.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/confine/confine.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

#define LIBPQ_SOCKETS "/var/run/postgresql"

void stores_allow_sockets(struct ruleset *rules, const char *folder)
{
    struct error ignored;
    const char *below = text_after(folder, config_run_dir());
    if (below && *below == '/' && file_make_folders(folder, 0700, &ignored) == 0) {
        ruleset_allow(rules, folder, REACH_CONNECT);
        return;
    }
    /* A folder that is not ours may be made anew whenever its server starts. */
    char path[PATH_MAX];
    TEXT_COPY(path, folder);
    char *above = dirname(path);
    while (access(above, F_OK) < 0 && strlen(above) > 1)
        above = dirname(above);
    ruleset_allow(rules, above, REACH_CONNECT);
}

/* All of /etc, because resolv.conf and hosts are replaced while a service runs. */
void stores_allow_names(struct ruleset *rules)
{
    ruleset_allow_beside(rules, "/etc/resolv.conf", REACH_READ);
    ruleset_allow(rules, "/run/systemd/resolve", REACH_CONNECT);
    ruleset_allow(rules, getenv("SSL_CERT_DIR"), REACH_READ);
    ruleset_allow(rules, getenv("SSL_CERT_FILE"), REACH_READ);
}

static void allow_hosts(struct ruleset *rules, const char *hosts)
{
    char list[PATH_MAX];
    TEXT_COPY(list, hosts);
    for (char *rest = list, *host; (host = strsep(&rest, ","));) {
        if (*host == '/' || !*host)
            stores_allow_sockets(rules, *host ? host : LIBPQ_SOCKETS);
        if (*host != '/') /* with none, a service file may name one */
            stores_allow_names(rules);
    }
}

static void allow_option(struct ruleset *rules, const char *keyword, const char *value)
{
    if (text_equal(keyword, "host"))
        allow_hosts(rules, value);
    else if (text_equal(keyword, "passfile") || text_equal(keyword, "sslcrldir"))
        ruleset_allow(rules, value, REACH_READ);
    else if (text_after(keyword, "ssl") && !text_equal(keyword, "sslpassword") &&
             access(value, F_OK) == 0)
        ruleset_allow_beside(rules, value, REACH_READ);
}

void stores_allow_database(struct ruleset *rules, const char *service)
{
    static const char *const defaults[] = {".pgpass", ".pg_service.conf", ".postgresql"};
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        char path[PATH_MAX];
        text_format(path, sizeof(path), "%s/%s", getenv("HOME") ?: "/root", defaults[i]);
        ruleset_allow(rules, path, REACH_READ);
    }
    ruleset_allow(rules, getenv("PGSERVICEFILE"), REACH_READ);

    char key[CONFIG_KEY_SIZE];
    const char *url = config_text(config_key(service, "DATABASE_URL", key),
                                  config_text("BERTH_DATABASE_URL", ""));
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    for (const PQconninfoOption *at = options; at && at->keyword; at++) {
        const char *value = !at->val && at->envvar ? getenv(at->envvar) : at->val;
        allow_option(rules, at->keyword, value ?: "");
    }
    PQconninfoFree(options);
}

void confine_allow_redis(struct ruleset *rules)
{
    const char *url = config_text("BERTH_REDIS_URL", "");
    char path[PATH_MAX];
    if (text_after(url, "unix://")) {
        TEXT_COPY(path, text_after(url, "unix://"));
        stores_allow_sockets(rules, dirname(path));
        return;
    }
    stores_allow_names(rules);
    /* Each option of the query is a file, which is read once. */
    for (const char *at = strchr(url, '?'); at; at = strchr(at + 1, '&')) {
        AUTO(buffer_free) struct buffer option = {0};
        bool decoded = percent_decode(at, 1 + strcspn(at + 1, "&"), &option) && !option.failed;
        const char *equals = decoded ? strchr(option.data, '=') : NULL;
        ruleset_allow(rules, equals ? equals + 1 : NULL, REACH_READ);
    }
}
