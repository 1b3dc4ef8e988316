#include "guest/file/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "guest/file/draft.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define READ_BEHAVIOUR                                                                             \
    (ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL | ARCHIVE_READDISK_NO_FFLAGS |            \
     ARCHIVE_READDISK_NO_SPARSE)
/* Links in the guest are followed, as cp follows them: /lib is one, and must stay one. */
#define UNPACK_OPTIONS                                                                             \
    (ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_NODOTDOT |               \
     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

/* Entries on their way from a disk to an archive, or back. */
struct conveyor {
    struct archive *from;
    struct archive *to;
    struct archive_entry_linkresolver *hard_links;
    char *data; /* TRANSFER_CHUNK_SIZE bytes */
    struct download download;
    struct upload *upload;
    struct error *err;
    bool cut_off; /* the call has failed, and `err` says why */
};

static void conveyor_close(struct conveyor *conveyor)
{
    conveyor->cut_off = true; /* so that a failed archive gets no proper ending */
    (void)archive_read_free(conveyor->from);
    (void)archive_write_free(conveyor->to);
    archive_entry_linkresolver_free(conveyor->hard_links);
    free(conveyor->data);
}

/* `name` is the entry's, or NULL. */
static int fail(struct conveyor *conveyor, struct archive *archive, const char *name)
{
    struct error *err = conveyor->err;
    if (conveyor->cut_off)
        return -1;
    const char *reason = archive_error_string(archive);
    int errnum = archive_errno(archive);
    bool bad_archive = conveyor->upload && (archive == conveyor->from || errnum <= 0);
    if (bad_archive || errnum <= 0)
        error_record(err, bad_archive ? ERROR_INVALID : ERROR_INTERNAL, "%s",
                     reason ? reason : "it is damaged");
    else
        (void)place_fail(err, errnum, "%s", reason ? reason : "copy");
    return error_wrap(err, "%s%s", name ? "the archive's entry " : "the archive", name ? name : "");
}

static int convey_entry(struct conveyor *conveyor, struct archive_entry *entry, const char *name)
{
    if (archive_write_header(conveyor->to, entry) < ARCHIVE_WARN)
        return fail(conveyor, conveyor->to, name);
    for (la_ssize_t count = archive_entry_size(entry); count > 0;) {
        count = archive_read_data(conveyor->from, conveyor->data, TRANSFER_CHUNK_SIZE);
        if (count < 0)
            return fail(conveyor, conveyor->from, name);
        if (count > 0 && archive_write_data(conveyor->to, conveyor->data, (size_t)count) < 0)
            return fail(conveyor, conveyor->to, name);
    }
    if (archive_write_finish_entry(conveyor->to) < ARCHIVE_WARN)
        return fail(conveyor, conveyor->to, name);
    return 0;
}

/* Calls `convey` for each entry. A warning is about a name's encoding, whose bytes are kept. */
static int convey_all(struct conveyor *conveyor,
                      int (*convey)(struct conveyor *, struct archive_entry *))
{
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(conveyor->from, &entry);
        if (result == ARCHIVE_EOF)
            break;
        if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || !archive_entry_pathname(entry))
            return fail(conveyor, conveyor->from, NULL);
        if (convey(conveyor, entry) < 0)
            return -1;
    }
    return archive_write_close(conveyor->to) < ARCHIVE_WARN ? fail(conveyor, conveyor->to, NULL)
                                                            : 0;
}

static la_ssize_t send_block(struct archive *archive, void *context, const void *data, size_t size)
{
    struct conveyor *conveyor = context;
    if (!conveyor->cut_off)
        conveyor->cut_off = download_send(&conveyor->download, data, size, conveyor->err) < 0;
    return conveyor->cut_off ? -1 : (la_ssize_t)size;
}

static int pack_entry(struct conveyor *conveyor, struct archive_entry *entry)
{
    (void)archive_read_disk_descend(conveyor->from);
    if (archive_entry_filetype(entry) == AE_IFSOCK)
        return 0;                   /* tar has no place for one */
    struct archive_entry *deferred; /* never, for tar */
    archive_entry_linkify(conveyor->hard_links, &entry, &deferred);
    return convey_entry(conveyor, entry, archive_entry_pathname(entry));
}

/* Enters the folder from which the place has its name in the archive, and returns that name. */
static const char *approach(const struct place *place, struct error *err)
{
    const char *name = strrchr(place->path, '/') + 1;
    bool nameless = !*name || text_equal(name, ".") || text_equal(name, "..");
    const char *folder = nameless ? place->path : place_parent(place, place->path, err);
    if (folder && chdir(folder) == 0)
        return nameless ? "." : name;
    if (folder)
        (void)place_fail(err, errno, "%s", folder);
    return NULL;
}

int tar_send(struct place *place, struct error *err)
{
    struct stat status;
    if (lstat(place->path, &status) < 0)
        return place_fail(err, errno, "%s", place->path);
    const char *name = approach(place, err);
    if (!name)
        return -1;
    AUTO(conveyor_close)
    struct conveyor conveyor = {
        .from = archive_read_disk_new(),
        .to = archive_write_new(),
        .hard_links = archive_entry_linkresolver_new(),
        .data = malloc(TRANSFER_CHUNK_SIZE),
        .download = {place->call, place_describe(place, place->path, &status, err)},
        .err = err,
    };
    if (!conveyor.from || !conveyor.to || !conveyor.hard_links || !conveyor.data ||
        !conveyor.download.info)
        return error_no_memory(err);

    /* GNU's format takes names of any length as plain bytes, where pax would want UTF-8. */
    if (archive_write_set_format_gnutar(conveyor.to) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(conveyor.to, TRANSFER_CHUNK_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(conveyor.to, 1) != ARCHIVE_OK ||
        archive_write_open(conveyor.to, &conveyor, NULL, send_block, NULL) != ARCHIVE_OK)
        return fail(&conveyor, conveyor.to, NULL);
    archive_entry_linkresolver_set_strategy(conveyor.hard_links, archive_format(conveyor.to));
    if (archive_read_disk_set_behavior(conveyor.from, READ_BEHAVIOUR) != ARCHIVE_OK ||
        archive_read_disk_open(conveyor.from, name) != ARCHIVE_OK)
        return fail(&conveyor, conveyor.from, NULL);
    return convey_all(&conveyor, pack_entry);
}

static la_ssize_t receive_block(struct archive *archive, void *context, const void **out_data)
{
    struct conveyor *conveyor = context;
    ProtobufCBinaryData data = {0};
    if (!conveyor->cut_off)
        conveyor->cut_off = upload_next(conveyor->upload, &data, conveyor->err) < 0;
    *out_data = data.data;
    return conveyor->cut_off ? -1 : (la_ssize_t)data.len;
}

/* A file is written under another name first, so that a broken upload spares the one it replaces.
 */
static int unpack_entry(struct conveyor *conveyor, struct archive_entry *entry)
{
    AUTO(arena_free) struct arena arena = {0};
    const char *name = arena_strdup(&arena, archive_entry_pathname(entry));
    const char *draft = name ? draft_path(&arena, name) : NULL;
    if (!draft)
        return error_no_memory(conveyor->err);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return convey_entry(conveyor, entry, name);

    archive_entry_copy_pathname(entry, draft);
    int result = convey_entry(conveyor, entry, name);
    if (result == 0 && rename(draft, name) < 0)
        result = place_fail(conveyor->err, errno, "replace %s", name);
    if (result < 0)
        (void)unlink(draft);
    return result;
}

int tar_receive(const struct place *place, struct upload *upload, struct error *err)
{
    if (place_make_folders(place->path, err) < 0)
        return -1;
    if (chdir(place->path) < 0)
        return place_fail(err, errno, "%s", place->path);
    AUTO(conveyor_close)
    struct conveyor conveyor = {
        .from = archive_read_new(),
        .to = archive_write_disk_new(),
        .data = malloc(TRANSFER_CHUNK_SIZE),
        .upload = upload,
        .err = err,
    };
    if (!conveyor.from || !conveyor.to || !conveyor.data)
        return error_no_memory(err);
    (void)archive_write_disk_set_options(conveyor.to, UNPACK_OPTIONS);
    if (archive_read_support_format_tar(conveyor.from) != ARCHIVE_OK ||
        archive_read_open(conveyor.from, &conveyor, NULL, receive_block, NULL) != ARCHIVE_OK)
        return fail(&conveyor, conveyor.from, NULL);
    if (convey_all(&conveyor, unpack_entry) < 0)
        return -1;

    /* The padding after the archive's end. */
    for (ProtobufCBinaryData rest = {.len = 1}; rest.len > 0;) {
        if (upload_next(upload, &rest, err) < 0)
            return -1;
    }
    return 0;
}
