#include "services/network/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "services/network/wire.h"

#define HOST_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define BUNDLE_MAX (16 * MIB)

static void append_anchor(X509 *certificate, struct buffer *out)
{
    unsigned char *der = NULL;
    int size = i2d_X509(certificate, &der);
    out->failed |= size <= 0;
    const struct wire_anchor anchor = {(uint32_t)X509_subject_name_hash(certificate),
                                       size > 0 ? (uint32_t)size : 0};
    buffer_append(out, &anchor, sizeof(anchor));
    buffer_append(out, der, anchor.size);
    OPENSSL_free(der);
}

static int append_bundle(const char *path, struct buffer *out, struct error *err)
{
    AUTO(buffer_free) struct buffer pem = {0};
    if (file_read(path, BUNDLE_MAX, &pem, err) < 0)
        return -1;
    BIO *source = BIO_new_mem_buf(pem.data, (int)pem.size);
    size_t count = 0;
    for (X509 *next; source && (next = PEM_read_bio_X509(source, NULL, NULL, NULL)); count++) {
        append_anchor(next, out);
        X509_free(next);
    }
    bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    BIO_free(source);
    if (!at_end)
        return error_set(err, ERROR_INVALID, "certificate %zu in %s is damaged", count + 1, path);
    if (count == 0)
        return error_set(err, ERROR_INVALID, "%s holds no PEM certificate", path);
    return buffer_check(out, err);
}

int trust_open(struct error *err)
{
    AUTO(buffer_free) struct buffer anchors = {0};
    if (append_bundle(HOST_BUNDLE, &anchors, err) < 0)
        log_warn("gateways may not trust public servers: %s", err->message);
    const char *extra = config_text("BERTH_UPSTREAM_CA", NULL);
    if (extra && append_bundle(extra, &anchors, err) < 0)
        return error_wrap(err, "BERTH_UPSTREAM_CA");

    AUTO(drop_fd) int fd = memfd_create("anchors", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return error_errno(err, errno, "make a file in memory");
    if (buffer_check(&anchors, err) < 0 ||
        io_write_all(fd, anchors.data, anchors.size, CLOCK_NEVER, err) < 0)
        return -1;
    /* All gateways share it, so none may be able to change it. */
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return error_errno(err, errno, "seal the trusted authorities");
    return take_fd(&fd);
}
