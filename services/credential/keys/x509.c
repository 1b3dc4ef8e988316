#include "services/credential/keys/x509.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "lib/crypto/crypto.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/random.h"
#include "lib/text/text.h"

#define BACKDATE_DAYS 30
#define AUTHORITY_DAYS 3650
#define LEAF_DAYS 30
#define SECURITY_BITS_MIN 112
#define DNS_NAME_MAX 253
#define DNS_LABEL_MAX 63
#define DNS_LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"
#define ALT_NAME_SIZE (DNS_NAME_MAX + sizeof("DNS:"))

struct extension {
    int nid;
    const char *value;
};

static void drop_certificate(X509 **certificate)
{
    X509_free(*certificate);
}

static void drop_key(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void drop_bio(BIO **bio)
{
    BIO_free(*bio);
}

static bool add_to_subject(X509 *certificate, const char *field, const char *value)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_ASC,
                                      (const unsigned char *)value, -1, -1, 0);
}

static X509 *begin_certificate(EVP_PKEY *subject_key, int days)
{
    uint64_t serial;
    random_fill(&serial, sizeof(serial));
    AUTO(drop_certificate) X509 *certificate = X509_new();
    bool made = certificate && subject_key && X509_set_version(certificate, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
                X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATE_DAYS, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
                X509_set_pubkey(certificate, subject_key) &&
                add_to_subject(certificate, "O", "Berth");
    return made ? TAKE(certificate) : NULL;
}

static bool add_extension(X509 *certificate, X509 *issuer, struct extension wanted)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, wanted.nid, wanted.value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Adds `extensions`, which end with {0}, and the key ids that strict verifiers demand. */
static bool sign(X509 *certificate, const struct extension *extensions, X509 *issuer,
                 EVP_PKEY *issuer_key)
{
    if (!X509_set_issuer_name(certificate, X509_get_subject_name(issuer)))
        return false;
    for (; extensions->nid; extensions++) {
        if (!add_extension(certificate, issuer, *extensions))
            return false;
    }
    return add_extension(certificate, issuer,
                         (struct extension){NID_subject_key_identifier, "hash"}) &&
           add_extension(certificate, issuer,
                         (struct extension){NID_authority_key_identifier, "keyid:always"}) &&
           X509_sign(certificate, issuer_key, EVP_sha256()) > 0;
}

/* Moves what an i2d function made into the arena. */
static ProtobufCBinaryData take_der(unsigned char *der, int size, struct arena *arena)
{
    if (size <= 0)
        return (ProtobufCBinaryData){0};
    ProtobufCBinaryData copy = {.len = (size_t)size, .data = arena_copy(arena, der, (size_t)size)};
    OPENSSL_clear_free(der, (size_t)size);
    return copy;
}

static const char *write_pem(X509 *certificate, struct arena *arena)
{
    AUTO(drop_bio) BIO *bio = BIO_new(BIO_s_mem());
    if (!bio || !PEM_write_bio_X509(bio, certificate))
        return NULL;
    char *text;
    long length = BIO_get_mem_data(bio, &text);
    return arena_copy(arena, text, (size_t)length);
}

int x509_make_authority(const char *project_id, int number, struct arena *arena,
                        struct x509_authority *out, struct error *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {0},
    };
    char common_name[ub_common_name];
    text_format(common_name, sizeof(common_name), "Berth gateway authority %d", number);

    AUTO(drop_key) EVP_PKEY *key = EVP_EC_gen("P-256");
    AUTO(drop_certificate) X509 *certificate = begin_certificate(key, AUTHORITY_DAYS);
    if (!certificate || !add_to_subject(certificate, "OU", project_id) ||
        !add_to_subject(certificate, "CN", common_name) ||
        !sign(certificate, extensions, certificate, key))
        return crypto_error(err, "make a certificate authority");

    unsigned char *der = NULL;
    int size = i2d_PrivateKey(key, &der);
    struct x509_authority made = {write_pem(certificate, arena), take_der(der, size, arena)};
    if (!made.certificate || !made.private_key.data)
        return crypto_error(err, "encode a certificate authority");
    *out = made;
    return 0;
}

static bool is_dns_name(const char *name)
{
    for (const char *label = name;; label++) {
        size_t length = strspn(label, DNS_LABEL_LETTERS);
        if (length == 0 || length > DNS_LABEL_MAX)
            return false;
        label += length;
        if (*label != '.')
            return *label == '\0' && label - name <= DNS_NAME_MAX;
    }
}

/* OpenSSL reads the result as a list, so nothing but one name may get through. */
static int format_alt_name(const char *name, char out[ALT_NAME_SIZE], struct error *err)
{
    struct in6_addr address;
    bool is_address =
        inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
    if (!is_address && !is_dns_name(name))
        return error_set(err, ERROR_INVALID,
                         "name \"%.253s\" is neither a lower-case DNS name nor an address", name);
    text_format(out, ALT_NAME_SIZE, "%s:%s", is_address ? "IP" : "DNS", name);
    return 0;
}

static EVP_PKEY *read_public_key(ProtobufCBinaryData der, struct error *err)
{
    const unsigned char *next = der.data;
    AUTO(drop_key) EVP_PKEY *key = next ? d2i_PUBKEY(NULL, &next, (long)der.len) : NULL;
    if (key && EVP_PKEY_get_security_bits(key) >= SECURITY_BITS_MIN)
        return TAKE(key);
    ERR_clear_error();
    error_set(err, ERROR_INVALID, "public_key is not a DER SubjectPublicKeyInfo, or is too weak");
    return NULL;
}

static bool sign_as(const struct x509_authority *authority, X509 *leaf,
                    const struct extension *extensions)
{
    const unsigned char *der = authority->private_key.data;
    AUTO(drop_key)
    EVP_PKEY *key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &der, (long)authority->private_key.len);
    AUTO(drop_bio) BIO *pem = BIO_new_mem_buf(authority->certificate, -1);
    AUTO(drop_certificate) X509 *issuer = pem ? PEM_read_bio_X509(pem, NULL, NULL, NULL) : NULL;
    return key && issuer && sign(leaf, extensions, issuer, key);
}

int x509_issue(const struct x509_authority *authority, const char *name,
               ProtobufCBinaryData public_key, struct arena *arena, ProtobufCBinaryData *out,
               struct error *err)
{
    char alt_name[ALT_NAME_SIZE];
    if (format_alt_name(name, alt_name, err) < 0)
        return -1;
    AUTO(drop_key) EVP_PKEY *key = read_public_key(public_key, err);
    if (!key)
        return -1;

    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, alt_name},
        {0},
    };
    AUTO(drop_certificate) X509 *leaf = begin_certificate(key, LEAF_DAYS);
    bool fits_subject = strlen(name) <= ub_common_name;
    if (!leaf || (fits_subject && !add_to_subject(leaf, "CN", name)) ||
        !sign_as(authority, leaf, extensions))
        return crypto_error(err, "sign a certificate");

    unsigned char *der = NULL;
    int size = i2d_X509(leaf, &der);
    ProtobufCBinaryData encoded = take_der(der, size, arena);
    if (!encoded.data)
        return crypto_error(err, "encode a certificate");
    *out = encoded;
    return 0;
}
