#include "lib/crypto/crypto.h"

#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/random.h"
#include "lib/text/encoding.h"

#define SEAL_VERSION 1
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define HEADER_SIZE (1 + NONCE_SIZE)

_Static_assert(HEADER_SIZE + TAG_SIZE == CRYPTO_SEAL_OVERHEAD, "the sealed format");

void crypto_record_error(struct error *err, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    error_set(err, ERROR_INTERNAL, "%s: %s", what, reason ? reason : "OpenSSL failed");
    ERR_clear_error();
}

int crypto_sha256(const void *data, size_t size, uint8_t out[CRYPTO_HASH_SIZE], struct error *err)
{
    return EVP_Digest(data, size, out, NULL, EVP_sha256(), NULL) ? 0 : crypto_error(err, "hash");
}

int crypto_sha256_hex(const void *data, size_t size, char out[CRYPTO_HASH_TEXT_SIZE],
                      struct error *err)
{
    uint8_t hash[CRYPTO_HASH_SIZE];
    if (crypto_sha256(data, size, hash, err) < 0)
        return -1;
    hex_encode(hash, sizeof(hash), out);
    return 0;
}

int crypto_mac_new(const uint8_t key[CRYPTO_KEY_SIZE], struct crypto_mac **out, struct error *err)
{
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_end(),
    };
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *state = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    if (!state || !EVP_MAC_init(state, key, CRYPTO_KEY_SIZE, parameters)) {
        EVP_MAC_CTX_free(state);
        return crypto_error(err, "key an HMAC");
    }
    *out = (struct crypto_mac *)state;
    return 0;
}

int crypto_mac_compute(struct crypto_mac *mac, const void *data, size_t size,
                       uint8_t out[CRYPTO_HASH_SIZE], struct error *err)
{
    EVP_MAC_CTX *state = (EVP_MAC_CTX *)mac;
    size_t written;
    if (!EVP_MAC_init(state, NULL, 0, NULL) || !EVP_MAC_update(state, data, size) ||
        !EVP_MAC_final(state, out, &written, CRYPTO_HASH_SIZE))
        return crypto_error(err, "compute an HMAC");
    return 0;
}

void crypto_mac_drop(struct crypto_mac **mac)
{
    EVP_MAC_CTX_free((EVP_MAC_CTX *)TAKE(*mac));
}

int crypto_hmac(const uint8_t key[CRYPTO_KEY_SIZE], const void *data, size_t size,
                uint8_t out[CRYPTO_HASH_SIZE], struct error *err)
{
    AUTO(crypto_mac_drop) struct crypto_mac *mac = NULL;
    return crypto_mac_new(key, &mac, err) < 0 ? -1 : crypto_mac_compute(mac, data, size, out, err);
}

int crypto_derive_key(const void *secret, size_t size, const char *purpose,
                      uint8_t out[CRYPTO_KEY_SIZE], struct error *err)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, size),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)purpose, strlen(purpose)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *state = EVP_KDF_CTX_new(hkdf);
    bool derived = state && EVP_KDF_derive(state, out, CRYPTO_KEY_SIZE, parameters) > 0;
    EVP_KDF_CTX_free(state);
    EVP_KDF_free(hkdf);
    return derived ? 0 : crypto_error(err, "derive a key");
}

static void drop_cipher(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

/* Authenticates the version and the context, and turns `in` into `out`. */
static bool run_cipher(EVP_CIPHER_CTX *cipher, bool encrypt, const uint8_t *key,
                       const uint8_t header[HEADER_SIZE], const char *context, const uint8_t *in,
                       size_t size, uint8_t *out)
{
    int length;
    return cipher && size <= INT_MAX &&
           EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, header + 1, encrypt) &&
           EVP_CipherUpdate(cipher, NULL, &length, header, 1) &&
           EVP_CipherUpdate(cipher, NULL, &length, (const uint8_t *)context,
                            (int)strlen(context)) &&
           (size == 0 || EVP_CipherUpdate(cipher, out, &length, in, (int)size));
}

int crypto_seal(const uint8_t key[CRYPTO_KEY_SIZE], const char *context, const void *plain,
                size_t size, void *out, struct error *err)
{
    uint8_t *header = out;
    uint8_t *tag = header + HEADER_SIZE + size;
    header[0] = SEAL_VERSION;
    random_fill(header + 1, NONCE_SIZE);

    int length;
    AUTO(drop_cipher) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!run_cipher(cipher, true, key, header, context, plain, size, header + HEADER_SIZE) ||
        !EVP_EncryptFinal_ex(cipher, tag, &length) ||
        !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag))
        return crypto_error(err, "encrypt");
    return 0;
}

int crypto_open(const uint8_t key[CRYPTO_KEY_SIZE], const char *context, const void *sealed,
                size_t size, void *out, struct error *err)
{
    const uint8_t *header = sealed;
    if (size < CRYPTO_SEAL_OVERHEAD || header[0] != SEAL_VERSION)
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged, or from a later version", context);
    size_t plain_size = size - CRYPTO_SEAL_OVERHEAD;
    uint8_t tag[TAG_SIZE];
    memcpy(tag, header + HEADER_SIZE + plain_size, TAG_SIZE);

    int length;
    AUTO(drop_cipher) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!run_cipher(cipher, false, key, header, context, header + HEADER_SIZE, plain_size, out) ||
        !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag))
        return crypto_error(err, "decrypt");
    if (EVP_DecryptFinal_ex(cipher, tag, &length) <= 0) {
        explicit_bzero(out, plain_size);
        ERR_clear_error();
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged, or was sealed under another key",
                         context);
    }
    return 0;
}

int crypto_seal_bytes(const uint8_t key[CRYPTO_KEY_SIZE], const char *context,
                      ProtobufCBinaryData plain, struct arena *arena, ProtobufCBinaryData *out,
                      struct error *err)
{
    ProtobufCBinaryData sealed = {.len = plain.len + CRYPTO_SEAL_OVERHEAD};
    sealed.data = arena_alloc(arena, sealed.len, 1);
    if (!sealed.data || !context)
        return error_no_memory(err);
    if (crypto_seal(key, context, plain.data, plain.len, sealed.data, err) < 0)
        return -1;
    *out = sealed;
    return 0;
}

int crypto_open_bytes(const uint8_t key[CRYPTO_KEY_SIZE], const char *context,
                      ProtobufCBinaryData sealed, struct arena *arena, ProtobufCBinaryData *out,
                      struct error *err)
{
    uint8_t *plain = arena_alloc(arena, sealed.len + 1, 1);
    if (!plain || !context)
        return error_no_memory(err);
    if (crypto_open(key, context, sealed.data, sealed.len, plain, err) < 0)
        return -1;
    *out = (ProtobufCBinaryData){.len = sealed.len - CRYPTO_SEAL_OVERHEAD, .data = plain};
    return 0;
}
