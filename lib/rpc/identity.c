#include "lib/rpc/identity.h"

#include <string.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/rpc/certificate.h"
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
static struct rpc_identity own;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct files current;
static int64_t expires_s;
static unsigned current_generation;
static int64_t reread_at_ms;
static char last_complaint[ERROR_MESSAGE_MAX];

static void files_free(struct files *files)
{
    if (files->key.data)
        explicit_bzero(files->key.data, files->key.size);
    buffer_free(&files->key);
    buffer_free(&files->chain);
    buffer_free(&files->authorities);
}

static int read_file(const char *name, struct buffer *out, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", folder, name) < 0 || file_read(path, FILE_MAX, out, err) < 0)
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
    if (read_file("ca.crt", &files.authorities, err) < 0 ||
        read_file("tls.crt", &files.chain, err) < 0 || read_file("tls.key", &files.key, err) < 0)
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
}

int rpc_identity_load(const char *role, struct error *err)
{
    const char *given = config_text("BERTH_TLS_DIR", NULL);
    if (!given)
        return 0;
    if (file_path(folder, err, "%s/%s", given, role) < 0 || access(folder, F_OK) < 0)
        TEXT_COPY(folder, given);
    return take_up(role, err) < 0 ? error_wrap(err, "BERTH_TLS_DIR") : 0;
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

grpc_channel_credentials *tls_client_credentials(void)
{
    LOCKED(&lock);
    grpc_ssl_pem_key_cert_pair pair = {current.key.data, current.chain.data};
    return grpc_ssl_credentials_create_ex(current.authorities.data, &pair, NULL, NULL);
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
