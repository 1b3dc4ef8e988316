#include "lib/lease/redis_tls.h"

#include <openssl/err.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

static void drop_settings(SSL_CTX **settings)
{
    SSL_CTX_free(*settings);
}

static void drop_session(SSL **session)
{
    SSL_free(*session);
}

/* Takes OpenSSL's errors off this thread, where gRPC or libpq would find them. */
static const char *take_reason(const char *fallback)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : fallback;
}

static int apply_option(SSL_CTX *settings, const char *option, struct error *err)
{
    const char *path;
    int loaded;
    if ((path = text_after(option, "ca=")))
        loaded = SSL_CTX_load_verify_file(settings, path);
    else if ((path = text_after(option, "cert=")))
        loaded = SSL_CTX_use_certificate_chain_file(settings, path);
    else if ((path = text_after(option, "key=")))
        loaded = SSL_CTX_use_PrivateKey_file(settings, path, SSL_FILETYPE_PEM);
    else
        return error_set(err, ERROR_INVALID, "its options are ca, cert and key");
    if (loaded != 1)
        return error_set(err, ERROR_INVALID, "%s: %s", option, take_reason("it cannot be read"));
    return 0;
}

int redis_tls_configure(const char *query, SSL_CTX **out, struct error *err)
{
    AUTO(drop_settings) SSL_CTX *settings = SSL_CTX_new(TLS_client_method());
    if (!settings || !SSL_CTX_set_min_proto_version(settings, TLS1_2_VERSION))
        return error_no_memory(err);
    SSL_CTX_set_verify(settings, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_passwd_cb_userdata(settings, "");

    bool has_authority = false;
    for (const char *at = query; at && *at; at += *at == '&') {
        size_t length = strcspn(at, "&");
        AUTO(buffer_free) struct buffer option = {0};
        if (!percent_decode(at, length, &option) || !option.data)
            return error_set(err, ERROR_INVALID, "its query is malformed");
        if (apply_option(settings, option.data, err) < 0)
            return -1;
        has_authority = has_authority || text_after(option.data, "ca=");
        at += length;
    }
    if ((SSL_CTX_get0_certificate(settings) || SSL_CTX_get0_privatekey(settings)) &&
        !SSL_CTX_check_private_key(settings))
        return error_set(err, ERROR_INVALID, "cert and key must be a pair: %s", take_reason("?"));
    if (!has_authority && !SSL_CTX_set_default_verify_paths(settings))
        return error_no_memory(err);
    *out = TAKE(settings);
    return 0;
}

static bool expect_host(SSL *session, const char *host)
{
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) ||
           (SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host));
}

int redis_tls_connect(SSL_CTX *settings, const redisContext *connection, const char *host,
                      SSL **out, struct error *err)
{
    AUTO(drop_session) SSL *session = SSL_new(settings);
    if (!session || !SSL_set_fd(session, connection->fd) || !expect_host(session, host))
        return error_no_memory(err);
    if (SSL_connect(session) != 1) {
        long verdict = SSL_get_verify_result(session);
        const char *reason = take_reason("it did not answer");
        return error_set(err, ERROR_UNAVAILABLE, "Redis cannot be reached by TLS: %s",
                         verdict == X509_V_OK ? reason : X509_verify_cert_error_string(verdict));
    }
    *out = TAKE(session);
    return 0;
}

static redisReply *lose(redisContext *connection, const char *reason)
{
    connection->err = REDIS_ERR_OTHER;
    TEXT_COPY(connection->errstr, reason);
    return NULL;
}

redisReply *redis_tls_command(SSL *session, redisContext *connection, int count, const char **argv)
{
    char *command;
    int size = redisFormatCommandArgv(&command, count, argv, NULL);
    if (size < 0)
        return lose(connection, "out of memory");
    int sent = SSL_write(session, command, size);
    redisFreeCommand(command);
    if (sent != size)
        return lose(connection, take_reason("the connection was lost"));

    void *reply = NULL;
    while (!reply) {
        char piece[16384];
        size = SSL_read(session, piece, sizeof(piece));
        if (size <= 0)
            return lose(connection, take_reason("it did not answer"));
        if (redisReaderFeed(connection->reader, piece, (size_t)size) != REDIS_OK ||
            redisReaderGetReply(connection->reader, &reply) != REDIS_OK)
            return lose(connection, connection->reader->errstr);
    }
    return reply;
}
