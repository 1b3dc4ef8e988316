#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "services/volume/archive/codec.h"

#define PLACE "project/snapshot/chunk-00"
#define TEXT "what a guest had in its memory"

static const uint8_t key[CRYPTO_KEY_SIZE] = {1};

static void seal_text(struct codec *codec)
{
    struct error err;
    codec->data.size = 0;
    buffer_append_text(&codec->data, TEXT);
    assert_ok(codec_seal(codec, key, PLACE, &err), err);
}

static void anything_comes_back_and_stays_within_its_bound(void **state)
{
    struct error err;
    unsigned seed = 1;
    AUTO(codec_free) struct codec codec = {0};
    for (int round = 0; round < 60; round++) {
        size_t size = round < 2 ? (size_t)round : (size_t)rand_r(&seed) % 300000;
        int variety = round % 2 ? 256 : 3;
        AUTO(drop_memory) char *plain = malloc(size + 1);
        assert_non_null(plain);
        for (size_t i = 0; i < size; i++)
            plain[i] = (char)(rand_r(&seed) % variety);

        codec.data.size = 0;
        buffer_append(&codec.data, plain, size);
        assert_ok(codec_seal(&codec, key, PLACE, &err), err);
        assert_true(codec.data.size <= codec_bound(size));
        assert_true(variety == 256 || codec.data.size < size / 2 + 100);
        assert_ok(codec_open(&codec, key, PLACE, size, &err), err);
        assert_int_equal(codec.data.size, size);
        assert_memory_equal(codec.data.data, plain, size);
    }
}

static void sealed_bytes_show_nothing_and_never_repeat(void **state)
{
    AUTO(codec_free) struct codec first = {0};
    AUTO(codec_free) struct codec second = {0};
    seal_text(&first);
    seal_text(&second);
    assert_null(memmem(first.data.data, first.data.size, "guest", 5));
    assert_memory_not_equal(first.data.data, second.data.data, first.data.size);
}

static void any_changed_byte_or_cut_is_noticed(void **state)
{
    struct error err;
    AUTO(codec_free) struct codec codec = {0};
    seal_text(&codec);
    for (size_t i = 0, size = codec.data.size; i < size; i++) {
        seal_text(&codec);
        codec.data.data[i] ^= 0x10;
        assert_fails(codec_open(&codec, key, PLACE, 100, &err), err, ERROR_DATA_LOSS, PLACE);
        seal_text(&codec);
        codec.data.size = i;
        assert_fails(codec_open(&codec, key, PLACE, 100, &err), err, ERROR_DATA_LOSS, PLACE);
    }
}

static void it_opens_only_in_its_place_with_its_key_and_within_the_limit(void **state)
{
    struct error err;
    const uint8_t other_key[CRYPTO_KEY_SIZE] = {2};
    AUTO(codec_free) struct codec codec = {0};
    seal_text(&codec);
    assert_fails(codec_open(&codec, other_key, PLACE, 100, &err), err, ERROR_DATA_LOSS, "key");
    seal_text(&codec);
    assert_fails(codec_open(&codec, key, PLACE "1", 100, &err), err, ERROR_DATA_LOSS, "damaged");
    seal_text(&codec);
    assert_fails(codec_open(&codec, key, PLACE, strlen(TEXT) - 1, &err), err, ERROR_DATA_LOSS,
                 "size");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(anything_comes_back_and_stays_within_its_bound),
        cmocka_unit_test(sealed_bytes_show_nothing_and_never_repeat),
        cmocka_unit_test(any_changed_byte_or_cut_is_noticed),
        cmocka_unit_test(it_opens_only_in_its_place_with_its_key_and_within_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
