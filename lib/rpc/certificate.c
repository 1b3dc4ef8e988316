#include "lib/rpc/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "lib/sys/cleanup.h"

typedef STACK_OF(X509) certificate_list;

/* What has been parsed. Freeing it also clears OpenSSL's errors, which gRPC would take for its
 * own. */
struct parsed {
    certificate_list *chain;
    certificate_list *authorities;
    GENERAL_NAMES *names;
    EVP_PKEY *key;
    X509_STORE_CTX *verifier;
};

static void parsed_free(struct parsed *parsed)
{
    X509_STORE_CTX_free(parsed->verifier);
    EVP_PKEY_free(parsed->key);
    GENERAL_NAMES_free(parsed->names);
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
