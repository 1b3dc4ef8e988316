#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "services/volume/store/url.h"

static int forget_settings(void **state)
{
    return clearenv();
}

static void a_folder(void **state)
{
    struct error err;
    struct store_url url;
    assert_ok(store_url_parse("file:///srv/my%20store", &url, &err), err);
    assert_string_equal(url.folder, "/srv/my store");
}

static void every_part_of_an_s3_url(void **state)
{
    struct error err;
    struct store_url url;
    setenv("AWS_SESSION_TOKEN", "of-another-key", 1);
    assert_ok(store_url_parse("s3://KEY:a%2Fb+c%40@[::1]:9000/bucket//one/two/"
                              "?tls=false&signature=v2&region=eu-west-1&ca=/my%20ca.pem",
                              &url, &err),
              err);
    assert_string_equal(url.folder, "");
    assert_string_equal(url.access_key, "KEY");
    assert_string_equal(url.secret_key, "a/b+c@");
    assert_string_equal(url.session_token, "");
    assert_string_equal(url.host, "[::1]:9000");
    assert_string_equal(url.bucket, "bucket");
    assert_string_equal(url.prefix, "one/two/");
    assert_string_equal(url.region, "eu-west-1");
    assert_string_equal(url.ca_file, "/my ca.pem");
    assert_int_equal(url.signature, STORE_SIGNATURE_V2);
    assert_false(url.tls);
}

static void tls_and_the_probe_are_the_defaults(void **state)
{
    struct error err;
    struct store_url url;
    setenv("AWS_ENDPOINT_URL", "http://ignored.test", 1);
    assert_ok(store_url_parse("s3://k:s@store.test/bucket", &url, &err), err);
    assert_string_equal(url.host, "store.test");
    assert_string_equal(url.prefix, "");
    assert_string_equal(url.region, "us-east-1");
    assert_int_equal(url.signature, STORE_SIGNATURE_AUTO);
    assert_true(url.tls);
}

static void the_aws_settings_fill_in_the_rest(void **state)
{
    struct error err;
    struct store_url url;
    setenv("AWS_ACCESS_KEY_ID", "id", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "se/cret", 1);
    setenv("AWS_SESSION_TOKEN", "token", 1);
    setenv("AWS_DEFAULT_REGION", "eu-north-1", 1);
    assert_ok(store_url_parse("s3:///bucket/prefix", &url, &err), err);
    assert_string_equal(url.host, "s3.eu-north-1.amazonaws.com");
    assert_string_equal(url.bucket, "bucket");
    assert_string_equal(url.prefix, "prefix/");
    assert_string_equal(url.secret_key, "se/cret");
    assert_string_equal(url.session_token, "token");
    assert_true(url.tls);

    setenv("AWS_ENDPOINT_URL", "http://store.test:9000", 1);
    assert_ok(store_url_parse("s3:///bucket", &url, &err), err);
    assert_string_equal(url.host, "store.test:9000");
    assert_false(url.tls);

    setenv("AWS_ENDPOINT_URL", "store.test", 1);
    assert_fails(store_url_parse("s3:///bucket", &url, &err), err, ERROR_INVALID,
                 "AWS_ENDPOINT_URL");
}

static void mistakes_are_named_without_quoting_the_secret(void **state)
{
    static const char *const cases[][2] = {
        {"hunter2", "file:///FOLDER"},
        {"file://relative/hunter2", "file:///FOLDER"},
        {"https://k:hunter2@store.test/bucket", "s3://HOST/BUCKET"},
        {"s3://k:hunter2/x@store.test/bucket", "%2F"},
        {"s3://k:1#hunter2@store.test/bucket", "%23"},
        {"s3://k:1/hunter2@store.test/bucket", "bucket's name"},
        {"s3://k:hunter2@store.test", "bucket's name"},
        {"s3://k:hunter2@store.test/bucket/../up", "prefix"},
        {"s3://k:hunter2@store.test/bucket/a%20b", "prefix"},
        {"s3://k:hunter2@store.test/bucket?hunter2=1", "options"},
        {"s3://k:hunter2@store.test/bucket?tls=maybe", "options"},
        {"s3://k:hunter2@store.test/bucket?signature=v3", "options"},
        {"s3://k:hunter2@store.test/bucket?region=a:b", "region"},
        {"s3://k%0D%0A:hunter2@store.test/bucket", "plain text"},
        {"s3://k:hunter2%00@store.test/bucket", "plain text"},
        {"s3://hunter2@store.test/bucket", "KEY:SECRET"},
        {"s3://store.test/bucket", "AWS_ACCESS_KEY_ID"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct store_url url;
        assert_fails(store_url_parse(cases[i][0], &url, &err), err, ERROR_INVALID, cases[i][1]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_folder, forget_settings),
        cmocka_unit_test_setup(every_part_of_an_s3_url, forget_settings),
        cmocka_unit_test_setup(tls_and_the_probe_are_the_defaults, forget_settings),
        cmocka_unit_test_setup(the_aws_settings_fill_in_the_rest, forget_settings),
        cmocka_unit_test_setup(mistakes_are_named_without_quoting_the_secret, forget_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
