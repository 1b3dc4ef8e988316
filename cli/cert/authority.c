#include "cli/cert/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "cli/cert/crl.h"
#include "cli/library.h"
#include "lib/rpc/crl_file.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/random.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILE_MAX (256 * KIB)
/* For a host whose clock is behind. */
#define BACKDATE_S 3600

// clang-format off
#define LIBCRYPTO_CALLS(X)                                                                         \
    X(ASN1_INTEGER_set_uint64) X(ASN1_TIME_compare) X(BIO_ctrl) X(BIO_free) X(BIO_new)             \
    X(BIO_new_mem_buf) X(BIO_s_mem) X(ERR_peek_last_error) X(ERR_reason_error_string)              \
    X(EVP_PKEY_Q_keygen) X(EVP_PKEY_free) X(EVP_sha256) X(PEM_read_bio_PrivateKey)                 \
    X(PEM_read_bio_X509) X(PEM_write_bio_PrivateKey) X(PEM_write_bio_X509) X(X509V3_EXT_nconf)     \
    X(X509V3_set_ctx) X(X509_EXTENSION_free) X(X509_NAME_add_entry_by_txt) X(X509_add_ext)         \
    X(X509_check_private_key) X(X509_cmp_current_time) X(X509_free) X(X509_get_serialNumber)       \
    X(X509_get_subject_name) X(X509_getm_notAfter) X(X509_getm_notBefore) X(X509_gmtime_adj)       \
    X(X509_new) X(X509_set1_notAfter) X(X509_set_issuer_name) X(X509_set_pubkey)                   \
    X(X509_set_version) X(X509_sign)
// clang-format on

static struct {
    LIBCRYPTO_CALLS(LIBRARY_POINTER)
} lib;

struct pair {
    X509 *certificate;
    EVP_PKEY *key;
};

struct draft {
    const char *common_name;
    int64_t valid_s;
    const char *const *extensions; /* a name, its value, and so on, to a NULL */
};

static int load_library(struct error *err)
{
    static const char *const names[] = {LIBCRYPTO_CALLS(LIBRARY_NAME) NULL};
    return library_load("libcrypto.so.3", names, &lib, err);
}

static void pair_free(struct pair *pair)
{
    if (pair->certificate)
        lib.X509_free(pair->certificate);
    if (pair->key)
        lib.EVP_PKEY_free(pair->key);
}

static void drop_bio(BIO **bio)
{
    lib.BIO_free(*bio);
}

static int fail(const char *what, struct error *err)
{
    const char *reason = lib.ERR_reason_error_string(lib.ERR_peek_last_error());
    return error_set(err, ERROR_INTERNAL, "%s: %s", what, reason ? reason : "OpenSSL failed");
}

static bool extend(X509 *certificate, X509 *issuer, const char *const *extensions)
{
    X509V3_CTX context = {0};
    lib.X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool added = true;
    for (; added && *extensions; extensions += 2) {
        X509_EXTENSION *made = lib.X509V3_EXT_nconf(NULL, &context, extensions[0], extensions[1]);
        added = made && lib.X509_add_ext(certificate, made, -1);
        lib.X509_EXTENSION_free(made);
    }
    return added;
}

/* `issuer` may be `out`. */
static int make_pair(const struct draft *draft, const struct pair *issuer, struct pair *out,
                     struct error *err)
{
    static const char *const key_ids[] = {"subjectKeyIdentifier", "hash", "authorityKeyIdentifier",
                                          "keyid", NULL};
    uint64_t serial;
    random_fill(&serial, sizeof(serial));
    out->key = lib.EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *made = out->certificate = lib.X509_new();
    if (!made || !out->key || !lib.X509_set_version(made, X509_VERSION_3) ||
        !lib.X509_set_pubkey(made, out->key) ||
        !lib.ASN1_INTEGER_set_uint64(lib.X509_get_serialNumber(made), serial | 1) ||
        !lib.X509_gmtime_adj(lib.X509_getm_notBefore(made), -BACKDATE_S) ||
        !lib.X509_gmtime_adj(lib.X509_getm_notAfter(made), draft->valid_s) ||
        !lib.X509_NAME_add_entry_by_txt(lib.X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                        (const unsigned char *)draft->common_name, -1, -1, 0) ||
        !lib.X509_set_issuer_name(made, lib.X509_get_subject_name(issuer->certificate)) ||
        !extend(made, issuer->certificate, draft->extensions) ||
        !extend(made, issuer->certificate, key_ids))
        return fail("make a certificate", err);

    /* Otherwise its date would promise more than its authority can keep. */
    const ASN1_TIME *limit = lib.X509_getm_notAfter(issuer->certificate);
    if (lib.ASN1_TIME_compare(lib.X509_getm_notAfter(made), limit) > 0 &&
        !lib.X509_set1_notAfter(made, limit))
        return fail("shorten a certificate", err);
    return lib.X509_sign(made, issuer->key, lib.EVP_sha256()) > 0 ? 0 : fail("sign", err);
}

static int save(const char *folder, const char *name, BIO *pem, mode_t mode, struct error *err)
{
    char path[PATH_MAX], *text;
    long size = lib.BIO_ctrl(pem, BIO_CTRL_INFO, 0, (void *)&text);
    if (file_path(path, err, "%s/%s", folder, name) < 0)
        return -1;
    return file_replace(path, text, (size_t)size, mode, true, err);
}

static int save_pair(const struct pair *pair, const char *folder, const char *certificate_name,
                     const char *key_name, struct error *err)
{
    AUTO(drop_bio) BIO *key = lib.BIO_new(lib.BIO_s_mem());
    AUTO(drop_bio) BIO *certificate = lib.BIO_new(lib.BIO_s_mem());
    if (!key || !certificate || !lib.PEM_write_bio_X509(certificate, pair->certificate) ||
        !lib.PEM_write_bio_PrivateKey(key, pair->key, NULL, NULL, 0, NULL, NULL))
        return fail("encode a certificate", err);
    if (save(folder, key_name, key, 0600, err) < 0)
        return -1;
    return save(folder, certificate_name, certificate, 0644, err);
}

static int make_authority(const char *purpose, int64_t valid_s, struct pair *out, struct error *err)
{
    static const char *const extensions[] = {"basicConstraints", "critical,CA:TRUE,pathlen:0",
                                             "keyUsage", "critical,keyCertSign,cRLSign", NULL};
    char id[ID_SIZE], name[ub_common_name];
    id_generate(id);
    text_format(name, sizeof(name), "Berth %s %s", purpose, id);
    return make_pair(&(struct draft){name, valid_s, extensions}, out, out, err);
}

int authority_create(const char *folder, int64_t valid_s, struct error *err)
{
    char path[PATH_MAX];
    if (load_library(err) < 0 || file_make_folders(folder, 0700, err) < 0 ||
        file_path(path, err, "%s/ca.key", folder) < 0)
        return -1;
    if (access(path, F_OK) == 0)
        return error_set(err, ERROR_EXISTS, "%s holds an authority already", folder);

    AUTO(pair_free) struct pair made = {0};
    if (make_authority("cluster", valid_s, &made, err) < 0)
        return -1;
    return save_pair(&made, folder, "ca.crt", "ca.key", err);
}

static int read_part(const char *folder, const char *name, struct buffer *out, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", folder, name) < 0 || file_read(path, FILE_MAX, out, err) < 0)
        return error_wrap(err, "found no authority, which 'berth cert init' makes");
    return 0;
}

static int read_authority(const char *folder, struct buffer *trusted, struct pair *out,
                          struct error *err)
{
    AUTO(buffer_free) struct buffer secret = {0};
    if (read_part(folder, "ca.crt", trusted, err) < 0 ||
        read_part(folder, "ca.key", &secret, err) < 0)
        return -1;
    AUTO(drop_bio) BIO *certificate = lib.BIO_new_mem_buf(trusted->data, (int)trusted->size);
    AUTO(drop_bio) BIO *key = lib.BIO_new_mem_buf(secret.data, (int)secret.size);
    out->certificate = certificate ? lib.PEM_read_bio_X509(certificate, NULL, NULL, NULL) : NULL;
    out->key = key ? lib.PEM_read_bio_PrivateKey(key, NULL, NULL, "") : NULL;
    if (!out->certificate || !out->key || !lib.X509_check_private_key(out->certificate, out->key))
        return error_set(err, ERROR_INVALID,
                         "in %s, ca.key is not the PEM key of the first certificate in ca.crt",
                         folder);
    if (lib.X509_cmp_current_time(lib.X509_getm_notAfter(out->certificate)) <= 0)
        return error_set(err, ERROR_PRECONDITION, "the authority in %s has expired", folder);
    return 0;
}

int authority_issue(const char *folder, const struct certificate_order *order, struct error *err)
{
    AUTO(buffer_free) struct buffer trusted = {0};
    AUTO(pair_free) struct pair authority = {0};
    const struct role *role = role_find(order->identity.role, err);
    if (!role || load_library(err) < 0 || read_authority(folder, &trusted, &authority, err) < 0)
        return -1;

    AUTO(buffer_free) struct buffer revoked = {0};
    if (crl_export(&(struct crl_authority){folder, &trusted, authority.certificate, authority.key},
                   &revoked, err) < 0)
        return -1;

    /* A node's service also answers to its bare role, for a caller that will take any node. */
    char host[ROLE_HOST_SIZE], hosts[2 * ROLE_HOST_SIZE + 16], path[PATH_MAX];
    role_host(role->name, order->identity.name, host);
    if (role->kind == ROLE_NODE_SERVICE)
        text_format(hosts, sizeof(hosts), "DNS:%s,DNS:%s" ROLE_DOMAIN, host, role->name);
    else
        text_format(hosts, sizeof(hosts), "DNS:%s", host);
    const char *const extensions[] = {
        // clang-format off
        "basicConstraints", "critical,CA:FALSE",
        "keyUsage", "critical,digitalSignature",
        "extendedKeyUsage", role->kind == ROLE_INTEGRATOR ? "clientAuth" : "serverAuth,clientAuth",
        "subjectAltName", hosts,
        NULL,
        // clang-format on
    };
    const struct draft draft = {role->name, order->valid_s, extensions};
    AUTO(pair_free) struct pair made = {0};
    if (make_pair(&draft, &authority, &made, err) < 0 ||
        file_make_folders(order->out, 0700, err) < 0 ||
        file_path(path, err, "%s/ca.crt", order->out) < 0 ||
        file_replace(path, trusted.data, trusted.size, 0644, true, err) < 0)
        return -1;
    if (revoked.size && (file_path(path, err, "%s/" CRL_FILE_NAME, order->out) < 0 ||
                         file_replace(path, revoked.data, revoked.size, 0644, true, err) < 0))
        return -1;
    return save_pair(&made, order->out, "tls.crt", "tls.key", err);
}

int authority_revoke(const char *folder, const char *const *paths, struct error *err)
{
    AUTO(buffer_free) struct buffer trusted = {0};
    AUTO(pair_free) struct pair authority = {0};
    if (load_library(err) < 0 || read_authority(folder, &trusted, &authority, err) < 0)
        return -1;
    return crl_revoke(
        &(struct crl_authority){folder, &trusted, authority.certificate, authority.key}, paths,
        err);
}

int authority_certify_domain(const char *name, int64_t valid_s, const char *out, struct error *err)
{
    AUTO(buffer_free) struct buffer hosts = {0};
    buffer_printf(&hosts, "DNS:%s,DNS:*.%s", name, name);
    if (buffer_check(&hosts, err) < 0 || load_library(err) < 0)
        return -1;
    const char *const extensions[] = {
        // clang-format off
        "basicConstraints", "critical,CA:FALSE",
        "keyUsage", "critical,digitalSignature",
        "extendedKeyUsage", "serverAuth",
        "subjectAltName", hosts.data,
        NULL,
        // clang-format on
    };
    AUTO(pair_free) struct pair authority = {0};
    AUTO(pair_free) struct pair made = {0};
    if (make_authority("host", valid_s, &authority, err) < 0 ||
        make_pair(&(struct draft){"Berth", valid_s, extensions}, &authority, &made, err) < 0)
        return -1;
    AUTO(drop_bio) BIO *trusted = lib.BIO_new(lib.BIO_s_mem());
    if (!trusted || !lib.PEM_write_bio_X509(trusted, authority.certificate))
        return fail("encode a certificate", err);
    if (save(out, "ca.crt", trusted, 0644, err) < 0)
        return -1;
    return save_pair(&made, out, "tls.crt", "tls.key", err);
}
