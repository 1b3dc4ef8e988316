#include "lib/db/url.h"

#include <errno.h>
#include <libpq-fe.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define SHARED_KEY "BERTH_DATABASE_URL"
#define SYSTEM_AUTHORITIES "/etc/ssl/certs/ca-certificates.crt"

static void drop_options(PQconninfoOption **options)
{
    PQconninfoFree(*options);
}

/* As libpq will see it: from the URL, or else its variable; or "". */
static const char *option(const PQconninfoOption *options, const char *keyword)
{
    while (options->keyword && !text_equal(options->keyword, keyword))
        options++;
    const char *value = options->val;
    if (!value && options->envvar)
        value = getenv(options->envvar);
    return value ? value : "";
}

/* libpq would report these at each try to connect, as if the server were down. */
static int check_options(const PQconninfoOption *options, struct error *err)
{
    static const char *const modes[] = {"",        "disable",   "allow",      "prefer",
                                        "require", "verify-ca", "verify-full"};
    static const char *const files[] = {"sslrootcert", "sslcert", "sslkey"};
    size_t mode = 0;
    while (mode < COUNT_OF(modes) && !text_equal(modes[mode], option(options, "sslmode")))
        mode++;
    if (mode == COUNT_OF(modes))
        return error_set(err, ERROR_INVALID,
                         "sslmode must be verify-full, or another that libpq knows");
    const char *ports = option(options, "port");
    if (ports[strspn(ports, "0123456789,")])
        return error_set(err, ERROR_INVALID, "its port is not a number");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = option(options, files[i]);
        if (*path && !text_equal(path, "system") && access(path, R_OK) < 0)
            return error_errno(err, errno, "%s %s", files[i], path);
    }
    return 0;
}

static bool is_on_this_host(const char *host)
{
    return !*host || *host == '/' || text_equal(host, "localhost") ||
           text_equal(host, "127.0.0.1") || text_equal(host, "::1");
}

/* By itself libpq verifies nothing even when given an authority, and does not know the system's. */
static void choose_defaults(const PQconninfoOption *options, const char *key, struct db_url *url)
{
    const char *mode = option(options, "sslmode");
    bool has_authority = *option(options, "sslrootcert");
    if (!*mode && has_authority)
        mode = url->sslmode = "verify-full";
    bool verified = text_equal(mode, "verify-full");
    char own[PATH_MAX];
    text_format(own, sizeof(own), "%s/.postgresql/root.crt", getenv("HOME") ?: "");
    if (verified && !has_authority && access(own, F_OK) < 0)
        url->sslrootcert = SYSTEM_AUTHORITIES;
    if (!verified && !text_equal(mode, "disable") && !is_on_this_host(option(options, "host")))
        log_warn("%s does not verify the server: add sslmode=verify-full", key);
}

int db_url_read(const char *service, struct db_url *out, struct error *err)
{
    char own_key[CONFIG_KEY_SIZE];
    config_key(service, "DATABASE_URL", own_key);
    const char *key = config_text(own_key, NULL) ? own_key : SHARED_KEY;
    *out = (struct db_url){.text = config_text(key, NULL)};
    if (!out->text)
        return error_set(err, ERROR_INVALID, "set %s or " SHARED_KEY, own_key);

    /* libpq's own message could quote the password. */
    AUTO(drop_options) PQconninfoOption *options = PQconninfoParse(out->text, NULL);
    if (!options)
        return error_set(err, ERROR_INVALID, "%s or " SHARED_KEY " is not a PostgreSQL URL",
                         own_key);
    if (check_options(options, err) < 0)
        return error_wrap(err, "%s", key);
    choose_defaults(options, key, out);
    return 0;
}
