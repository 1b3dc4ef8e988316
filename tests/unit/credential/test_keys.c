#include "tests/unit/unit.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/encoding.h"
#include "services/credential/audit/chain.h"
#include "services/credential/keys/bundle_cache.h"
#include "services/credential/keys/master_file.h"
#include "services/credential/keys/x509.h"

#define DAY_SECONDS (24L * 60 * 60)
#define ZEROS "00000000000000000000000000000000"
#define LONG_LABEL "0123456789012345678901234567890123456789012345678901234567890123"

static void adds_master_keys_one_at_a_time(void **state)
{
    struct error err;
    char folder[] = "/tmp/berth-unit-XXXXXX";
    char path[PATH_MAX];
    struct master_keys first;
    struct master_keys both;
    assert_non_null(mkdtemp(folder));
    assert_ok(file_path(path, &err, "%s/master.key", folder), err);
    assert_fails(master_file_read(path, &first, &err), err, ERROR_NOT_FOUND, path);

    assert_ok(master_file_extend(path, 0, &err), err);
    assert_ok(master_file_extend(path, 0, &err), err);
    assert_ok(master_file_read(path, &first, &err), err);
    assert_int_equal(first.count, 1);

    assert_ok(master_file_extend(path, 1, &err), err);
    assert_ok(master_file_read(path, &both, &err), err);
    assert_int_equal(both.count, 2);
    assert_ptr_equal(master_keys_find(&both, first.keys[0].id), &both.keys[0]);
    assert_null(master_keys_find(&first, both.keys[1].id));

    const char *const damaged[][2] = {
        {"", "first line"},
        {"berth-master-key 2\n" ZEROS ZEROS "\n", "first line"},
        {"berth-master-key 1\n", "no key"},
        {"berth-master-key 1\n" ZEROS "\n", "64 hex digits"},
    };
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        assert_ok(file_write_text(path, damaged[i][0], &err), err);
        assert_fails(master_file_read(path, &both, &err), err, ERROR_INVALID, damaged[i][1]);
        assert_fails(master_file_extend(path, 0, &err), err, ERROR_INVALID, damaged[i][1]);
    }
    assert_ok(file_remove_tree(folder, &err), err);
}

static ProtobufCBinaryData new_public_key(struct arena *arena)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    unsigned char *der = NULL;
    size_t size = (size_t)i2d_PUBKEY(key, &der);
    ProtobufCBinaryData copy = {size, arena_copy(arena, der, size)};
    OPENSSL_free(der);
    EVP_PKEY_free(key);
    return copy;
}

static bool verifies(const char *authority, ProtobufCBinaryData der, const char *name, time_t when)
{
    BIO *pem = BIO_new_mem_buf(authority, -1);
    X509 *root = PEM_read_bio_X509(pem, NULL, NULL, NULL);
    const unsigned char *next = der.data;
    X509 *leaf = d2i_X509(NULL, &next, (long)der.len);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    X509_STORE_add_cert(store, root);
    X509_STORE_CTX_init(check, store, leaf, NULL);
    X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_SERVER);
    X509_STORE_CTX_set_flags(check, X509_V_FLAG_X509_STRICT);
    X509_STORE_CTX_set_time(check, 0, when);
    X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(check), name, 0);
    bool verified = X509_verify_cert(check) == 1;

    X509_STORE_CTX_free(check);
    X509_STORE_free(store);
    X509_free(leaf);
    X509_free(root);
    BIO_free(pem);
    return verified;
}

static void issues_certificates_that_strict_and_slow_clients_accept(void **state)
{
    const char *const names[] = {"a.test", "under_score.test", ZEROS "." ZEROS "." ZEROS ".test"};
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    struct x509_authority authority = {0};
    assert_ok(x509_make_authority(ZEROS ZEROS, 1, &arena, &authority, &err), err);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ProtobufCBinaryData leaf = {0};
        assert_ok(x509_issue(&authority, names[i], new_public_key(&arena), &arena, &leaf, &err),
                  err);
        assert_true(verifies(authority.certificate, leaf, names[i], time(NULL)));
        assert_true(verifies(authority.certificate, leaf, names[i], time(NULL) - 29 * DAY_SECONDS));
        assert_false(
            verifies(authority.certificate, leaf, names[i], time(NULL) + 31 * DAY_SECONDS));
        assert_false(verifies(authority.certificate, leaf, "b.test", time(NULL)));
    }
}

static void issues_for_one_name_alone(void **state)
{
    const char *const names[] = {
        "", "*.a.test", "a.test,DNS:b.test", "A.test", "a..test", "a.test.", "a b", LONG_LABEL,
    };
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    struct x509_authority authority = {0};
    ProtobufCBinaryData leaf;
    ProtobufCBinaryData key = new_public_key(&arena);
    assert_ok(x509_make_authority("p", 1, &arena, &authority, &err), err);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_fails(x509_issue(&authority, names[i], key, &arena, &leaf, &err), err, ERROR_INVALID,
                     "name");
    key.len--;
    assert_fails(x509_issue(&authority, "a.test", key, &arena, &leaf, &err), err, ERROR_INVALID,
                 "public_key");
}

static void keeps_a_bundle_for_its_project_and_its_time(void **state)
{
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    struct bundle_cache *cache = NULL;
    assert_ok(bundle_cache_new(&cache, &err), err);
    bundle_cache_put(cache, "fresh", "bundle", clock_now_ms() + 60000);
    bundle_cache_put(cache, "stale", "bundle", clock_now_ms() - BUNDLE_CACHE_MS);
    assert_string_equal(bundle_cache_get(cache, "fresh", &arena), "bundle");
    assert_null(bundle_cache_get(cache, "stale", &arena));
    for (int i = 0; i < 10000; i++)
        assert_null(bundle_cache_get(cache, arena_printf(&arena, "p%d", i), &arena));
    bundle_cache_free(cache);
}

/* Stored logs depend on this value, which Python's hmac module gives too. */
static void hashes_records_as_the_format_says(void **state)
{
    struct error err;
    AUTO(chain_wipe) struct chain chain = {0};
    uint8_t hash[CRYPTO_HASH_SIZE];
    char text[CHAIN_HASH_TEXT_SIZE];
    Berth__V1__AuditRecord record = BERTH__V1__AUDIT_RECORD__INIT;
    record.kind = BERTH__V1__AUDIT_RECORD__KIND__KIND_USE;
    record.host = "a.test";
    assert_ok(chain_begin(&chain, &(struct data_key){0}, &err), err);
    assert_ok(chain_advance(&chain, &record, hash, &err), err);
    assert_ok(chain_advance(&chain, &record, hash, &err), err);
    hex_encode(hash, sizeof(hash), text);
    assert_string_equal(text, "9bd264e03901ac5eb44bbf966210bf0cd9169917c66502c486f940fdf71ca9ff");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adds_master_keys_one_at_a_time),
        cmocka_unit_test(issues_certificates_that_strict_and_slow_clients_accept),
        cmocka_unit_test(issues_for_one_name_alone),
        cmocka_unit_test(keeps_a_bundle_for_its_project_and_its_time),
        cmocka_unit_test(hashes_records_as_the_format_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
