#include "lib/rpc/identity.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/rpc/certificate.h"
#include "lib/rpc/crl_file.h"
#include "lib/rpc/tls.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILE_MAX (256 * KIB)
#define REREAD_MS 1000

struct files {
    struct buffer authorities;
    struct buffer chain;
    struct buffer key;
};

static char folder[PATH_MAX];
static const char *outer_folder; /* BERTH_TLS_DIR, if `folder` is inside it */
static struct rpc_identity own;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct files current;
static int64_t expires_s;
static unsigned current_generation;
static int64_t reread_at_ms;
static char last_complaint[ERROR_MESSAGE_MAX];

/* It is taken up apart from the other files, so that a fault in one does not hold back the other.
 */
static struct {
    struct revocations *lists;
    struct buffer text;
    unsigned generation; /* in which it was checked against ca.crt */
    char last_complaint[ERROR_MESSAGE_MAX];
} revoked;

static void files_free(struct files *files)
{
    if (files->key.data)
        explicit_bzero(files->key.data, files->key.size);
    buffer_free(&files->key);
    buffer_free(&files->chain);
    buffer_free(&files->authorities);
}

static int read_file(const char *name, size_t limit, struct buffer *out, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", folder, name) < 0 || file_read(path, limit, out, err) < 0)
        return -1;
    return out->size ? 0 : error_set(err, ERROR_INVALID, "%s is empty", path);
}

static bool is_current(const struct files *files)
{
    return current_generation && text_equal(files->chain.data, current.chain.data) &&
           text_equal(files->key.data, current.key.data) &&
           text_equal(files->authorities.data, current.authorities.data);
}

/* Returns 1 if it took up new files, or 0 if they are as they were. */
static int take_up(const char *role, struct error *err)
{
    AUTO(files_free) struct files files = {0};
    if (read_file("ca.crt", FILE_MAX, &files.authorities, err) < 0 ||
        read_file("tls.crt", FILE_MAX, &files.chain, err) < 0 ||
        read_file("tls.key", FILE_MAX, &files.key, err) < 0)
        return -1;
    if (is_current(&files))
        return 0;

    struct certificate read;
    if (certificate_read(files.chain.data, files.chain.size, &read, err) < 0)
        return error_wrap(err, "%s/tls.crt", folder);
    if (certificate_verify(files.chain.data, files.key.data, files.authorities.data, err) < 0)
        return error_wrap(err, "%s", folder);
    if (!text_equal(read.identity.role, role))
        return error_set(err, ERROR_INVALID, "%s/tls.crt is for the role %s, not %s", folder,
                         read.identity.role, role);
    if (!own.role)
        own = read.identity;
    if (!text_equal(read.identity.name, own.name))
        return error_set(err, ERROR_INVALID, "%s/tls.crt is for the node %s, not %s", folder,
                         read.identity.name, own.name);

    files_free(&current);
    current = files;
    files = (struct files){0};
    expires_s = read.expires_s;
    current_generation++;
    return 1;
}

/* A link that leads nowhere counts, and so does a file that cannot be looked at. */
static bool has_list(const char *where)
{
    char path[PATH_MAX];
    struct stat status;
    text_format(path, sizeof(path), "%s/" CRL_FILE_NAME, where);
    return lstat(path, &status) == 0 || errno != ENOENT;
}

/* Leaves `out` empty if there is no list. */
static int read_list(struct buffer *out, struct error *err)
{
    if (has_list(folder))
        return read_file(CRL_FILE_NAME, CRL_FILE_MAX, out, err);
    /* A confined service cannot read there, since the other services' keys lie below. */
    if (outer_folder && has_list(outer_folder))
        return error_set(err, ERROR_INVALID, "%s/" CRL_FILE_NAME " must be copied into %s",
                         outer_folder, folder);
    return 0;
}

static int take_up_list(struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (read_list(&text, err) < 0)
        return -1;
    bool changed = text.size != revoked.text.size ||
                   (text.size && memcmp(text.data, revoked.text.data, text.size) != 0);
    if (!changed && revoked.generation == current_generation)
        return 0;

    struct revocations *lists = NULL;
    if (text.size && revocations_read(text.data, current.authorities.data, &lists, err) < 0)
        return error_wrap(err, "%s/" CRL_FILE_NAME, folder);
    revocations_free(revoked.lists);
    revoked.lists = lists;
    buffer_free(&revoked.text);
    revoked.text = text;
    text = (struct buffer){0};
    if (changed)
        current_generation++;
    revoked.generation = current_generation;

    if (changed && lists)
        log_info("took up %s/" CRL_FILE_NAME ", which revokes %zu", folder,
                 revocations_count(lists));
    else if (changed)
        log_warn("%s/" CRL_FILE_NAME " is gone, so no certificate is revoked", folder);
    if (revocations_have(lists, current.chain.data))
        log_warn("%s/tls.crt is revoked: issue this service a new certificate", folder);
    return 0;
}

/* With the lock held. Files that are caught half replaced do not pass, and are tried again. */
static void refresh(void)
{
    if (clock_now_ms() < reread_at_ms)
        return;
    reread_at_ms = clock_now_ms() + REREAD_MS;
    struct error err = {0};
    int result = take_up(own.role, &err);
    if (result > 0)
        log_info("took up a new certificate from %s", folder);
    else if (result < 0 && !text_equal(err.message, last_complaint))
        log_warn("keeping the certificate in use: %s", err.message);
    TEXT_COPY(last_complaint, err.message);

    err = (struct error){0};
    if (take_up_list(&err) < 0 && !text_equal(err.message, revoked.last_complaint))
        log_warn("keeping the revocation list in use: %s", err.message);
    TEXT_COPY(revoked.last_complaint, err.message);
}

int rpc_identity_load(const char *role, struct error *err)
{
    const char *given = config_text("BERTH_TLS_DIR", NULL);
    if (!given)
        return 0;
    if (file_path(folder, err, "%s/%s", given, role) < 0 || access(folder, F_OK) < 0)
        TEXT_COPY(folder, given);
    outer_folder = text_equal(folder, given) ? NULL : given;
    if (take_up(role, err) < 0 || take_up_list(err) < 0)
        return error_wrap(err, "BERTH_TLS_DIR");
    return 0;
}

const struct rpc_identity *rpc_own_identity(void)
{
    return own.role ? &own : NULL;
}

int64_t rpc_identity_expiry(void)
{
    LOCKED(&lock);
    refresh();
    return expires_s;
}

int tls_require(struct error *err)
{
    if (!own.role)
        return error_set(err, ERROR_INVALID, "gRPC over TCP needs mutual TLS: set BERTH_TLS_DIR");
    return 0;
}

unsigned tls_generation(void)
{
    LOCKED(&lock);
    refresh();
    return current_generation;
}

bool tls_is_revoked(const char *pem)
{
    LOCKED(&lock);
    return revocations_have(revoked.lists, pem);
}

/* gRPC asks in each handshake. A new list is a new generation, for which channels connect anew. */
static int check_server(const char *host, const char *pem, void *unused)
{
    if (!tls_is_revoked(pem))
        return 0;
    log_refusal("refused to call %s: its certificate is revoked", host);
    return 1;
}

grpc_channel_credentials *tls_client_credentials(void)
{
    static const grpc_ssl_verify_peer_options checks = {.verify_peer_callback = check_server};
    LOCKED(&lock);
    grpc_ssl_pem_key_cert_pair pair = {current.key.data, current.chain.data};
    return grpc_ssl_credentials_create_ex(current.authorities.data, &pair, &checks, NULL);
}

/* gRPC asks before each handshake. */
static grpc_ssl_certificate_config_reload_status
fetch_config(void *known, grpc_ssl_server_certificate_config **out)
{
    unsigned *generation = known;
    LOCKED(&lock);
    refresh();
    if (*generation == current_generation)
        return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    *generation = current_generation;
    const grpc_ssl_pem_key_cert_pair pair = {current.key.data, current.chain.data};
    *out = grpc_ssl_server_certificate_config_create(current.authorities.data, &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

grpc_server_credentials *tls_server_credentials(unsigned *generation)
{
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, fetch_config, generation));
}
