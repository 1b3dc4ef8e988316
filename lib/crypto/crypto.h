#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Hashes and authenticated encryption, from OpenSSL. Safe from any thread. */

#define CRYPTO_KEY_SIZE 32
#define CRYPTO_HASH_SIZE 32
#define CRYPTO_HASH_TEXT_SIZE (2 * CRYPTO_HASH_SIZE + 1)

int crypto_sha256(const void *data, size_t size, uint8_t out[CRYPTO_HASH_SIZE], struct error *err);
int crypto_sha256_hex(const void *data, size_t size, char out[CRYPTO_HASH_TEXT_SIZE],
                      struct error *err);

/* HMAC-SHA-256. */
int crypto_hmac(const uint8_t key[CRYPTO_KEY_SIZE], const void *data, size_t size,
                uint8_t out[CRYPTO_HASH_SIZE], struct error *err);

/* The same under one key for many messages, which is several times faster. Use from one thread. */
struct crypto_mac;

int crypto_mac_new(const uint8_t key[CRYPTO_KEY_SIZE], struct crypto_mac **out, struct error *err);
int crypto_mac_compute(struct crypto_mac *mac, const void *data, size_t size,
                       uint8_t out[CRYPTO_HASH_SIZE], struct error *err);

/* Wipes it and clears `*mac`, which may be NULL. Suits AUTO. */
void crypto_mac_drop(struct crypto_mac **mac);

/* HKDF-SHA-256 with no salt: an independent key for each `purpose`, from a random `secret`. */
int crypto_derive_key(const void *secret, size_t size, const char *purpose,
                      uint8_t out[CRYPTO_KEY_SIZE], struct error *err);

/* Sealed data is the format's version (1), a random 12-byte nonce, the AES-256-GCM ciphertext and
 * its 16-byte tag. `context` says what the data is and where it belongs: it is authenticated but
 * not stored, so sealed data cannot be moved to another place. Seal at most 2^32 times a key. */
#define CRYPTO_SEAL_OVERHEAD 29

/* Writes size + CRYPTO_SEAL_OVERHEAD bytes. `size` is below 2 GiB. */
int crypto_seal(const uint8_t key[CRYPTO_KEY_SIZE], const char *context, const void *plain,
                size_t size, void *out, struct error *err);

/* Writes size - CRYPTO_SEAL_OVERHEAD bytes. Damage, or another key or context, is
 * ERROR_DATA_LOSS. */
int crypto_open(const uint8_t key[CRYPTO_KEY_SIZE], const char *context, const void *sealed,
                size_t size, void *out, struct error *err);

/* The same two, into an arena. A NUL follows the opened bytes. `context` may come straight from
 * arena_printf(): NULL is a failure. */
int crypto_seal_bytes(const uint8_t key[CRYPTO_KEY_SIZE], const char *context,
                      ProtobufCBinaryData plain, struct arena *arena, ProtobufCBinaryData *out,
                      struct error *err);
int crypto_open_bytes(const uint8_t key[CRYPTO_KEY_SIZE], const char *context,
                      ProtobufCBinaryData sealed, struct arena *arena, ProtobufCBinaryData *out,
                      struct error *err);

/* Fills `err` with "what: OpenSSL's reason", clears OpenSSL's queue of errors, and evaluates
 * to -1. */
#define crypto_error(err, what) (crypto_record_error(err, what), error_result())
void crypto_record_error(struct error *err, const char *what);
