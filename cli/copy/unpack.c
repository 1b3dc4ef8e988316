#include "cli/copy/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/copy/libarchive.h"
#include "cli/copy/staged.h"
#include "cli/output.h"
#include "lib/arena/arena.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define BLOCK_SIZE (64 * 1024)
/* What the list of folders below may take. */
#define FOLDER_LIST_MAX (256 * MIB)

/* A folder that was made here. Its mode may forbid writing, and writing changes its time, so both
 * are set last. */
struct made_folder {
    struct made_folder *earlier;
    const char *path;
    mode_t mode;
    time_t time;
};

struct unpacker {
    struct libarchive lib;
    struct archive *archive;
    unpack_source source;
    void *context;
    struct error *err;
    bool source_failed;

    int root_fd;
    struct buffer root_name; /* the first entry's path, which starts every other */
    struct arena arena;
    struct made_folder *folders;
    size_t folder_list_size;
};

static int open_folder(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **out)
{
    struct unpacker *unpacker = context;
    const char *piece = NULL;
    ssize_t size =
        unpacker->source_failed ? -1 : unpacker->source(unpacker->context, &piece, unpacker->err);
    unpacker->source_failed = size < 0;
    *out = piece;
    return size;
}

static int archive_failure(struct unpacker *unpacker)
{
    if (unpacker->source_failed)
        return -1;
    const char *cause = unpacker->lib.archive_error_string(unpacker->archive);
    return error_set(unpacker->err, ERROR_INVALID, "the archive is damaged: %s",
                     cause ? cause : "it ends early");
}

/* Appends each of the path's names after a slash, leaving out "." and empty ones. */
static int tidy_path(const char *path, struct buffer *out, struct error *err)
{
    if (!path || *path == '/' || strlen(path) >= PATH_MAX)
        return error_set(err, ERROR_INVALID, "refused a name that is absolute or too long");
    buffer_append(out, "", 0);
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == 2 && text_after(path, ".."))
            return error_set(err, ERROR_INVALID, "refused a name that holds \"..\"");
        if (length > 1 || (length == 1 && *path != '.'))
            buffer_printf(out, "/%.*s", (int)length, path);
    }
    return buffer_check(out, err);
}

/* Returns the part of an entry's path that is below the root, held in `storage`; or NULL. */
static char *path_below_root(struct unpacker *unpacker, const char *path, struct buffer *storage)
{
    if (tidy_path(path, storage, unpacker->err) < 0)
        return NULL;
    const char *below = text_after(storage->data, unpacker->root_name.data);
    if (below && *below == '/')
        return storage->data + unpacker->root_name.size + 1;
    error_set(unpacker->err, ERROR_INVALID, "refused a name that is outside the folder");
    return NULL;
}

/* Opens the folder that holds `path`, a name at a time and through no link, and points `*out_name`
 * at the last name. */
static int open_parent(struct unpacker *unpacker, const char *path, const char **out_name)
{
    AUTO(drop_fd) int fd = open_folder(unpacker->root_fd, ".");
    for (const char *slash; fd >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        char name[PATH_MAX];
        text_format(name, sizeof(name), "%.*s", (int)(slash - path), path);
        AUTO(drop_fd) int parent = fd;
        fd = open_folder(parent, name);
    }
    *out_name = path;
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return error_set(unpacker->err, ERROR_INVALID, "refused a path through a link or a file");
    return fd < 0 ? error_errno(unpacker->err, errno, "open its folder") : take_fd(&fd);
}

static int make_folder(struct unpacker *unpacker, struct archive_entry *entry, int parent_fd,
                       const char *name, const char *path)
{
    if (mkdirat(parent_fd, name, S_IRWXU) < 0) {
        struct stat status;
        if (errno != EEXIST || fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(unpacker->err, errno, "make the folder");
        if (!S_ISDIR(status.st_mode))
            return error_set(unpacker->err, ERROR_INVALID,
                             "refused to put a folder in place of a link or a file");
        return 0;
    }
    unpacker->folder_list_size += sizeof(struct made_folder) + strlen(path);
    if (unpacker->folder_list_size > FOLDER_LIST_MAX)
        return error_set(unpacker->err, ERROR_EXHAUSTED, "the archive has too many folders");
    struct made_folder *folder = arena_alloc(&unpacker->arena, 1, sizeof(*folder));
    const char *copy = arena_strdup(&unpacker->arena, path);
    if (!folder || !copy)
        return error_no_memory(unpacker->err);
    *folder = (struct made_folder){
        .earlier = unpacker->folders,
        .path = copy,
        .mode = unpacker->lib.archive_entry_mode(entry) & (ACCESSPERMS | S_ISVTX),
        .time = unpacker->lib.archive_entry_mtime(entry),
    };
    unpacker->folders = folder;
    return 0;
}

static int set_mode_and_time(int fd, mode_t mode, time_t time, struct error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time}};
    if (fchmod(fd, mode) < 0 || futimens(fd, times) < 0)
        return error_errno(err, errno, "set its mode and time");
    return 0;
}

static int make_file(struct unpacker *unpacker, struct archive_entry *entry,
                     const struct staged *staged)
{
    const struct libarchive *lib = &unpacker->lib;
    AUTO(drop_fd) int fd = staged_create(staged, unpacker->err);
    if (fd < 0)
        return -1;
    char data[BLOCK_SIZE];
    for (la_ssize_t size; (size = lib->archive_read_data(unpacker->archive, data, sizeof(data)));) {
        if (size < 0)
            return archive_failure(unpacker);
        if (io_write_all(fd, data, (size_t)size, CLOCK_NEVER, unpacker->err) < 0)
            return -1;
    }
    return set_mode_and_time(fd, lib->archive_entry_mode(entry) & ACCESSPERMS,
                             lib->archive_entry_mtime(entry), unpacker->err);
}

static int make_hard_link(struct unpacker *unpacker, const char *target,
                          const struct staged *staged)
{
    AUTO(buffer_free) struct buffer storage = {0};
    const char *path = path_below_root(unpacker, target, &storage);
    const char *name = NULL;
    AUTO(drop_fd) int parent = path ? open_parent(unpacker, path, &name) : -1;
    if (parent < 0)
        return error_wrap(unpacker->err, "its target");
    /* Without AT_SYMLINK_FOLLOW, a target that is a link is linked to, not followed. */
    if (linkat(parent, name, staged->folder_fd, staged->name, 0) < 0)
        return error_errno(unpacker->err, errno, "make the hard link");
    return 0;
}

static int make_link(const char *target, const struct staged *staged, struct error *err)
{
    if (symlinkat(target ? target : "", staged->folder_fd, staged->name) < 0)
        return error_errno(err, errno, "make the link");
    return 0;
}

static int unpack_entry(struct unpacker *unpacker, struct archive_entry *entry)
{
    const struct libarchive *lib = &unpacker->lib;
    AUTO(buffer_free) struct buffer storage = {0};
    const char *path = path_below_root(unpacker, lib->archive_entry_pathname(entry), &storage);
    const char *name = NULL;
    AUTO(drop_fd) int parent = path ? open_parent(unpacker, path, &name) : -1;
    if (parent < 0)
        return -1;

    mode_t mode = lib->archive_entry_mode(entry);
    const char *hard_target = lib->archive_entry_hardlink(entry);
    if (!hard_target && S_ISDIR(mode))
        return make_folder(unpacker, entry, parent, name, path);
    if (!hard_target && !S_ISREG(mode) && !S_ISLNK(mode)) {
        output_note("left out %s: it is no file, folder or link", path);
        return 0;
    }

    AUTO(staged_end) struct staged staged = staged_begin(parent);
    int made;
    if (hard_target)
        made = make_hard_link(unpacker, hard_target, &staged);
    else if (S_ISLNK(mode))
        made = make_link(lib->archive_entry_symlink(entry), &staged, unpacker->err);
    else
        made = make_file(unpacker, entry, &staged);
    return made < 0 ? -1 : staged_commit(&staged, name, unpacker->err);
}

static int unpack_root(struct unpacker *unpacker, struct archive_entry *entry, int parent_fd,
                       const char *name)
{
    const struct libarchive *lib = &unpacker->lib;
    if (!S_ISDIR(lib->archive_entry_mode(entry)))
        return error_set(unpacker->err, ERROR_INVALID, "the archive does not start with a folder");
    if (tidy_path(lib->archive_entry_pathname(entry), &unpacker->root_name, unpacker->err) < 0 ||
        make_folder(unpacker, entry, parent_fd, name, ".") < 0)
        return -1;
    unpacker->root_fd = open_folder(parent_fd, name);
    return unpacker->root_fd < 0 ? error_errno(unpacker->err, errno, "open the folder") : 0;
}

/* The latest first, so that each is done before the folder that holds it. */
static int finish_folders(struct unpacker *unpacker)
{
    for (struct made_folder *folder = unpacker->folders; folder; folder = folder->earlier) {
        const char *name = NULL;
        AUTO(drop_fd) int parent = open_parent(unpacker, folder->path, &name);
        if (parent < 0)
            return error_wrap(unpacker->err, "%s", folder->path);
        AUTO(drop_fd) int fd = open_folder(parent, name);
        if (fd < 0)
            return error_errno(unpacker->err, errno, "open %s", folder->path);
        if (set_mode_and_time(fd, folder->mode, folder->time, unpacker->err) < 0)
            return error_wrap(unpacker->err, "%s", folder->path);
    }
    return 0;
}

static int unpack_entries(struct unpacker *unpacker, int parent_fd, const char *name)
{
    const struct libarchive *lib = &unpacker->lib;
    for (;;) {
        struct archive_entry *entry;
        /* A warning is a name that is not in this locale's encoding, and is kept as bytes. */
        int result = lib->archive_read_next_header(unpacker->archive, &entry);
        bool first = unpacker->root_fd < 0;
        if (result == ARCHIVE_EOF && !first && !unpacker->source_failed)
            return 0;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return archive_failure(unpacker);
        result =
            first ? unpack_root(unpacker, entry, parent_fd, name) : unpack_entry(unpacker, entry);
        const char *path = first ? name : lib->archive_entry_pathname(entry);
        if (result < 0)
            return error_wrap(unpacker->err, "%.256s", path ? path : "an entry");
    }
}

static void unpacker_free(struct unpacker *unpacker)
{
    if (unpacker->archive)
        unpacker->lib.archive_read_free(unpacker->archive);
    drop_fd(&unpacker->root_fd);
    buffer_free(&unpacker->root_name);
    arena_free(&unpacker->arena);
}

int unpack_folder(int parent_fd, const char *name, unpack_source source, void *context,
                  struct error *err)
{
    AUTO(unpacker_free)
    struct unpacker unpacker = {.source = source, .context = context, .err = err, .root_fd = -1};
    const struct libarchive *lib = &unpacker.lib;
    if (libarchive_load(&unpacker.lib, err) < 0)
        return -1;
    unpacker.archive = lib->archive_read_new();
    if (!unpacker.archive)
        return error_no_memory(err);
    if (lib->archive_read_support_format_tar(unpacker.archive) != ARCHIVE_OK ||
        lib->archive_read_open(unpacker.archive, &unpacker, NULL, read_block, NULL) != ARCHIVE_OK)
        return archive_failure(&unpacker);
    if (unpack_entries(&unpacker, parent_fd, name) < 0)
        return -1;
    return finish_folders(&unpacker);
}
