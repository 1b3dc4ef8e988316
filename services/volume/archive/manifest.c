#include "services/volume/archive/manifest.h"

#include <string.h>
#include <sys/stat.h>

#include "berth/v1/manifest.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/volume/archive/codec.h"
#include "services/volume/store/store.h"

/* The object is this text, the format's version in one byte, and the sealed message. */
#define MAGIC "BERTHSN"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define HEADER_SIZE (MAGIC_SIZE + 1)
#define FORMAT_VERSION 1

#define NUMBERS_PER_PIECE 4
_Static_assert(sizeof(struct piece) == NUMBERS_PER_PIECE * sizeof(uint64_t),
               "pieces are read and written in place, as numbers");

const struct manifest_file *manifest_find(const struct manifest *manifest, const char *name)
{
    for (size_t i = 0; i < manifest->file_count; i++)
        if (text_equal(manifest->files[i].name, name))
            return &manifest->files[i];
    return NULL;
}

uint64_t manifest_chunk_bytes(const struct manifest *manifest)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < manifest->chunk_count; i++)
        bytes += manifest->chunks[i].stored_size ?: manifest->chunks[i].size;
    return bytes;
}

static bool fits(uint64_t offset, uint64_t length, uint64_t size)
{
    return offset <= size && length <= size - offset;
}

static bool has_valid_pieces(const struct manifest *manifest, const struct manifest_file *file)
{
    uint64_t end = 0;
    for (size_t i = 0; i < file->piece_count; i++) {
        const struct piece *piece = &file->pieces[i];
        if (piece->offset < end || piece->length == 0 ||
            !fits(piece->offset, piece->length, file->size) || piece->chunk > manifest->chunk_count)
            return false;
        if (piece->chunk != PIECE_ZEROS &&
            !fits(piece->chunk_offset, piece->length, manifest->chunks[piece->chunk - 1].size))
            return false;
        end = piece->offset + piece->length;
    }
    return true;
}

static bool is_valid_file(const struct manifest *manifest, const struct manifest_file *file)
{
    return *file->name && !strchr(file->name, '/') && !text_equal(file->name, ".") &&
           !text_equal(file->name, "..") && manifest_find(manifest, file->name) == file &&
           file->size <= INT64_MAX && (file->mode & ~ACCESSPERMS) == 0 &&
           has_valid_pieces(manifest, file);
}

static bool is_valid_chunk(const struct chunk *chunk)
{
    size_t length = strspn(chunk->key, "abcdefghijklmnopqrstuvwxyz0123456789-/");
    return length > 0 && length < STORE_KEY_SIZE && chunk->key[length] == '\0' &&
           chunk->size <= CHUNK_MAX_BYTES;
}

static bool is_valid(const struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->chunk_count; i++)
        if (!is_valid_chunk(&manifest->chunks[i]))
            return false;
    for (size_t i = 0; i < manifest->file_count; i++)
        if (!is_valid_file(manifest, &manifest->files[i]))
            return false;
    return true;
}

/* Its key cannot be its place, since that holds the digest of the result. */
static void place_of(const struct stored *where, char out[STORE_KEY_SIZE])
{
    (void)text_format(out, STORE_KEY_SIZE, "%s/manifest", where->prefix);
}

static int pack(const struct manifest *manifest, const char *snapshot_id, struct buffer *out,
                struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Manifest message = BERTH__V1__MANIFEST__INIT;
    message.snapshot_id = (char *)snapshot_id;
    message.foundation_id = (char *)manifest->foundation_id;
    message.origin = (ProtobufCBinaryData){sizeof(manifest->origin), (uint8_t *)manifest->origin};
    message.n_chunks = manifest->chunk_count;
    message.chunks =
        arena_messages(&arena, &berth__v1__manifest_chunk__descriptor, message.n_chunks);
    message.n_files = manifest->file_count;
    message.files = arena_messages(&arena, &berth__v1__manifest_file__descriptor, message.n_files);
    if (arena.failed)
        return error_no_memory(err);

    for (size_t i = 0; i < manifest->chunk_count; i++) {
        message.chunks[i]->key = (char *)manifest->chunks[i].key;
        message.chunks[i]->size = manifest->chunks[i].size;
        message.chunks[i]->stored_size = manifest->chunks[i].stored_size;
    }
    for (size_t i = 0; i < manifest->file_count; i++) {
        const struct manifest_file *file = &manifest->files[i];
        message.files[i]->name = (char *)file->name;
        message.files[i]->size = file->size;
        message.files[i]->mode = file->mode;
        message.files[i]->pieces = (uint64_t *)file->pieces;
        message.files[i]->n_pieces = file->piece_count * NUMBERS_PER_PIECE;
    }

    size_t size = protobuf_c_message_get_packed_size(&message.base);
    if (size > MANIFEST_MAX_BYTES)
        return error_set(err, ERROR_EXHAUSTED, "its manifest would be over %u MiB",
                         (unsigned)(MANIFEST_MAX_BYTES / MIB));
    uint8_t *packed = buffer_extend(out, size);
    if (!packed)
        return error_no_memory(err);
    protobuf_c_message_pack(&message.base, packed);
    return 0;
}

int manifest_encode(const struct manifest *manifest, const struct stored *where, struct buffer *out,
                    char out_digest[DIGEST_TEXT_SIZE], struct error *err)
{
    if (!is_valid(manifest))
        return error_set(err, ERROR_INTERNAL, "its manifest is inconsistent");

    char place[STORE_KEY_SIZE];
    place_of(where, place);
    AUTO(codec_free) struct codec codec = {0};
    if (pack(manifest, where->snapshot_id, &codec.data, err) < 0 ||
        codec_seal(&codec, where->data_key, place, err) < 0)
        return -1;

    buffer_printf(out, MAGIC "%c", FORMAT_VERSION);
    buffer_append(out, codec.data.data, codec.data.size);
    return buffer_check(out, err) < 0 ? -1
                                      : crypto_sha256_hex(out->data, out->size, out_digest, err);
}

static bool take_files(const Berth__V1__Manifest *message, struct manifest *out)
{
    if (message->n_files > MANIFEST_MAX_FILES)
        return false;
    for (size_t i = 0; i < message->n_files; i++) {
        const Berth__V1__ManifestFile *file = message->files[i];
        if (file->n_pieces % NUMBERS_PER_PIECE != 0)
            return false;
        out->files[out->file_count++] = (struct manifest_file){
            .name = file->name,
            .size = file->size,
            .mode = file->mode,
            .pieces = (const struct piece *)file->pieces,
            .piece_count = file->n_pieces / NUMBERS_PER_PIECE,
        };
    }
    return true;
}

static int unpack(const struct buffer *packed, const char *snapshot_id, struct arena *arena,
                  struct manifest *out, struct error *err)
{
    const Berth__V1__Manifest *message =
        arena_unpack(arena, &berth__v1__manifest__descriptor, packed->data, packed->size);
    struct chunk *chunks = message ? arena_alloc(arena, message->n_chunks, sizeof(*chunks)) : NULL;
    if (arena->failed)
        return error_no_memory(err);
    if (!message || message->origin.len != sizeof(out->origin))
        return error_set(err, ERROR_DATA_LOSS, "it is malformed");
    if (!text_equal(message->snapshot_id, snapshot_id))
        return error_set(err, ERROR_DATA_LOSS, "it is the manifest of another snapshot");

    *out = (struct manifest){.foundation_id = message->foundation_id,
                             .chunks = chunks,
                             .chunk_count = message->n_chunks};
    memcpy(out->origin, message->origin.data, sizeof(out->origin));
    for (size_t i = 0; i < message->n_chunks; i++)
        chunks[i] = (struct chunk){message->chunks[i]->key, message->chunks[i]->size,
                                   message->chunks[i]->stored_size};
    if (!take_files(message, out) || !is_valid(out))
        return error_set(err, ERROR_DATA_LOSS, "it is inconsistent");
    return 0;
}

int manifest_decode(const struct buffer *object, const struct stored *where, struct arena *arena,
                    struct manifest *out, struct error *err)
{
    char digest[DIGEST_TEXT_SIZE];
    if (crypto_sha256_hex(object->data, object->size, digest, err) < 0)
        return -1;
    if (!text_equal(digest, where->digest) || object->size < HEADER_SIZE ||
        memcmp(object->data, MAGIC, MAGIC_SIZE) != 0)
        return error_set(err, ERROR_DATA_LOSS, "it is damaged");
    unsigned version = (unsigned char)object->data[MAGIC_SIZE];
    if (version != FORMAT_VERSION)
        return error_set(err, ERROR_PRECONDITION,
                         "it has format version %u, and this release reads only up to %d", version,
                         FORMAT_VERSION);

    char place[STORE_KEY_SIZE];
    place_of(where, place);
    AUTO(codec_free) struct codec codec = {0};
    buffer_append(&codec.data, object->data + HEADER_SIZE, object->size - HEADER_SIZE);
    if (buffer_check(&codec.data, err) < 0 ||
        codec_open(&codec, where->data_key, place, MANIFEST_MAX_BYTES, err) < 0)
        return -1;
    return unpack(&codec.data, where->snapshot_id, arena, out, err);
}
