/* What the CLI reads from a server that passes on a guest's bytes: event streams, which must read
 * the same however they are cut, and a folder's archive, which must touch nothing outside it. */

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/client/sse.h"
#include "cli/copy/unpack.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "tests/fuzz/folder.h"

#define MEMBER_BYTES 3
#define MEMBERS_MAX 8
#define OLD_TIME 1000

static void read_events(const uint8_t *data, size_t size, size_t step, struct buffer *log)
{
    struct error err;
    AUTO(sse_parser_free) struct sse_parser parser = {0};
    buffer_append_text(log, "");
    for (size_t at = 0; at < size; at += step) {
        buffer_append(&parser.input, data + at, size - at < step ? size - at : step);
        while (sse_next(&parser, &err) > 0)
            buffer_printf(log, "<%s|%s|%s>", parser.name.data ?: "", parser.id.data ?: "",
                          parser.data.data);
    }
}

static void try_events(const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer at_once = {0};
    AUTO(buffer_free) struct buffer in_pieces = {0};
    read_events(data, size, size, &at_once);
    read_events(data, size, 1 + size % 5, &in_pieces);
    REQUIRE(text_equal(at_once.data, in_pieces.data));
}

/* Names come from a few parts, so that members meet, and lead no further than the run's folder. */
static const char *name_from(uint8_t choices, char out[PATH_MAX])
{
    static const char *const parts[] = {"", "/a", "/b", "/kept"};
    char outside[PATH_MAX];
    const char *starts[] = {"top", "top/../outside", "../outside", folder_file("outside", outside)};
    text_format(out, PATH_MAX, "%s%s%s", starts[choices < 128 ? 0 : choices >> 4 & 3],
                parts[choices & 3], parts[choices >> 2 & 3]);
    return out;
}

static void add_member(struct archive *archive, const uint8_t choices[MEMBER_BYTES])
{
    static const mode_t types[] = {S_IFDIR, S_IFREG, S_IFLNK, S_IFREG};
    char path[PATH_MAX];
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_mode(entry, types[choices[0] & 3] | S_ISUID | ACCESSPERMS);
    archive_entry_set_pathname(entry, name_from(choices[1], path));
    if ((choices[0] & 3) == 2)
        archive_entry_set_symlink(entry, name_from(choices[2], path));
    if ((choices[0] & 3) == 3)
        archive_entry_set_hardlink(entry, name_from(choices[2], path));
    REQUIRE(archive_write_header(archive, entry) == ARCHIVE_OK);
    archive_entry_free(entry);
}

struct tar {
    char data[32 * KIB];
    size_t size;
};

static ssize_t read_tar(void *context, const char **out, struct error *err)
{
    struct tar *tar = context;
    size_t size = tar->size;
    tar->size = 0;
    *out = tar->data;
    return (ssize_t)size;
}

static void write_tar(const uint8_t *data, size_t size, struct tar *tar)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_gnutar(archive);
    REQUIRE(archive_write_open_memory(archive, tar->data, sizeof(tar->data), &tar->size) == 0);
    add_member(archive, (const uint8_t[MEMBER_BYTES]){0});
    for (size_t i = 0; i < size / MEMBER_BYTES && i < MEMBERS_MAX; i++)
        add_member(archive, data + i * MEMBER_BYTES);
    archive_write_free(archive);
}

static void make_outside(int folder_fd)
{
    const struct timespec times[] = {{.tv_sec = OLD_TIME}, {.tv_sec = OLD_TIME}};
    if (mkdirat(folder_fd, "outside", S_IRWXU) < 0)
        return;
    REQUIRE(mknodat(folder_fd, "outside/kept", S_IFREG | S_IRWXU, 0) == 0);
    REQUIRE(utimensat(folder_fd, "outside/kept", times, 0) == 0);
    REQUIRE(utimensat(folder_fd, "outside", times, 0) == 0);
}

static void require_untouched(int folder_fd, const char *name)
{
    struct stat status;
    REQUIRE(fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0);
    REQUIRE(status.st_mtime == OLD_TIME && (status.st_mode & ALLPERMS) == S_IRWXU);
    REQUIRE(S_ISDIR(status.st_mode) || status.st_nlink == 1);
}

static void try_archive(const uint8_t *data, size_t size)
{
    struct error err;
    struct tar tar;
    char path[PATH_MAX];
    write_tar(data, size, &tar);
    AUTO(drop_fd) int folder_fd = open(folder_file("", path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    make_outside(folder_fd);
    (void)unpack_folder(folder_fd, "copy", read_tar, &tar, &err);
    require_untouched(folder_fd, "outside");
    require_untouched(folder_fd, "outside/kept");
    REQUIRE(file_remove_tree(folder_file("copy", path), &err) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_events(data, size);
    try_archive(data, size);
    return 0;
}
