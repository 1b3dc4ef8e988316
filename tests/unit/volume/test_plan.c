#include "tests/unit/unit.h"

#include <sys/mman.h>

#include "lib/sys/cleanup.h"
#include "services/volume/archive/packer.h"

#define TOY_SIZE 200
#define BLOCK_BYTES 4096

/* For each byte of a toy file, a number that says which byte of which chunk it is; 0 for none. */
static void trace(const struct manifest_file *file, uint64_t out[TOY_SIZE])
{
    memset(out, 0, TOY_SIZE * sizeof(*out));
    for (size_t i = 0; i < file->piece_count; i++) {
        const struct piece *piece = &file->pieces[i];
        for (uint64_t n = 0; n < piece->length; n++)
            out[piece->offset + n] =
                piece->chunk == PIECE_ZEROS ? 1 : piece->chunk * 1000 + piece->chunk_offset + n;
    }
}

static size_t random_pieces(unsigned *seed, struct piece out[TOY_SIZE])
{
    size_t count = 0;
    for (uint64_t offset = 0; offset < TOY_SIZE - 20;) {
        uint64_t length = 1 + (uint64_t)rand_r(seed) % 20;
        uint64_t chunk = (uint64_t)rand_r(seed) % 3;
        uint64_t chunk_offset = chunk == PIECE_ZEROS ? 0 : offset + (uint64_t)rand_r(seed) % 2;
        if (rand_r(seed) % 4)
            out[count++] = (struct piece){offset, length, chunk, chunk_offset};
        offset += length;
    }
    return count;
}

static void carried_pieces_point_at_the_same_bytes(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct piece pieces[TOY_SIZE];
        struct manifest_file earlier = {.pieces = pieces,
                                        .piece_count = random_pieces(&seed, pieces)};
        uint64_t expected[TOY_SIZE];
        trace(&earlier, expected);
        AUTO(ranges_free) struct ranges wanted = {0};
        for (uint64_t i = 0; i < TOY_SIZE; i++) {
            if (rand_r(&seed) % 8)
                ranges_add(&wanted, i, i + 1);
            else
                expected[i] = 0;
        }

        struct error err;
        struct manifest manifest;
        AUTO(plan_free)
        struct plan plan = {.files = {{.fd = -1, .has_foundation = true}}, .file_count = 1};
        plan_carry_pieces(&plan.files[0], &earlier, &wanted);
        assert_ok(plan_finish(&plan, &manifest, &err), err);
        uint64_t found[TOY_SIZE];
        trace(&manifest.files[0], found);
        assert_memory_equal(found, expected, sizeof(found));
    }
}

#define FILE_BYTES (9 * MIB + 123)

/* Fills a file with blocks of zeros and of data, and wants most of them sent. `expected` is what
 * restoring them over bytes of 0xff gives. Returns how many are data. */
static size_t scatter(struct plan_file *file, char *expected)
{
    unsigned seed = 1;
    size_t data_bytes = 0;
    memset(expected, 0xff, FILE_BYTES);
    for (size_t offset = 0; offset < FILE_BYTES; offset += BLOCK_BYTES) {
        char block[BLOCK_BYTES] = {0};
        size_t length = FILE_BYTES - offset < BLOCK_BYTES ? FILE_BYTES - offset : BLOCK_BYTES;
        bool has_data = rand_r(&seed) % 3;
        if (has_data)
            block[(size_t)rand_r(&seed) % length] = (char)(1 + rand_r(&seed) % 100);
        assert_int_equal(pwrite(file->fd, block, length, (off_t)offset), length);
        if (rand_r(&seed) % 10 == 0)
            continue;
        ranges_add(&file->unsent, offset, offset + length);
        memcpy(expected + offset, block, length);
        data_bytes += has_data ? length : 0;
    }
    return data_bytes;
}

static void the_packer_fills_chunks_and_leaves_zeros_out(void **state)
{
    static char expected[FILE_BYTES];
    static char restored[FILE_BYTES];
    AUTO(plan_free) struct plan plan = {.file_count = 1};
    plan.files[0] =
        (struct plan_file){.fd = memfd_create("file", MFD_CLOEXEC), .has_foundation = true};
    size_t data_bytes = scatter(&plan.files[0], expected);

    struct error err;
    struct packer packer = {.plan = &plan, .prefix = "a"};
    AUTO(buffer_free) struct buffer chunk = {0};
    AUTO(buffer_free) struct buffer all = {0};
    assert_non_null(buffer_extend(&all, 0));
    const char *key;
    while (packer_next(&packer, &chunk, &key, &(struct cancel){0}, &err) == 1) {
        assert_int_equal(all.size % CHUNK_MAX_BYTES, 0);
        buffer_append(&all, chunk.data, chunk.size);
    }
    assert_int_equal(all.size, data_bytes);

    struct manifest manifest;
    assert_ok(plan_finish(&plan, &manifest, &err), err);
    assert_int_equal(manifest.chunk_count, data_bytes / CHUNK_MAX_BYTES + 1);
    memset(restored, 0xff, FILE_BYTES);
    for (size_t i = 0; i < manifest.files[0].piece_count; i++) {
        const struct piece *piece = &manifest.files[0].pieces[i];
        if (piece->chunk == PIECE_ZEROS)
            memset(restored + piece->offset, 0, piece->length);
        else
            memcpy(restored + piece->offset,
                   all.data + (piece->chunk - 1) * CHUNK_MAX_BYTES + piece->chunk_offset,
                   piece->length);
    }
    assert_int_equal(memcmp(restored, expected, FILE_BYTES), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(carried_pieces_point_at_the_same_bytes),
        cmocka_unit_test(the_packer_fills_chunks_and_leaves_zeros_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
