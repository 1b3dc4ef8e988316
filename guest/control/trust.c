#include "guest/control/trust.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/control/etc.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/text.h"

#define CERTIFICATE_END "-----END CERTIFICATE-----\n"

/* Those of Debian and Alpine, Red Hat, and SUSE. */
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
};

/* Red Hat and SUSE make their bundles anew from these, as Debian does from TRUST_OWN_PATH's. */
static const char *const anchor_folders[] = {
    "/etc/pki/ca-trust/source/anchors",
    "/etc/pki/trust/anchors",
};

const struct trust_variable trust_variables[] = {
    {"SSL_CERT_FILE", NULL},
    {"REQUESTS_CA_BUNDLE", NULL},
    {"CURL_CA_BUNDLE", NULL},
    {"PIP_CERT", NULL},
    {"GIT_SSL_CAINFO", NULL},
    {"CARGO_HTTP_CAINFO", NULL},
    {"AWS_CA_BUNDLE", NULL},
    {"CONDA_SSL_VERIFY", NULL},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", NULL},
    {"NODE_EXTRA_CA_CERTS", TRUST_OWN_PATH},
    {"DENO_CERT", TRUST_OWN_PATH},
    {0},
};

static const char *find_bundle(void)
{
    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        if (access(bundles[i], F_OK) == 0)
            return bundles[i];
    }
    return bundles[0];
}

/* One by one, since a bundle that was made anew has them apart and in any order. */
static void remove_from_bundle(const char *root, const char *bundle, const char *earlier)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (!etc_read(root, bundle, &text))
        return;
    bool changed = false;
    while (*earlier) {
        const char *end = strstr(earlier, CERTIFICATE_END);
        size_t size = end ? (size_t)(end - earlier) + strlen(CERTIFICATE_END) : strlen(earlier);
        char *found = memmem(text.data, strlen(text.data), earlier, size);
        if (found) {
            memmove(found, found + size, strlen(found + size) + 1);
            changed = true;
        }
        earlier += size;
    }
    if (changed)
        etc_write(root, bundle, text.data);
}

static void write_anchors(const char *root, const char *certificates)
{
    for (size_t i = 0; i < COUNT_OF(anchor_folders); i++) {
        struct error ignored;
        char path[PATH_MAX];
        if (file_path(path, &ignored, "%s%s", root, anchor_folders[i]) < 0 ||
            access(path, F_OK) < 0 ||
            file_path(path, &ignored, "%s%s/berth.crt", root, anchor_folders[i]) < 0)
            continue;
        if (*certificates)
            etc_write("", path, certificates);
        else
            (void)unlink(path);
    }
}

/* A new sandbox has no earlier certificates, so its bundle is added to without being read. */
const char *trust_install(const char *root, const char *certificates)
{
    const char *bundle = find_bundle();
    write_anchors(root, certificates);
    AUTO(buffer_free) struct buffer earlier = {0};
    bool had_some = etc_read(root, TRUST_OWN_PATH, &earlier) && earlier.size > 0;
    if (text_equal(had_some ? earlier.data : "", certificates))
        return bundle;
    if (had_some)
        remove_from_bundle(root, bundle, earlier.data);

    /* The bundle may lack its last newline. */
    AUTO(buffer_free) struct buffer addition = {0};
    buffer_printf(&addition, "\n%s", certificates);
    if (!addition.failed)
        etc_append(root, bundle, addition.data);
    etc_write(root, TRUST_OWN_PATH, certificates);
    return bundle;
}

void trust_rehearse(const char *root)
{
    struct error ignored;
    char bundle[PATH_MAX];
    struct stat before;
    AUTO(buffer_free) struct buffer own = {0};
    if ((etc_read(root, TRUST_OWN_PATH, &own) && own.size > 0) ||
        file_path(bundle, &ignored, "%s%s", root, find_bundle()) < 0 || stat(bundle, &before) < 0 ||
        !S_ISREG(before.st_mode))
        return;
    (void)trust_install(root, "\n");
    etc_write(root, TRUST_OWN_PATH, "");
    write_anchors(root, "");
    if (truncate(bundle, before.st_size) < 0)
        log_warn("truncate %s: %s", bundle, strerror(errno));
}
