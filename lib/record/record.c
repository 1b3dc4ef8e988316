#include "lib/record/record.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define HEADER "berth-record 1\n"
#define RECORD_MAX (16 * MIB)

static int record_path(const char *folder, const char *id, char out[PATH_MAX], struct error *err)
{
    if (id_check(id, "id", err) < 0)
        return -1;
    return file_path(out, err, "%s/%s", folder, id);
}

int record_save(const char *folder, const char *id, const ProtobufCMessage *message,
                struct error *err)
{
    char path[PATH_MAX];
    if (record_path(folder, id, path, err) < 0)
        return -1;
    AUTO(buffer_free) struct buffer content = {0};
    buffer_append_text(&content, HEADER);
    uint8_t *body = buffer_extend(&content, protobuf_c_message_get_packed_size(message));
    if (!body)
        return error_no_memory(err);
    protobuf_c_message_pack(message, body);
    return file_replace(path, content.data, content.size, 0600, false, err);
}

void *record_load(const char *folder, const char *id, const ProtobufCMessageDescriptor *type,
                  struct arena *arena, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer content = {0};
    if (record_path(folder, id, path, err) < 0)
        return NULL;
    if (file_read(path, RECORD_MAX, &content, err) < 0) {
        if (err->errnum == ENOENT)
            error_set(err, ERROR_NOT_FOUND, "there is no record of %s", id);
        return NULL;
    }

    const char *body = text_after(content.data, HEADER);
    void *message = body ? arena_unpack(arena, type, body, content.size - strlen(HEADER)) : NULL;
    if (!message)
        error_set(err, ERROR_DATA_LOSS, "%s is damaged, or from a later version", path);
    return message;
}

int record_remove(const char *folder, const char *id, struct error *err)
{
    char path[PATH_MAX];
    if (record_path(folder, id, path, err) < 0)
        return -1;
    if (unlink(path) < 0 && errno != ENOENT)
        return error_errno(err, errno, "remove %s", path);
    return 0;
}

static int is_record(const struct dirent *entry)
{
    return id_is_valid(entry->d_name);
}

int record_list(const char *folder, struct arena *arena, char ***out_ids, size_t *out_count,
                struct error *err)
{
    AUTO(drop_memory) struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_record, NULL);
    if (count < 0)
        return error_errno(err, errno, "list %s", folder);

    char **ids = arena_alloc(arena, (size_t)count, sizeof(*ids));
    for (int i = 0; i < count; i++) {
        if (ids)
            ids[i] = arena_strdup(arena, entries[i]->d_name);
        free(entries[i]);
    }
    if (arena->failed)
        return error_no_memory(err);
    *out_ids = ids;
    *out_count = (size_t)count;
    return 0;
}
