#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/crypto/crypto.h"
#include "lib/error/error.h"
#include "lib/text/buffer.h"

/* Turns plain bytes into what the store holds, and back: zstd, then AES-256-GCM under a key that
 * is derived from the data key and `place`. Moved to another place, an object no longer opens.
 *
 * Both directions replace what `data` holds. The codec keeps its memory from one use to the next.
 * Zero is ready for use, by one thread at a time. */
struct codec {
    struct buffer data;

    struct buffer compressed;
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
};

int codec_seal(struct codec *codec, const uint8_t data_key[CRYPTO_KEY_SIZE], const char *place,
               struct error *err);

/* Damage, another key or place, or more than `limit` plain bytes is ERROR_DATA_LOSS. */
int codec_open(struct codec *codec, const uint8_t data_key[CRYPTO_KEY_SIZE], const char *place,
               size_t limit, struct error *err);

/* The most that `size` plain bytes can become. */
size_t codec_bound(size_t size);

/* Leaves a zero codec. Suits AUTO. */
void codec_free(struct codec *codec);
