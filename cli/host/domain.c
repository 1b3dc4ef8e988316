#include "cli/host/domain.h"

#include <string.h>

#include "cli/cert/authority.h"
#include "cli/client/settings.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define DEFAULT_NAME "berth.localhost"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-."
#define PUBLIC_ROOTS "/etc/ssl/certs/ca-certificates.crt"
#define BUNDLE_MAX (16 * MIB)
#define VALID_S (INT64_C(3650) * 24 * 3600)

static int write_file(const char *name, const char *text, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", config_home(), name) < 0)
        return -1;
    return file_replace(path, text, strlen(text), 0644, true, err);
}

/* The file `name` is written last, and so vouches for the rest. */
static int certify(const char *name, const char *folder, struct error *err)
{
    AUTO(buffer_free) struct buffer certified = {0};
    if (settings_read_home_file(DOMAIN_FOLDER "/name", &certified, err) == 0 &&
        text_equal(certified.data, name))
        return 0;
    if (file_remove_tree(folder, err) < 0 || file_make_folders(folder, 0755, err) < 0 ||
        authority_certify_domain(name, VALID_S, folder, err) < 0)
        return -1;
    return write_file(DOMAIN_FOLDER "/name", name, err);
}

static int write_bundle(const char *folder, struct error *err)
{
    char own[PATH_MAX];
    AUTO(buffer_free) struct buffer bundle = {0};
    if (access(PUBLIC_ROOTS, F_OK) == 0 && file_read(PUBLIC_ROOTS, BUNDLE_MAX, &bundle, err) < 0)
        return -1;
    buffer_append_text(&bundle, "\n");
    if (file_path(own, err, "%s/ca.crt", folder) < 0 ||
        file_read(own, BUNDLE_MAX, &bundle, err) < 0)
        return -1;
    return write_file(DOMAIN_BUNDLE, bundle.data, err);
}

int domain_prepare(struct error *err)
{
    char fallback[SETTINGS_TEXT_SIZE], name[SETTINGS_TEXT_SIZE], folder[PATH_MAX];
    const char *port = strrchr(config_text("BERTH_LISTEN", SETTINGS_DEFAULT_LISTEN), ':');
    text_format(fallback, sizeof(fallback), DEFAULT_NAME "%s", port ? port : "");
    const char *domain = config_text("BERTH_DOMAIN", fallback);
    size_t length = strspn(domain, NAME_LETTERS);
    if (length == 0 || (domain[length] && domain[length] != ':') ||
        !text_format(name, sizeof(name), "%.*s", (int)length, domain))
        return error_set(err, ERROR_INVALID,
                         "BERTH_DOMAIN must be a name such as sandbox.example.com, not \"%.128s\"",
                         domain);
    if (write_file(DOMAIN_FILE, domain, err) < 0 ||
        file_path(folder, err, "%s/" DOMAIN_FOLDER, config_home()) < 0)
        return -1;
    if (config_text("BERTH_HTTPS_CERT", NULL) || config_text("BERTH_HTTPS_KEY", NULL))
        return file_remove_tree(folder, err);
    return certify(name, folder, err) < 0 ? -1 : write_bundle(folder, err);
}
