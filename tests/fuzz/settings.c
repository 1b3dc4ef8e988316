/* What an operator writes: berth.conf, the values in it, and the file of master keys. */

#include "cli/client/settings.h"

#include <stdio.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/rate.h"
#include "lib/text/text.h"
#include "services/credential/keys/master_file.h"
#include "services/volume/store/url.h"
#include "tests/fuzz/folder.h"

#define KEY "BERTH_LISTEN"

static void write_file(const char *name, const char *start, const void *data, size_t size)
{
    char path[PATH_MAX];
    /* A file that is emptied and written again would be flushed to the disk. */
    (void)unlink(folder_file(name, path));
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(start, file) >= 0 && fwrite(data, 1, size, file) == size &&
            fclose(file) == 0);
}

static void try_file(const uint8_t *data, size_t size)
{
    struct error err;
    write_file("berth.conf", "", data, size);
    if (config_load(&err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID);
        return;
    }
    REQUIRE(!strpbrk(config_text(KEY, ""), "\r\n"));
    REQUIRE(*config_run_dir() == '/' && *config_node_dir() == '/');
    char target[PATH_MAX];
    enum config_role role;
    (void)config_grpc_target("vm", target, &err);
    (void)config_role(&role, &err);
}

/* Whatever is between quotes is the value. */
static void try_quoted(const char *text)
{
    if (strpbrk(text, "'\r\n"))
        return;
    struct error err;
    AUTO(buffer_free) struct buffer rest = {0};
    buffer_printf(&rest, "%s' # a comment", text);
    write_file("berth.conf", KEY " = '", rest.data, rest.size);
    REQUIRE(config_load(&err) == 0 && text_equal(config_text(KEY, ""), text));
}

static void try_numbers(const char *text)
{
    struct error err;
    uint64_t count, bytes, ms;
    char written[QUANTITY_TEXT_SIZE];
    bool is_size = quantity_parse_bytes(text, &bytes, &err) == 0;
    bool is_time = quantity_parse_ms(text, &ms, &err) == 0;
    if (quantity_parse_count(text, &count, &err) == 0) {
        REQUIRE(count == strtoull(text, NULL, 10));
        REQUIRE((!is_size || bytes == count) && (!is_time || ms / 1000 == count));
    }
    REQUIRE(!is_size || *quantity_format_bytes(bytes, written));
    struct rate rate;
    REQUIRE(rate_parse(text, &rate, &err) < 0 || (rate.count > 0 && rate.period_ms > 0));
}

static void try_urls(const char *text)
{
    struct error err;
    struct endpoint endpoint, again;
    if (endpoint_parse(text, &endpoint, &err) == 0) {
        REQUIRE(!strpbrk(endpoint.url, " \r\n") && endpoint_parse(endpoint.url, &again, &err) == 0);
        REQUIRE(text_equal(endpoint.host, again.host) && text_equal(endpoint.port, again.port));
    }
    struct store_url store;
    if (store_url_parse(text, &store, &err) < 0 || *store.folder)
        return;
    /* These go into the head of a request. */
    const char *parts[] = {store.host, store.bucket, store.prefix, store.region, store.access_key};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        REQUIRE(!strpbrk(parts[i], "\r\n"));
}

static void try_master_keys(const uint8_t *data, size_t size)
{
    struct error err;
    struct master_keys keys;
    char path[PATH_MAX];
    write_file("master.key", "berth-master-key 1\n", data, size);
    if (master_file_read(folder_file("master.key", path), &keys, &err) == 0)
        REQUIRE(keys.count > 0 && keys.count <= size / CRYPTO_KEY_SIZE / 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char home[PATH_MAX];
    REQUIRE(setenv("BERTH_HOME", folder_file("", home), 1) == 0 && unsetenv(KEY) == 0);
    AUTO(buffer_free) struct buffer text = {0};
    buffer_append(&text, data, size);
    try_file(data, size);
    try_quoted(text.data);
    try_numbers(text.data);
    try_urls(text.data);
    try_master_keys(data, size);
    return 0;
}
