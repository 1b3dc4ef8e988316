#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/crypto/crypto.h"
#include "lib/error/error.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "services/volume/pool/subvolume.h"

/* A stored snapshot's list of contents. manifest.proto explains the fields. */

#define MANIFEST_MAX_BYTES (256 * MIB)
#define MANIFEST_MAX_FILES 64
#define CHUNK_MAX_BYTES (2 * MIB)

/* The last parts of objects' keys. A manifest's goes on with its digest. */
#define MANIFEST_NAME "manifest-"
#define CHUNK_NAME "chunk-"

#define DIGEST_TEXT_SIZE CRYPTO_HASH_TEXT_SIZE

/* Where a snapshot is in the store, as StoredSnapshot in volume.proto describes. */
struct stored {
    const char *snapshot_id;
    const char *prefix;
    const char *digest;
    const uint8_t *data_key;
};

#define PIECE_ZEROS 0

struct piece {
    uint64_t offset;
    uint64_t length;
    uint64_t chunk; /* counting from 1, or PIECE_ZEROS */
    uint64_t chunk_offset;
};

struct chunk {
    const char *key;
    uint32_t size;
    uint32_t stored_size; /* or 0 if it is not known */
};

struct manifest_file {
    const char *name;
    uint64_t size;
    uint32_t mode;
    const struct piece *pieces;
    size_t piece_count;
};

struct manifest {
    const char *foundation_id;
    unsigned char origin[SUBVOLUME_UUID_SIZE];
    const struct chunk *chunks;
    size_t chunk_count;
    struct manifest_file files[MANIFEST_MAX_FILES];
    size_t file_count;
};

/* Appends the manifest's object to `out`, which must be empty. Refuses what manifest_decode()
 * would. */
int manifest_encode(const struct manifest *manifest, const struct stored *where, struct buffer *out,
                    char out_digest[DIGEST_TEXT_SIZE], struct error *err);

/* Checks the object against `where`, and that each piece lies within its file and its chunk.
 * Damage is ERROR_DATA_LOSS, and a later format ERROR_PRECONDITION. */
int manifest_decode(const struct buffer *object, const struct stored *where, struct arena *arena,
                    struct manifest *out, struct error *err);

/* What its chunks take in the store. One with no `stored_size` counts as before compression. */
uint64_t manifest_chunk_bytes(const struct manifest *manifest);

/* The file of that name, or NULL. */
const struct manifest_file *manifest_find(const struct manifest *manifest, const char *name);
