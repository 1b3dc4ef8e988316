#include "services/volume/archive/codec.h"

#include <string.h>
#include <zstd.h>

#include "lib/sys/cleanup.h"

/* Storing is on the path of a suspend, so speed counts for more than size. */
#define COMPRESSION_LEVEL 1

#define KEY_PURPOSE "berth snapshot 1 "

struct key {
    uint8_t bytes[CRYPTO_KEY_SIZE];
};

static void wipe_key(struct key *key)
{
    explicit_bzero(key, sizeof(*key));
}

static int derive_key(const uint8_t *data_key, const char *place, struct key *out,
                      struct error *err)
{
    AUTO(buffer_free) struct buffer purpose = {0};
    buffer_printf(&purpose, KEY_PURPOSE "%s", place);
    if (buffer_check(&purpose, err) < 0)
        return -1;
    return crypto_derive_key(data_key, CRYPTO_KEY_SIZE, purpose.data, out->bytes, err);
}

/* Discards what the buffer holds, and makes it `size` long. */
static void *refill(struct buffer *buffer, size_t size)
{
    buffer->size = 0;
    return buffer_extend(buffer, size);
}

size_t codec_bound(size_t size)
{
    return ZSTD_compressBound(size) + CRYPTO_SEAL_OVERHEAD;
}

int codec_seal(struct codec *codec, const uint8_t data_key[CRYPTO_KEY_SIZE], const char *place,
               struct error *err)
{
    if (!codec->compressor)
        codec->compressor = ZSTD_createCCtx();
    if (!codec->compressor || !refill(&codec->compressed, ZSTD_compressBound(codec->data.size)))
        return error_no_memory(err);
    size_t size =
        ZSTD_compressCCtx(codec->compressor, codec->compressed.data, codec->compressed.size,
                          codec->data.data, codec->data.size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        return error_set(err, ERROR_INTERNAL, "compress: %s", ZSTD_getErrorName(size));

    AUTO(wipe_key) struct key key = {0};
    if (derive_key(data_key, place, &key, err) < 0)
        return -1;
    if (!refill(&codec->data, size + CRYPTO_SEAL_OVERHEAD))
        return error_no_memory(err);
    return crypto_seal(key.bytes, place, codec->compressed.data, size, codec->data.data, err);
}

static int decompress(struct codec *codec, const char *place, size_t limit, struct error *err)
{
    const struct buffer *frame = &codec->compressed;
    /* zstd's values for a broken frame and for an unknown size are above any limit. */
    unsigned long long size = ZSTD_getFrameContentSize(frame->data, frame->size);
    if (size > limit)
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged: its size is wrong", place);

    if (!codec->decompressor)
        codec->decompressor = ZSTD_createDCtx();
    if (!codec->decompressor || !refill(&codec->data, size))
        return error_no_memory(err);
    if (ZSTD_decompressDCtx(codec->decompressor, codec->data.data, size, frame->data,
                            frame->size) != size)
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged: it does not decompress", place);
    return 0;
}

int codec_open(struct codec *codec, const uint8_t data_key[CRYPTO_KEY_SIZE], const char *place,
               size_t limit, struct error *err)
{
    if (codec->data.size < CRYPTO_SEAL_OVERHEAD)
        return error_set(err, ERROR_DATA_LOSS, "%s is damaged: it is cut short", place);
    if (!refill(&codec->compressed, codec->data.size - CRYPTO_SEAL_OVERHEAD))
        return error_no_memory(err);

    AUTO(wipe_key) struct key key = {0};
    if (derive_key(data_key, place, &key, err) < 0 ||
        crypto_open(key.bytes, place, codec->data.data, codec->data.size, codec->compressed.data,
                    err) < 0)
        return -1;
    return decompress(codec, place, limit, err);
}

void codec_free(struct codec *codec)
{
    buffer_free(&codec->data);
    buffer_free(&codec->compressed);
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    *codec = (struct codec){0};
}
