#pragma once

#include "lib/policy/name.h"
#include "lib/text/buffer.h"
#include "services/network/gateway/io/stream.h"

/* TLS on both sides. OpenSSL is set up on first use, so a gateway that only answers DNS stays
 * small. The key that guests see is made here, and never leaves this process. */
struct tls;

/* A guest's handshake stops once its ClientHello is whole, until it is told how to go on. */
struct tls_hello {
    bool seen;
    char name[NAME_SIZE]; /* empty if it gives none, or a malformed one */

    /* The rest is private. */
    bool decided;
    int alert;
};

/* Takes the file of trusted authorities. */
int tls_new(int anchors_fd, struct tls **out, struct error *err);

/* Appends the public key that certificates must be for, as a DER SubjectPublicKeyInfo. */
int tls_public_key(struct tls *tls, struct buffer *out, struct error *err);

/* Starts TLS as the guest's server. Borrows `hello` for the stream's life. */
int tls_accept(struct tls *tls, struct stream *stream, struct tls_hello *hello, struct error *err);

/* Goes on with this DER certificate. Returns false if it is of no use. */
bool tls_present(struct tls *tls, struct stream *stream, struct tls_hello *hello,
                 const unsigned char *certificate, size_t size);

/* Goes on by sending an alert, such as SSL_AD_ACCESS_DENIED. */
void tls_refuse(struct tls_hello *hello, int alert);

/* Starts TLS as a client. The handshake fails unless the server's chain, dates and name hold. */
int tls_connect(struct tls *tls, struct stream *stream, const char *name, bool offer_http2,
                struct error *err);

/* After the handshake. */
bool tls_is_http2(const struct stream *stream);

/* Reads the body of a server_name extension. Returns false unless it is one valid name. */
bool tls_parse_server_name(const unsigned char *data, size_t size, char out[NAME_SIZE]);
