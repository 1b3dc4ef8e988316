#include "lib/http/certificate.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

#define PEM_MAX MIB

/* All zero for a file that is missing. */
struct file_version {
    int64_t inode, seconds, nanoseconds;
};

struct certificate {
    unsigned references;
    gnutls_certificate_credentials_t credentials;
    struct file_version seen[2];
};

static struct file_version version_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return (struct file_version){0};
    return (struct file_version){(int64_t)info.st_ino, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
}

static gnutls_datum_t as_datum(const struct buffer *text)
{
    return (gnutls_datum_t){(unsigned char *)text->data, (unsigned)text->size};
}

static int load(const struct http_tls *files, struct certificate *out, struct error *err)
{
    AUTO(buffer_free) struct buffer chain = {0};
    AUTO(buffer_free) struct buffer key = {0};
    if (file_read(files->certificate, PEM_MAX, &chain, err) < 0 ||
        file_read(files->key, PEM_MAX, &key, err) < 0)
        return -1;
    const gnutls_datum_t chain_text = as_datum(&chain), key_text = as_datum(&key);
    int failure = gnutls_certificate_allocate_credentials(&out->credentials);
    if (failure == 0)
        failure = gnutls_certificate_set_x509_key_mem(out->credentials, &chain_text, &key_text,
                                                      GNUTLS_X509_FMT_PEM);
    if (key.data)
        explicit_bzero(key.data, key.size);
    if (failure < 0)
        return error_set(err, ERROR_INVALID, "%s and %s are not a PEM certificate and its key: %s",
                         files->certificate, files->key, gnutls_strerror(failure));
    return 0;
}

int certificate_refresh(const struct http_tls *files, struct certificate **current,
                        struct error *err)
{
    const struct file_version now[2] = {version_of(files->certificate), version_of(files->key)};
    if (*current) {
        if (memcmp((*current)->seen, now, sizeof(now)) == 0)
            return 0;
        memcpy((*current)->seen, now, sizeof(now));
    }
    AUTO(certificate_drop) struct certificate *next = malloc(sizeof(*next));
    if (!next)
        return error_no_memory(err);
    *next = (struct certificate){.references = 1, .seen = {now[0], now[1]}};
    if (load(files, next, err) < 0)
        return -1;
    certificate_drop(current);
    *current = TAKE(next);
    return 0;
}

struct certificate *certificate_present(struct certificate *certificate, gnutls_session_t session)
{
    /* If this fails, so does the handshake. */
    (void)gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials);
    certificate->references++;
    return certificate;
}

void certificate_drop(struct certificate **certificate)
{
    struct certificate *dropped = TAKE(*certificate);
    if (!dropped || --dropped->references > 0)
        return;
    if (dropped->credentials)
        gnutls_certificate_free_credentials(dropped->credentials);
    free(dropped);
}
