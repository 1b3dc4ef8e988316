#include "services/volume/stored.h"

#include <string.h>

#include "lib/text/id.h"
#include "lib/text/text.h"

static bool is_prefix(const char *text)
{
    char copy[STORED_PREFIX_MAX + 1];
    if (!TEXT_COPY(copy, text))
        return false;
    char *rest = copy;
    for (const char *part; (part = strsep(&rest, "/"));)
        if (!id_is_valid(part))
            return false;
    return true;
}

static bool is_digest(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return length == DIGEST_TEXT_SIZE - 1 && text[length] == '\0';
}

int stored_read(const Berth__V1__StoredSnapshot *message, const char *field, enum stored_key need,
                struct stored *out, struct error *err)
{
    if (!message)
        return error_set(err, ERROR_INVALID, "%s is required", field);
    if (id_check(message->snapshot_id, "snapshot_id", err) < 0)
        return error_wrap(err, "%s", field);
    if (!is_prefix(message->prefix))
        return error_set(err, ERROR_INVALID,
                         "%s: prefix must be ids joined by slashes, up to %d characters", field,
                         STORED_PREFIX_MAX);
    if (*message->digest && !is_digest(message->digest))
        return error_set(err, ERROR_INVALID, "%s: digest must be a SHA-256 in hex", field);
    bool needs_key =
        need == STORED_KEY_ALWAYS || (need == STORED_KEY_IF_DIGEST && *message->digest);
    if (needs_key && message->data_key.len != CRYPTO_KEY_SIZE)
        return error_set(err, ERROR_INVALID, "%s: data_key must be %d bytes", field,
                         CRYPTO_KEY_SIZE);

    *out = (struct stored){
        .snapshot_id = message->snapshot_id,
        .prefix = message->prefix,
        .digest = message->digest,
        .data_key = needs_key ? message->data_key.data : NULL,
    };
    return 0;
}

struct stored *stored_read_list(Berth__V1__StoredSnapshot *const *messages, size_t count,
                                const char *field, enum stored_key need, struct arena *arena,
                                struct error *err)
{
    if (count > STORED_LIST_MAX) {
        error_record(err, ERROR_INVALID, "%s has more than %d snapshots", field, STORED_LIST_MAX);
        return NULL;
    }
    struct stored *list = arena_alloc(arena, count, sizeof(*list));
    if (!list) {
        (void)error_no_memory(err);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        if (stored_read(messages[i], field, need, &list[i], err) < 0)
            return NULL;
    return list;
}
