#include "services/api/e2b/envd/listing.h"

#include <limits.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/message.h"

#define PAGE_SIZE 1000
/* For the entries' text. Each call counts too, so that empty pages cannot go on for ever. */
#define LISTING_BYTES_MAX (64 * MIB)
#define CALL_BYTES KIB

struct found {
    const char *path;
    const char *json;
    uint32_t level;
    bool is_folder;
};

struct listing {
    struct arena arena;
    struct buffer found; /* an array of struct found, which is also the queue of folders to read */
    size_t bytes;
};

static void drop_listing(struct listing *listing)
{
    arena_free(&listing->arena);
    buffer_free(&listing->found);
}

static size_t count_found(const struct listing *listing)
{
    return listing->found.size / sizeof(struct found);
}

static struct found found_at(const struct listing *listing, size_t index)
{
    struct found found;
    memcpy(&found, listing->found.data + index * sizeof(found), sizeof(found));
    return found;
}

static int add_entry(struct listing *listing, const Berth__V1__FileInfo *info, uint32_t level,
                     struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    message_append(entry_describe(info), &json);
    if (buffer_check(&json, err) < 0)
        return -1;
    const struct found found = {
        .path = arena_copy(&listing->arena, info->path.data, info->path.len),
        .json = arena_copy(&listing->arena, json.data, json.size),
        .level = level,
        .is_folder = info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER,
    };
    buffer_append(&listing->found, &found, sizeof(found));
    listing->bytes += json.size + info->path.len;
    return listing->arena.failed ? error_no_memory(err) : buffer_check(&listing->found, err);
}

static int read_folder(struct envd_call *call, struct listing *listing, ProtobufCBinaryData path,
                       uint32_t level, struct error *err)
{
    char token[2 * NAME_MAX + 1] = "";
    Berth__V1__ListFilesRequest request = BERTH__V1__LIST_FILES_REQUEST__INIT;
    request.sandbox_id = call->access.sandbox_id;
    request.user = call->user;
    request.path = path;
    request.page_size = PAGE_SIZE;
    request.page_token = token;
    request.elevated = request.details = true;
    do {
        listing->bytes += CALL_BYTES;
        if (listing->bytes > LISTING_BYTES_MAX)
            return error_set(err, ERROR_PRECONDITION,
                             "the list is over the limit of 64 MiB: ask for less depth");
        Berth__V1__ListFilesResponse *page;
        if (envd_ask(call, ENVD_FILES, "ListFiles", &request.base, &page, err) < 0)
            return -1;
        for (size_t i = 0; i < page->n_files; i++) {
            if (add_entry(listing, page->files[i], level, err) < 0)
                return -1;
        }
        TEXT_COPY(token, page->next_page_token);
    } while (*token);
    return 0;
}

static int rank(char byte)
{
    return byte == '/' ? 1 : byte ? (unsigned char)byte + 1 : 0;
}

/* Each folder is followed by what it holds. */
static int in_walking_order(const void *a, const void *b)
{
    const char *left = ((const struct found *)a)->path;
    const char *right = ((const struct found *)b)->path;
    while (*left && *left == *right) {
        left++;
        right++;
    }
    return rank(*left) - rank(*right);
}

int listing_append(struct envd_call *call, ProtobufCBinaryData path, uint32_t depth,
                   struct buffer *reply, struct error *err)
{
    AUTO(drop_listing) struct listing listing = {0};
    if (read_folder(call, &listing, path, 1, err) < 0)
        return -1;
    for (size_t i = 0; i < count_found(&listing); i++) {
        struct found found = found_at(&listing, i);
        if (found.is_folder && found.level < depth &&
            read_folder(call, &listing, envd_bytes(found.path), found.level + 1, err) < 0 &&
            err->kind != ERROR_NOT_FOUND) /* removed since its parent was read */
            return -1;
    }

    size_t count = count_found(&listing);
    if (count > 0)
        qsort(listing.found.data, count, sizeof(struct found), in_walking_order);
    buffer_append_text(reply, "{\"entries\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_append_text(reply, i ? "," : "");
        buffer_append_text(reply, found_at(&listing, i).json);
    }
    buffer_append_text(reply, "]}");
    return 0;
}
