#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "services/volume/archive/codec.h"
#include "services/volume/archive/manifest.h"

#define HEADER_SIZE 8

static const uint8_t key[CRYPTO_KEY_SIZE] = {1};
static const struct chunk chunks[] = {{"a/earlier/chunk-01", 8192, 0}, {"a/b/chunk-02", 100, 60}};
static const struct piece pieces[] = {
    {0, 4096, 1, 4096},
    {4096, TIB / 2, PIECE_ZEROS, 0},
    {TIB - 100, 100, 2, 0},
};

struct sample {
    struct manifest manifest;
    struct buffer object;
    char digest[DIGEST_TEXT_SIZE];
    struct arena arena;
};

static struct sample sample_new(void)
{
    return (struct sample){
        .manifest = {
            .foundation_id = "base",
            .origin = {7},
            .chunks = chunks,
            .chunk_count = COUNT_OF(chunks),
            .files = {{"disk", TIB, 0600, pieces, COUNT_OF(pieces)}, {"empty", 0, 0644, NULL, 0}},
            .file_count = 2,
        }};
}

static void sample_free(struct sample *sample)
{
    buffer_free(&sample->object);
    arena_free(&sample->arena);
}

static int encode(struct sample *sample, struct error *err)
{
    struct stored where = {"b", "a/b", "", key};
    buffer_free(&sample->object);
    return manifest_encode(&sample->manifest, &where, &sample->object, sample->digest, err);
}

static int decode(struct sample *sample, const char *id, const char *prefix, struct manifest *out,
                  struct error *err)
{
    struct stored where = {id, prefix, sample->digest, key};
    return manifest_decode(&sample->object, &where, &sample->arena, out, err);
}

static void renew_digest(struct sample *sample)
{
    struct error err;
    uint8_t hash[CRYPTO_HASH_SIZE];
    assert_ok(crypto_sha256(sample->object.data, sample->object.size, hash, &err), err);
    hex_encode(hash, sizeof(hash), sample->digest);
}

static void it_comes_back_whole(void **state)
{
    struct error err;
    struct manifest out;
    AUTO(sample_free) struct sample sample = sample_new();
    assert_ok(encode(&sample, &err), err);
    assert_memory_equal(sample.object.data, "BERTHSN\1", HEADER_SIZE);
    assert_ok(decode(&sample, "b", "a/b", &out, &err), err);

    assert_string_equal(out.foundation_id, "base");
    assert_memory_equal(out.origin, sample.manifest.origin, sizeof(out.origin));
    assert_int_equal(out.chunk_count, 2);
    assert_string_equal(out.chunks[1].key, chunks[1].key);
    assert_int_equal(out.chunks[1].size, 100);
    assert_int_equal(manifest_chunk_bytes(&out), 8192 + 60);
    assert_int_equal(out.file_count, 2);
    assert_int_equal(out.files[0].size, TIB);
    assert_int_equal(out.files[0].piece_count, COUNT_OF(pieces));
    assert_memory_equal(out.files[0].pieces, pieces, sizeof(pieces));
    assert_int_equal(manifest_find(&out, "empty")->mode, 0644);
    assert_null(manifest_find(&out, "memory"));
}

static void it_is_bound_to_its_snapshot_place_digest_and_version(void **state)
{
    struct error err;
    struct manifest out;
    AUTO(sample_free) struct sample sample = sample_new();
    assert_ok(encode(&sample, &err), err);
    assert_fails(decode(&sample, "c", "a/b", &out, &err), err, ERROR_DATA_LOSS, "another snapshot");
    assert_fails(decode(&sample, "b", "a/c", &out, &err), err, ERROR_DATA_LOSS, "damaged");
    sample.object.data[HEADER_SIZE - 1] = 2;
    assert_fails(decode(&sample, "b", "a/b", &out, &err), err, ERROR_DATA_LOSS, "damaged");
    renew_digest(&sample);
    assert_fails(decode(&sample, "b", "a/b", &out, &err), err, ERROR_PRECONDITION, "version 2");
}

static void what_could_not_be_restored_is_not_written(void **state)
{
    struct error err;
    AUTO(sample_free) struct sample sample = sample_new();
    const struct manifest_file bad[] = {
        {"../up", 0, 0600, NULL, 0},
        {"..", 0, 0600, NULL, 0},
        {"", 0, 0600, NULL, 0},
        {"disk", 0, 0600, NULL, 0},
        {"setuid", 0, 04755, NULL, 0},
        {"past-its-end", 10, 0600, &(struct piece){5, 6, 1, 0}, 1},
        {"past-its-chunk", 200, 0600, &(struct piece){0, 50, 2, 51}, 1},
        {"no-such-chunk", 10, 0600, &(struct piece){0, 1, 3, 0}, 1},
        {"wrapping", 10, 0600, &(struct piece){2, UINT64_MAX, PIECE_ZEROS, 0}, 1},
        {"overlapping", 10, 0600, (struct piece[]){{0, 5, 1, 0}, {4, 1, 1, 0}}, 2},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        sample.manifest.files[1] = bad[i];
        assert_fails(encode(&sample, &err), err, ERROR_INTERNAL, "inconsistent");
    }
}

/* As if a faulty writer that has the key had made it. */
static void garble(struct sample *sample, unsigned *seed)
{
    struct error err;
    AUTO(codec_free) struct codec codec = {0};
    buffer_append(&codec.data, sample->object.data + HEADER_SIZE,
                  sample->object.size - HEADER_SIZE);
    assert_ok(codec_open(&codec, key, "a/b/manifest", MANIFEST_MAX_BYTES, &err), err);
    codec.data.data[(size_t)rand_r(seed) % codec.data.size] = (char)rand_r(seed);
    assert_ok(codec_seal(&codec, key, "a/b/manifest", &err), err);
    sample->object.size = HEADER_SIZE;
    buffer_append(&sample->object, codec.data.data, codec.data.size);
    renew_digest(sample);
}

static void garbled_contents_are_refused_or_still_consistent(void **state)
{
    unsigned seed = 1;
    int refusals = 0;
    for (int round = 0; round < 1000; round++) {
        struct error err;
        AUTO(sample_free) struct sample sample = sample_new();
        assert_ok(encode(&sample, &err), err);
        garble(&sample, &seed);
        if (decode(&sample, "b", "a/b", &sample.manifest, &err) == 0) {
            assert_ok(encode(&sample, &err), err);
        } else {
            assert_int_equal(err.kind, ERROR_DATA_LOSS);
            refusals++;
        }
    }
    assert_in_range(refusals, 500, 999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_comes_back_whole),
        cmocka_unit_test(it_is_bound_to_its_snapshot_place_digest_and_version),
        cmocka_unit_test(what_could_not_be_restored_is_not_written),
        cmocka_unit_test(garbled_contents_are_refused_or_still_consistent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
