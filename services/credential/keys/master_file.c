#include "services/credential/keys/master_file.h"

#include <errno.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/random.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define HEADER "berth-master-key 1"
#define FILE_MAX (64 * KIB)

static void drop_secret_text(struct buffer *text)
{
    if (text->data)
        explicit_bzero(text->data, text->size);
    buffer_free(text);
}

static int parse_key(const char *line, struct master_key *out, struct error *err)
{
    uint8_t fingerprint[CRYPTO_KEY_SIZE];
    if (!hex_decode(line, out->key, sizeof(out->key)))
        return error_set(err, ERROR_INVALID, "a key is not %d hex digits", 2 * CRYPTO_KEY_SIZE);
    if (crypto_derive_key(out->key, sizeof(out->key), "master key id", fingerprint, err) < 0)
        return -1;
    hex_encode(fingerprint, MASTER_ID_SIZE / 2, out->id);
    return 0;
}

static int parse(char *text, struct master_keys *out, struct error *err)
{
    char *rest;
    const char *line = strtok_r(text, "\r\n", &rest);
    if (!line || !text_equal(line, HEADER))
        return error_set(err, ERROR_INVALID, "its first line is not \"" HEADER "\"");
    out->count = 0;
    while ((line = strtok_r(NULL, "\r\n", &rest))) {
        if (out->count == MASTER_KEYS_MAX)
            return error_set(err, ERROR_INVALID, "it holds more than %d keys", MASTER_KEYS_MAX);
        if (parse_key(line, &out->keys[out->count++], err) < 0)
            return -1;
    }
    return out->count > 0 ? 0 : error_set(err, ERROR_INVALID, "it holds no key");
}

int master_file_read(const char *path, struct master_keys *out, struct error *err)
{
    AUTO(drop_secret_text) struct buffer text = {0};
    if (file_read(path, FILE_MAX, &text, err) < 0) {
        if (err->errnum == ENOENT)
            return error_set(err, ERROR_NOT_FOUND, "the master key file %s is missing", path);
        return -1;
    }
    if (parse(text.data, out, err) < 0)
        return error_wrap(err, "the master key file %s", path);
    return 0;
}

static int write_keys(const char *path, const struct master_keys *keys, struct error *err)
{
    AUTO(drop_secret_text) struct buffer text = {0};
    buffer_append_text(&text, HEADER "\n");
    for (size_t i = 0; i < keys->count; i++) {
        char *line = buffer_extend(&text, 2 * CRYPTO_KEY_SIZE + 1);
        if (!line)
            return error_no_memory(err);
        hex_encode(keys->keys[i].key, CRYPTO_KEY_SIZE, line);
        line[2 * CRYPTO_KEY_SIZE] = '\n';
    }
    return file_replace(path, text.data, text.size, 0600, true, err);
}

int master_file_extend(const char *path, size_t known_count, struct error *err)
{
    char lock_path[PATH_MAX];
    if (file_path(lock_path, err, "%s.lock", path) < 0)
        return -1;
    AUTO(drop_fd) int lock = file_lock(lock_path, true, err);
    if (lock < 0)
        return error_wrap(err, "add a master key");

    AUTO(master_keys_wipe) struct master_keys keys = {0};
    if (master_file_read(path, &keys, err) < 0 && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (keys.count != known_count)
        return 0;
    if (keys.count == MASTER_KEYS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "%s holds %d keys: remove some of the oldest", path,
                         MASTER_KEYS_MAX);
    random_fill(keys.keys[keys.count++].key, CRYPTO_KEY_SIZE);
    return write_keys(path, &keys, err);
}

const struct master_key *master_keys_find(const struct master_keys *keys, const char *id)
{
    for (size_t i = 0; i < keys->count; i++) {
        if (text_equal(keys->keys[i].id, id))
            return &keys->keys[i];
    }
    return NULL;
}

void master_keys_wipe(struct master_keys *keys)
{
    explicit_bzero(keys, sizeof(*keys));
}
