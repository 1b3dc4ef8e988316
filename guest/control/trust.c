#include "guest/control/trust.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/control/etc.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/text.h"

/* Those of Debian and Alpine, Red Hat, and SUSE. */
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
};

static const char *find_bundle(void)
{
    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        if (access(bundles[i], F_OK) == 0)
            return bundles[i];
    }
    return bundles[0];
}

static void remove_from_bundle(const char *root, const char *bundle, const struct buffer *earlier)
{
    AUTO(buffer_free) struct buffer text = {0};
    char *found = etc_read(root, bundle, &text) ? strstr(text.data, earlier->data) : NULL;
    if (!found)
        return;
    const char *rest = found + strlen(earlier->data);
    memmove(found, rest, strlen(rest) + 1);
    etc_write(root, bundle, text.data);
}

/* A new sandbox has no earlier certificates, so its bundle is added to without being read. */
const char *trust_install(const char *root, const char *certificates)
{
    const char *bundle = find_bundle();
    AUTO(buffer_free) struct buffer earlier = {0};
    bool had_some = etc_read(root, TRUST_OWN_PATH, &earlier) && earlier.size > 0;
    if (text_equal(had_some ? earlier.data : "", certificates))
        return bundle;
    if (had_some)
        remove_from_bundle(root, bundle, &earlier);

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
    if (truncate(bundle, before.st_size) < 0)
        log_warn("truncate %s: %s", bundle, strerror(errno));
}
