#include "cli/cert/crl.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/file.h>

#include "cli/library.h"
#include "lib/rpc/crl_file.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"

#define CERTIFICATE_MAX (256 * KIB)

// clang-format off
#define LIBCRYPTO_CALLS(X)                                                                         \
    X(ASN1_INTEGER_free) X(ASN1_INTEGER_get_uint64) X(ASN1_INTEGER_new) X(ASN1_INTEGER_set_uint64) \
    X(ASN1_TIME_free) X(BIO_ctrl) X(BIO_free) X(BIO_new) X(BIO_new_mem_buf) X(BIO_s_mem)           \
    X(EVP_sha256) X(OPENSSL_sk_num) X(OPENSSL_sk_value) X(PEM_read_bio_X509)                       \
    X(PEM_read_bio_X509_CRL) X(PEM_write_bio_X509_CRL) X(X509V3_EXT_nconf) X(X509V3_set_ctx)       \
    X(X509_CRL_add0_revoked) X(X509_CRL_add1_ext_i2d) X(X509_CRL_add_ext) X(X509_CRL_free)         \
    X(X509_CRL_get0_by_serial) X(X509_CRL_get_REVOKED) X(X509_CRL_get_ext_d2i)                     \
    X(X509_CRL_get_issuer) X(X509_CRL_new) X(X509_CRL_set1_lastUpdate) X(X509_CRL_set1_nextUpdate) \
    X(X509_CRL_set_issuer_name) X(X509_CRL_set_version) X(X509_CRL_sign) X(X509_CRL_verify)        \
    X(X509_EXTENSION_free) X(X509_NAME_cmp) X(X509_REVOKED_dup) X(X509_REVOKED_free)               \
    X(X509_REVOKED_get0_serialNumber) X(X509_REVOKED_new) X(X509_REVOKED_set_revocationDate)       \
    X(X509_REVOKED_set_serialNumber) X(X509_cmp) X(X509_free) X(X509_get0_notAfter)                \
    X(X509_get0_pubkey) X(X509_get_serialNumber) X(X509_get_subject_name) X(X509_gmtime_adj)       \
    X(X509_verify)
// clang-format on

static struct {
    LIBCRYPTO_CALLS(LIBRARY_POINTER)
} lib;

/* A ca.crl on its way to being written anew. */
struct draft {
    const struct crl_authority *authority;
    char path[PATH_MAX];
    ASN1_TIME *now;
    X509_CRL *own;   /* not yet signed */
    uint64_t number; /* the highest that the authority has given a list */
    bool had_own;
    BIO *pem; /* the lists that stay as they are */
};

static void draft_free(struct draft *draft)
{
    if (!draft->authority)
        return;
    lib.BIO_free(draft->pem);
    lib.X509_CRL_free(draft->own);
    lib.ASN1_TIME_free(draft->now);
}

static void drop_bio(BIO **bio)
{
    lib.BIO_free(*bio);
}

static void drop_certificate(X509 **certificate)
{
    lib.X509_free(*certificate);
}

static void drop_list(X509_CRL **list)
{
    lib.X509_CRL_free(*list);
}

static void drop_number(ASN1_INTEGER **number)
{
    lib.ASN1_INTEGER_free(*number);
}

static BIO *open_text(const struct buffer *text)
{
    return lib.BIO_new_mem_buf(text->data, (int)text->size);
}

/* Takes over `entry`, and adds it unless its serial number is there already. */
static bool add_entry(X509_CRL *list, X509_REVOKED *entry)
{
    bool is_known =
        entry && lib.X509_CRL_get0_by_serial(list, NULL, lib.X509_REVOKED_get0_serialNumber(entry));
    if (entry && !is_known && lib.X509_CRL_add0_revoked(list, entry))
        return true;
    lib.X509_REVOKED_free(entry);
    return is_known;
}

static int absorb(struct draft *draft, X509_CRL *list, struct error *err)
{
    AUTO(drop_number)
    ASN1_INTEGER *given = lib.X509_CRL_get_ext_d2i(list, NID_crl_number, NULL, NULL);
    uint64_t number;
    if (given && lib.ASN1_INTEGER_get_uint64(&number, given) && number > draft->number)
        draft->number = number;

    const OPENSSL_STACK *entries = (const OPENSSL_STACK *)lib.X509_CRL_get_REVOKED(list);
    for (int i = 0; i < lib.OPENSSL_sk_num(entries); i++) {
        if (!add_entry(draft->own, lib.X509_REVOKED_dup(lib.OPENSSL_sk_value(entries, i))))
            return error_no_memory(err);
    }
    return 0;
}

/* Returns 1 if an authority in ca.crt signed the list, 0 if it names none of them, or -1. */
static int check_signer(const struct draft *draft, X509_CRL *list, struct error *err)
{
    AUTO(drop_bio) BIO *trusted = open_text(draft->authority->trusted);
    if (!trusted)
        return error_no_memory(err);
    bool is_named = false;
    for (;;) {
        AUTO(drop_certificate) X509 *signer = lib.PEM_read_bio_X509(trusted, NULL, NULL, NULL);
        if (!signer)
            break;
        if (lib.X509_CRL_verify(list, lib.X509_get0_pubkey(signer)) == 1)
            return 1;
        is_named |= lib.X509_NAME_cmp(lib.X509_CRL_get_issuer(list),
                                      lib.X509_get_subject_name(signer)) == 0;
    }
    if (is_named)
        return error_set(err, ERROR_INVALID, "%s is damaged: a signature is wrong", draft->path);
    return 0;
}

/* The list of an authority that has left ca.crt is dropped, since the services would refuse it. */
static int take_list(struct draft *draft, X509_CRL *list, bool amending, struct error *err)
{
    int is_trusted = check_signer(draft, list, err);
    if (is_trusted <= 0)
        return is_trusted;
    bool is_own = lib.X509_CRL_verify(list, draft->authority->key) == 1;
    draft->had_own |= is_own;
    if (is_own && amending)
        return absorb(draft, list, err);
    return lib.PEM_write_bio_X509_CRL(draft->pem, list) ? 0 : error_no_memory(err);
}

/* Returns 1, 0 if there is no file, or -1. */
static int read_lists(struct draft *draft, bool amending, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(draft->path, CRL_FILE_MAX, &text, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    AUTO(drop_bio) BIO *bio = open_text(&text);
    size_t count = 0;
    for (; bio; count++) {
        AUTO(drop_list) X509_CRL *list = lib.PEM_read_bio_X509_CRL(bio, NULL, NULL, NULL);
        if (!list)
            break;
        if (take_list(draft, list, amending, err) < 0)
            return -1;
    }
    if (!bio || !crl_file_is_whole(text.data, count))
        return error_set(err, ERROR_INVALID, "%s is damaged: it must hold only whole PEM CRLs",
                         draft->path);
    return 1;
}

static int draft_begin(const struct crl_authority *authority, struct draft *out, struct error *err)
{
    static const char *const names[] = {LIBCRYPTO_CALLS(LIBRARY_NAME) NULL};
    if (library_load("libcrypto.so.3", names, &lib, err) < 0)
        return -1;
    out->authority = authority;
    out->now = lib.X509_gmtime_adj(NULL, 0);
    out->own = lib.X509_CRL_new();
    out->pem = lib.BIO_new(lib.BIO_s_mem());
    if (!out->now || !out->own || !out->pem)
        return error_no_memory(err);
    return file_path(out->path, err, "%s/" CRL_FILE_NAME, authority->folder);
}

/* The key is kept offline, so no new list is promised while the authority lasts. */
static int sign_own(struct draft *draft, struct error *err)
{
    X509 *signer = draft->authority->certificate;
    X509_CRL *list = draft->own;
    X509V3_CTX context = {0};
    lib.X509V3_set_ctx(&context, signer, NULL, NULL, list, 0);
    X509_EXTENSION *key_id =
        lib.X509V3_EXT_nconf(NULL, &context, "authorityKeyIdentifier", "keyid,issuer");
    AUTO(drop_number) ASN1_INTEGER *number = lib.ASN1_INTEGER_new();
    bool done = key_id && number && lib.ASN1_INTEGER_set_uint64(number, draft->number + 1) &&
                lib.X509_CRL_set_version(list, X509_CRL_VERSION_2) &&
                lib.X509_CRL_set_issuer_name(list, lib.X509_get_subject_name(signer)) &&
                lib.X509_CRL_set1_lastUpdate(list, draft->now) &&
                lib.X509_CRL_set1_nextUpdate(list, lib.X509_get0_notAfter(signer)) &&
                lib.X509_CRL_add_ext(list, key_id, -1) &&
                lib.X509_CRL_add1_ext_i2d(list, NID_crl_number, number, 0, 0) == 1 &&
                lib.X509_CRL_sign(list, draft->authority->key, lib.EVP_sha256()) > 0 &&
                lib.PEM_write_bio_X509_CRL(draft->pem, list);
    lib.X509_EXTENSION_free(key_id);
    return done ? 0 : error_set(err, ERROR_INTERNAL, "OpenSSL could not sign a revocation list");
}

static int draft_text(const struct draft *draft, struct buffer *out, struct error *err)
{
    char *text;
    size_t size = (size_t)lib.BIO_ctrl(draft->pem, BIO_CTRL_INFO, 0, (void *)&text);
    if (size > CRL_FILE_MAX)
        return error_set(err, ERROR_EXHAUSTED, "%s is full: replace the authority", draft->path);
    buffer_append(out, text, size);
    return buffer_check(out, err);
}

static int add_certificate(struct draft *draft, const char *path, struct error *err)
{
    const struct crl_authority *authority = draft->authority;
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, CERTIFICATE_MAX, &text, err) < 0)
        return -1;
    AUTO(drop_bio) BIO *bio = open_text(&text);
    AUTO(drop_certificate) X509 *read = bio ? lib.PEM_read_bio_X509(bio, NULL, NULL, NULL) : NULL;
    if (!read)
        return error_set(err, ERROR_INVALID, "%s is not a PEM certificate", path);
    if (lib.X509_cmp(read, authority->certificate) == 0)
        return error_set(err, ERROR_INVALID,
                         "%s is the authority itself, which can only be replaced", path);
    if (lib.X509_verify(read, authority->key) != 1)
        return error_set(err, ERROR_INVALID, "%s was not issued by the authority in %s", path,
                         authority->folder);

    X509_REVOKED *entry = lib.X509_REVOKED_new();
    if (!entry || !lib.X509_REVOKED_set_serialNumber(entry, lib.X509_get_serialNumber(read)) ||
        !lib.X509_REVOKED_set_revocationDate(entry, draft->now)) {
        lib.X509_REVOKED_free(entry);
        return error_no_memory(err);
    }
    return add_entry(draft->own, entry) ? 0 : error_no_memory(err);
}

int crl_revoke(const struct crl_authority *authority, const char *const *paths, struct error *err)
{
    /* Of two at once, one would otherwise write over the other's entries. */
    AUTO(drop_fd) int turn = open(authority->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn < 0 || flock(turn, LOCK_EX) < 0)
        return error_errno(err, errno, "lock %s", authority->folder);

    AUTO(draft_free) struct draft draft = {0};
    if (draft_begin(authority, &draft, err) < 0 || read_lists(&draft, true, err) < 0)
        return -1;
    for (; *paths; paths++) {
        if (add_certificate(&draft, *paths, err) < 0)
            return -1;
    }
    AUTO(buffer_free) struct buffer text = {0};
    if (sign_own(&draft, err) < 0 || draft_text(&draft, &text, err) < 0)
        return -1;
    return file_replace(draft.path, text.data, text.size, 0644, true, err);
}

int crl_export(const struct crl_authority *authority, struct buffer *out, struct error *err)
{
    AUTO(draft_free) struct draft draft = {0};
    int found = draft_begin(authority, &draft, err) < 0 ? -1 : read_lists(&draft, false, err);
    if (found <= 0)
        return found;
    /* Even an empty list is of use: it is copied over that of an authority which has gone. */
    if (!draft.had_own && sign_own(&draft, err) < 0)
        return -1;
    return draft_text(&draft, out, err);
}
