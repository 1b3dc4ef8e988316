#include "lib/rpc/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "lib/rpc/crl_file.h"
#include "lib/sys/cleanup.h"

typedef STACK_OF(X509) certificate_list;
typedef STACK_OF(X509_CRL) crl_list;

struct revocations {
    crl_list *lists;
};

/* What has been parsed. Freeing it also clears OpenSSL's errors, which gRPC would take for its
 * own. */
struct parsed {
    certificate_list *chain;
    certificate_list *authorities;
    crl_list *lists;
    GENERAL_NAMES *names;
    EVP_PKEY *key;
    X509_STORE_CTX *verifier;
};

static void parsed_free(struct parsed *parsed)
{
    X509_STORE_CTX_free(parsed->verifier);
    EVP_PKEY_free(parsed->key);
    GENERAL_NAMES_free(parsed->names);
    sk_X509_CRL_pop_free(parsed->lists, X509_CRL_free);
    sk_X509_pop_free(parsed->authorities, X509_free);
    sk_X509_pop_free(parsed->chain, X509_free);
    ERR_clear_error();
}

/* Returns the first certificate of `*out`, or NULL. */
static X509 *read_list(const char *pem, size_t size, certificate_list **out)
{
    BIO *bio = BIO_new_mem_buf(pem, (int)size);
    *out = sk_X509_new_null();
    for (X509 *next; bio && *out && (next = PEM_read_bio_X509(bio, NULL, NULL, NULL));) {
        if (!sk_X509_push(*out, next))
            X509_free(next);
    }
    BIO_free(bio);
    return sk_X509_value(*out, 0);
}

static int read_identity(const GENERAL_NAMES *names, struct rpc_identity *out, struct error *err)
{
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        if (name->type != GEN_DNS)
            continue;
        const char *host = (const char *)ASN1_STRING_get0_data(name->d.dNSName);
        if (strlen(host) != (size_t)ASN1_STRING_length(name->d.dNSName))
            return error_set(err, ERROR_INVALID, "a name in the certificate has a NUL in it");
        int found = role_read_host(host, out, err);
        if (found != 0)
            return found < 0 ? -1 : 0;
    }
    return error_set(err, ERROR_INVALID, "the certificate has no DNS name that ends in %s",
                     ROLE_DOMAIN);
}

int certificate_read(const char *pem, size_t size, struct certificate *out, struct error *err)
{
    AUTO(parsed_free) struct parsed parsed = {0};
    X509 *leaf = read_list(pem, size, &parsed.chain);
    struct tm end;
    if (!leaf || !ASN1_TIME_to_tm(X509_get0_notAfter(leaf), &end))
        return error_set(err, ERROR_INVALID, "it is not a PEM certificate");
    out->expires_s = timegm(&end);
    parsed.names = X509_get_ext_d2i(leaf, NID_subject_alt_name, NULL, NULL);
    return read_identity(parsed.names, &out->identity, err);
}

int certificate_verify(const char *chain, const char *key, const char *authorities,
                       struct error *err)
{
    AUTO(parsed_free) struct parsed parsed = {0};
    X509 *leaf = read_list(chain, strlen(chain), &parsed.chain);
    if (!read_list(authorities, strlen(authorities), &parsed.authorities))
        return error_set(err, ERROR_INVALID, "ca.crt holds no PEM certificate");

    BIO *bio = BIO_new_mem_buf(key, -1);
    parsed.key = bio ? PEM_read_bio_PrivateKey(bio, NULL, NULL, "") : NULL;
    BIO_free(bio);
    if (!parsed.key)
        return error_set(err, ERROR_INVALID, "tls.key holds no PEM key without a password");
    if (!leaf || !X509_check_private_key(leaf, parsed.key))
        return error_set(err, ERROR_INVALID, "tls.key is not the key of tls.crt");

    parsed.verifier = X509_STORE_CTX_new();
    if (!parsed.verifier || !X509_STORE_CTX_init(parsed.verifier, NULL, leaf, parsed.chain))
        return error_no_memory(err);
    X509_STORE_CTX_set0_trusted_stack(parsed.verifier, parsed.authorities);
    if (X509_verify_cert(parsed.verifier) != 1)
        return error_set(err, ERROR_INVALID, "tls.crt does not verify against ca.crt: %s",
                         X509_verify_cert_error_string(X509_STORE_CTX_get_error(parsed.verifier)));
    return 0;
}

/* An authority's key usage is not asked for, as one without cRLSign could revoke nothing. */
static bool is_signed_by_one_of(X509_CRL *list, const certificate_list *authorities)
{
    for (int i = 0; i < sk_X509_num(authorities); i++) {
        const X509 *authority = sk_X509_value(authorities, i);
        if (X509_NAME_cmp(X509_CRL_get_issuer(list), X509_get_subject_name(authority)) == 0 &&
            X509_CRL_verify(list, X509_get0_pubkey(authority)) == 1)
            return true;
    }
    return false;
}

int revocations_read(const char *pem, const char *authorities, struct revocations **out,
                     struct error *err)
{
    AUTO(parsed_free) struct parsed parsed = {.lists = sk_X509_CRL_new_null()};
    if (!parsed.lists || !read_list(authorities, strlen(authorities), &parsed.authorities))
        return error_no_memory(err);
    BIO *bio = BIO_new_mem_buf(pem, -1);
    for (X509_CRL *next; bio && (next = PEM_read_bio_X509_CRL(bio, NULL, NULL, NULL));) {
        if (!sk_X509_CRL_push(parsed.lists, next))
            X509_CRL_free(next);
    }
    BIO_free(bio);
    if (!crl_file_is_whole(pem, (size_t)sk_X509_CRL_num(parsed.lists)))
        return error_set(err, ERROR_INVALID, "it is damaged: it must hold only whole PEM CRLs");
    for (int i = 0; i < sk_X509_CRL_num(parsed.lists); i++) {
        if (!is_signed_by_one_of(sk_X509_CRL_value(parsed.lists, i), parsed.authorities))
            return error_set(err, ERROR_INVALID,
                             "a list in it is not signed by any authority in ca.crt");
    }

    struct revocations *read = malloc(sizeof(*read));
    if (!read)
        return error_no_memory(err);
    read->lists = TAKE(parsed.lists);
    *out = read;
    return 0;
}

size_t revocations_count(const struct revocations *revocations)
{
    size_t count = 0;
    for (int i = 0; revocations && i < sk_X509_CRL_num(revocations->lists); i++) {
        X509_CRL *list = sk_X509_CRL_value(revocations->lists, i);
        int entries = sk_X509_REVOKED_num(X509_CRL_get_REVOKED(list));
        count += entries > 0 ? (size_t)entries : 0;
    }
    return count;
}

bool revocations_have(const struct revocations *revocations, const char *pem)
{
    if (!revocations)
        return false;
    AUTO(parsed_free) struct parsed parsed = {0};
    X509 *leaf = read_list(pem, strlen(pem), &parsed.chain);
    for (int i = 0; leaf && i < sk_X509_CRL_num(revocations->lists); i++) {
        if (X509_CRL_get0_by_cert(sk_X509_CRL_value(revocations->lists, i), NULL, leaf) == 1)
            return true;
    }
    return !leaf;
}

void revocations_free(struct revocations *revocations)
{
    if (!revocations)
        return;
    sk_X509_CRL_pop_free(revocations->lists, X509_CRL_free);
    free(revocations);
}
