/* What comes back from the object store. The input is sealed with the right key, as by a node that
 * was taken over, and nothing in a manifest that is accepted may point outside its file, its chunk
 * or the snapshot's folder. */

#include "services/volume/archive/manifest.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"
#include "services/volume/archive/codec.h"
#include "services/volume/store/s3_reply.h"
#include "tests/fuzz/target.h"

/* The snapshot's id and origin, and a first chunk of 100 bytes. */
#define START "\n\1s\32\20oooooooooooooooo\"\5\n\1k\20d"

static const uint8_t key[CRYPTO_KEY_SIZE] = {1};

static void require_inside(const struct manifest *manifest, const struct manifest_file *file)
{
    REQUIRE(*file->name && !strchr(file->name, '/') && !text_equal(file->name, ".."));
    for (const struct piece *at = file->pieces; at != file->pieces + file->piece_count; at++) {
        REQUIRE((unsigned __int128)at->offset + at->length <= file->size);
        REQUIRE(at->chunk <= manifest->chunk_count);
        REQUIRE(at->chunk == PIECE_ZEROS || (unsigned __int128)at->chunk_offset + at->length <=
                                                manifest->chunks[at->chunk - 1].size);
    }
}

static void try_object(const struct buffer *object)
{
    struct error err;
    uint8_t hash[CRYPTO_HASH_SIZE];
    char digest[DIGEST_TEXT_SIZE];
    REQUIRE(crypto_sha256(object->data, object->size, hash, &err) == 0);
    hex_encode(hash, sizeof(hash), digest);

    const struct stored where = {"s", "p/s", digest, key};
    AUTO(arena_free) struct arena arena = {0};
    struct manifest manifest;
    if (manifest_decode(object, &where, &arena, &manifest, &err) < 0) {
        REQUIRE(err.kind == ERROR_DATA_LOSS || err.kind == ERROR_PRECONDITION);
        return;
    }
    for (size_t i = 0; i < manifest.chunk_count; i++)
        REQUIRE(!strchr(manifest.chunks[i].key, '.'));
    for (size_t i = 0; i < manifest.file_count; i++) {
        if (manifest.files[i].pieces)
            require_inside(&manifest, &manifest.files[i]);
    }
    AUTO(buffer_free) struct buffer again = {0};
    REQUIRE(manifest_encode(&manifest, &where, &again, digest, &err) == 0);
}

static void try_sealed(const uint8_t *data, size_t size)
{
    static struct codec codec;
    struct error err;
    buffer_consume(&codec.data, codec.data.size);
    buffer_append_text(&codec.data, START);
    buffer_append(&codec.data, data, size);
    REQUIRE(codec_seal(&codec, key, "p/s/manifest", &err) == 0);
    AUTO(buffer_free) struct buffer object = {0};
    buffer_append_text(&object, "BERTHSN\1");
    buffer_append(&object, codec.data.data, codec.data.size);
    try_object(&object);
}

static void try_s3(const struct buffer *input)
{
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer list = {0};
    AUTO(buffer_free) struct buffer page = {0};
    buffer_printf(&list, "<ListBucketResult>%s</ListBucketResult>", input->data);
    (void)s3_reply_list(&list, &(struct store_request){.out = &page, .arena = &arena}, &err);
    REQUIRE(s3_reply_failure(400, &list, &err) < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer input = {0};
    buffer_append(&input, data, size);
    try_object(&input);
    try_sealed(data, size);
    try_s3(&input);
    return 0;
}
