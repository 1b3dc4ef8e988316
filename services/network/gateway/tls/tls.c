#include "services/network/gateway/tls/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "services/network/gateway/tls/anchors.h"

#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"
/* AES-128 first: it is the cheapest where the CPU helps, and every byte is ciphered twice. */
#define SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

struct tls {
    struct anchors anchors;
    EVP_PKEY *key;
    SSL_CTX *server, *client;
};

int tls_new(int anchors_fd, struct tls **out, struct error *err)
{
    struct anchors anchors;
    if (anchors_map(anchors_fd, &anchors, err) < 0)
        return -1;
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return error_no_memory(err);
    (*out)->anchors = anchors;
    return 0;
}

static size_t read_length(const unsigned char *at)
{
    return (size_t)at[0] << 8 | at[1];
}

bool tls_parse_server_name(const unsigned char *data, size_t size, char out[NAME_SIZE])
{
    /* The list's length, the entry's type, and the name's length (RFC 6066, 3). */
    const size_t header = 5;
    return size > header && read_length(data) == size - 2 && data[2] == TLSEXT_NAMETYPE_host_name &&
           read_length(data + 3) == size - header &&
           name_normalise((const char *)data + header, size - header, out);
}

static int on_hello(SSL *ssl, int *out_alert, void *unused)
{
    struct tls_hello *hello = SSL_get_app_data(ssl);
    if (hello->decided) {
        *out_alert = hello->alert;
        return hello->alert ? SSL_CLIENT_HELLO_ERROR : SSL_CLIENT_HELLO_SUCCESS;
    }
    const unsigned char *extension;
    size_t size;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size) ||
        !tls_parse_server_name(extension, size, hello->name))
        hello->name[0] = '\0';
    hello->seen = true;
    return SSL_CLIENT_HELLO_RETRY;
}

static int on_protocols(SSL *ssl, const unsigned char **out, unsigned char *out_size,
                        const unsigned char *offered, unsigned offered_size, void *unused)
{
    static const unsigned char ours[] = ALPN_HTTP2 ALPN_HTTP1;
    int result = SSL_select_next_proto((unsigned char **)out, out_size, ours, sizeof(ours) - 1,
                                       offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, SUITES)) {
        SSL_CTX_free(context);
        return NULL;
    }
    /* No resumption: every handshake is judged, and every server checked, afresh. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
                                     SSL_OP_IGNORE_UNEXPECTED_EOF |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* One read for a record, not two. A larger buffer would cost more than it saves, as OpenSSL
     * moves all that is left in it after each record. */
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static int prepare(struct tls *tls, struct error *err)
{
    if (tls->key)
        return 0;
    SSL_CTX_free(tls->server);
    SSL_CTX_free(tls->client);
    (void)OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    tls->server = new_context(TLS_server_method());
    tls->client = new_context(TLS_client_method());
    if (tls->server && tls->client &&
        anchors_attach(&tls->anchors, SSL_CTX_get_cert_store(tls->client), err) == 0)
        tls->key = EVP_EC_gen("P-256");
    ERR_clear_error();
    if (!tls->key)
        return error_set(err, ERROR_INTERNAL, "OpenSSL could not be set up");

    SSL_CTX_set_client_hello_cb(tls->server, on_hello, NULL);
    SSL_CTX_set_alpn_select_cb(tls->server, on_protocols, NULL);
    SSL_CTX_set_verify(tls->client, SSL_VERIFY_PEER, NULL);
    /* An operator may list an intermediate authority without its root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls->client), X509_V_FLAG_PARTIAL_CHAIN);
    return 0;
}

int tls_public_key(struct tls *tls, struct buffer *out, struct error *err)
{
    if (prepare(tls, err) < 0)
        return -1;
    unsigned char *der = NULL;
    int size = i2d_PUBKEY(tls->key, &der);
    if (size <= 0) {
        ERR_clear_error();
        return error_no_memory(err);
    }
    buffer_append(out, der, (size_t)size);
    OPENSSL_free(der);
    return buffer_check(out, err);
}

int tls_accept(struct tls *tls, struct stream *stream, struct tls_hello *hello, struct error *err)
{
    if (prepare(tls, err) < 0)
        return -1;
    SSL *ssl = SSL_new(tls->server);
    if (ssl) {
        SSL_set_app_data(ssl, hello);
        SSL_set_accept_state(ssl);
    }
    return stream_start_tls(stream, ssl, err);
}

bool tls_present(struct tls *tls, struct stream *stream, struct tls_hello *hello,
                 const unsigned char *certificate, size_t size)
{
    hello->decided = SSL_use_certificate_ASN1(stream->ssl, certificate, (int)size) == 1 &&
                     SSL_use_PrivateKey(stream->ssl, tls->key) == 1;
    ERR_clear_error();
    return hello->decided;
}

void tls_refuse(struct tls_hello *hello, int alert)
{
    hello->decided = true;
    hello->alert = alert;
}

int tls_connect(struct tls *tls, struct stream *stream, const char *name, bool offer_http2,
                struct error *err)
{
    if (prepare(tls, err) < 0)
        return -1;
    SSL *ssl = SSL_new(tls->client);
    if (ssl)
        SSL_set_connect_state(ssl);
    if (stream_start_tls(stream, ssl, err) < 0)
        return -1;

    const char *protocols = offer_http2 ? ALPN_HTTP2 ALPN_HTTP1 : ALPN_HTTP1;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name) &&
        SSL_set_alpn_protos(ssl, (const unsigned char *)protocols, strlen(protocols)) == 0)
        return 0;
    ERR_clear_error();
    return error_no_memory(err);
}

bool tls_is_http2(const struct stream *stream)
{
    const unsigned char *protocol;
    unsigned size;
    SSL_get0_alpn_selected(stream->ssl, &protocol, &size);
    return size == 2 && memcmp(protocol, "h2", 2) == 0;
}
