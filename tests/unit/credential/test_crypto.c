#include "tests/unit/unit.h"

#include "lib/crypto/crypto.h"
#include "lib/text/encoding.h"

#define PLAIN "attack at dawn"
#define SEALED_SIZE (sizeof(PLAIN) + CRYPTO_SEAL_OVERHEAD)

static const uint8_t key[CRYPTO_KEY_SIZE] = {1};

static void assert_hex(const uint8_t hash[CRYPTO_HASH_SIZE], const char *expected)
{
    char text[2 * CRYPTO_HASH_SIZE + 1];
    hex_encode(hash, CRYPTO_HASH_SIZE, text);
    assert_string_equal(text, expected);
}

static void matches_published_vectors(void **state)
{
    struct error err;
    uint8_t out[CRYPTO_HASH_SIZE];
    assert_ok(crypto_sha256("abc", 3, out, &err), err);
    assert_hex(out, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

    /* RFC 4231, case 2. HMAC pads a short key with zeros. */
    const uint8_t jefe[CRYPTO_KEY_SIZE] = "Jefe";
    const char *question = "what do ya want for nothing?";
    assert_ok(crypto_hmac(jefe, question, strlen(question), out, &err), err);
    assert_hex(out, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");

    /* RFC 5869, case 3. */
    uint8_t secret[22];
    memset(secret, 0x0b, sizeof(secret));
    assert_ok(crypto_derive_key(secret, sizeof(secret), "", out, &err), err);
    assert_hex(out, "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d");
}

static void opens_only_with_its_key_and_context(void **state)
{
    static const uint8_t other_key[CRYPTO_KEY_SIZE] = {2};
    struct error err;
    uint8_t sealed[SEALED_SIZE];
    uint8_t again[SEALED_SIZE];
    char opened[sizeof(PLAIN)];
    assert_ok(crypto_seal(key, "note", PLAIN, sizeof(PLAIN), sealed, &err), err);
    assert_ok(crypto_seal(key, "note", PLAIN, sizeof(PLAIN), again, &err), err);
    assert_memory_not_equal(sealed, again, SEALED_SIZE);

    assert_ok(crypto_open(key, "note", sealed, SEALED_SIZE, opened, &err), err);
    assert_string_equal(opened, PLAIN);
    assert_fails(crypto_open(other_key, "note", sealed, SEALED_SIZE, opened, &err), err,
                 ERROR_DATA_LOSS, "note");
    assert_fails(crypto_open(key, "memo", sealed, SEALED_SIZE, opened, &err), err, ERROR_DATA_LOSS,
                 "memo");
    assert_string_equal(opened, "");
}

static void notices_any_flipped_bit_or_cut(void **state)
{
    struct error err;
    uint8_t sealed[SEALED_SIZE];
    char opened[sizeof(PLAIN)];
    assert_ok(crypto_seal(key, "note", PLAIN, sizeof(PLAIN), sealed, &err), err);
    for (size_t bit = 0; bit < 8 * SEALED_SIZE; bit++) {
        sealed[bit / 8] ^= 1U << bit % 8;
        assert_fails(crypto_open(key, "note", sealed, SEALED_SIZE, opened, &err), err,
                     ERROR_DATA_LOSS, "damaged");
        sealed[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t size = 0; size < SEALED_SIZE; size++)
        assert_fails(crypto_open(key, "note", sealed, size, opened, &err), err, ERROR_DATA_LOSS,
                     "damaged");
}

static void seals_nothing_at_all(void **state)
{
    struct error err;
    struct arena arena = {0};
    ProtobufCBinaryData sealed = {0};
    ProtobufCBinaryData opened = {0};
    assert_ok(crypto_seal_bytes(key, "note", (ProtobufCBinaryData){0}, &arena, &sealed, &err), err);
    assert_ok(crypto_open_bytes(key, "note", sealed, &arena, &opened, &err), err);
    assert_int_equal(sealed.len, CRYPTO_SEAL_OVERHEAD);
    assert_int_equal(opened.len, 0);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_published_vectors),
        cmocka_unit_test(opens_only_with_its_key_and_context),
        cmocka_unit_test(notices_any_flipped_bit_or_cut),
        cmocka_unit_test(seals_nothing_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
