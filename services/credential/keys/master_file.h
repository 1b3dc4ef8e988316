#pragma once

#include <stdint.h>

#include "lib/crypto/crypto.h"

/* The file of master keys: a header line, then one key a line in hex, oldest first. */

#define MASTER_KEYS_MAX 256
#define MASTER_ID_SIZE 17

struct master_key {
    char id[MASTER_ID_SIZE]; /* a fingerprint that tells nothing of the key */
    uint8_t key[CRYPTO_KEY_SIZE];
};

struct master_keys {
    size_t count; /* at least 1 */
    struct master_key keys[MASTER_KEYS_MAX];
};

/* A missing file is ERROR_NOT_FOUND. */
int master_file_read(const char *path, struct master_keys *out, struct error *err);

/* Durably adds a random key, making the file with mode 0600 if it is missing. It does nothing
 * unless the file holds exactly `known_count` keys, so that of racing replicas only one adds. */
int master_file_extend(const char *path, size_t known_count, struct error *err);

/* NULL if there is none with this id. */
const struct master_key *master_keys_find(const struct master_keys *keys, const char *id);

/* Suits AUTO. */
void master_keys_wipe(struct master_keys *keys);
