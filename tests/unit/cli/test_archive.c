#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/copy/pack.h"
#include "cli/copy/unpack.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "tests/unit/scratch.h"

/* Each test unpacks into "dest", beside a folder "outside" that must stay as it is. */

#define TAR_BLOCK 512
#define HARD_LINK 0

struct member {
    const char *name;
    mode_t mode;      /* with the type, or HARD_LINK */
    const char *text; /* a file's content, or a link's target */
};

#define ROOT "top", S_IFDIR | 0755, NULL
#define MEMBERS(...) ((const struct member[]){__VA_ARGS__, {0}})

static struct error err;
static char tar[64 * 1024];
static size_t tar_size;
static size_t tar_read;

static void write_tar(const struct member *member)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_gnutar(archive);
    assert_int_equal(archive_write_open_memory(archive, tar, sizeof(tar), &tar_size), ARCHIVE_OK);
    for (; member->name; member++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, member->name);
        archive_entry_set_mode(entry, member->mode ? member->mode : S_IFREG | 0777);
        archive_entry_set_uid(entry, 4242);
        if (member->mode == HARD_LINK)
            archive_entry_set_hardlink(entry, member->text);
        else if (S_ISLNK(member->mode))
            archive_entry_set_symlink(entry, member->text);
        size_t size = S_ISREG(member->mode) ? strlen(member->text) : 0;
        archive_entry_set_size(entry, (la_int64_t)size);
        assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
        if (size > 0)
            assert_int_equal(archive_write_data(archive, member->text, size), size);
        archive_entry_free(entry);
    }
    archive_write_free(archive);
}

static ssize_t read_tar(void *context, const char **out, struct error *error)
{
    size_t size = tar_size - tar_read < 100 ? tar_size - tar_read : 100;
    *out = tar + tar_read;
    tar_read += size;
    return (ssize_t)size;
}

static void assert_content(const char *path, const char *expected)
{
    AUTO(buffer_free) struct buffer content = {0};
    assert_ok(file_read(path, 100, &content, &err), err);
    assert_string_equal(content.data, expected);
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status;
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    assert_non_null(folder);
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int unpack_tar(void)
{
    assert_ok(file_make_folders("outside", 0700, &err), err);
    scratch_write("outside/secret", "safe");
    int neighbours = count_entries(".") - (access("dest", F_OK) == 0);
    tar_read = 0;
    int result = unpack_folder(AT_FDCWD, "dest", read_tar, NULL, &err);

    assert_int_equal(count_entries(".") - (access("dest", F_OK) == 0), neighbours);
    assert_int_equal(count_entries("outside"), 1);
    assert_int_equal(status_of("outside").st_mode, S_IFDIR | 0700);
    assert_int_equal(status_of("outside/secret").st_mode, S_IFREG | 0644);
    assert_int_equal(status_of("outside/secret").st_nlink, 1);
    assert_content("outside/secret", "safe");
    return result;
}

static int unpack(const struct member *members)
{
    write_tar(members);
    return unpack_tar();
}

static void names_cannot_climb_out(void **state)
{
    char absolute[PATH_MAX];
    text_format(absolute, sizeof(absolute), "%s/outside/secret", (char *)*state);
    const char *const names[] = {"../outside/secret",
                                 "top/../outside/secret",
                                 absolute,
                                 "other/a",
                                 "top/./../../a",
                                 "topmost/a",
                                 "top",
                                 "top/.."};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_fails(unpack(MEMBERS({ROOT}, {names[i], S_IFREG | 0777, "evil"})), err,
                     ERROR_INVALID, "refused");
        assert_fails(unpack(MEMBERS({ROOT}, {"top/hard", HARD_LINK, names[i]})), err, ERROR_INVALID,
                     "its target: refused");
    }
    assert_int_equal(count_entries("dest"), 0);
}

static void nothing_goes_through_a_link(void **state)
{
    const struct member attacks[] = {
        {"top/link/secret", S_IFREG | 0777, "evil"}, {"top/link/new", S_IFDIR | 0777, NULL},
        {"top/link/new", S_IFLNK | 0777, "x"},       {"top/link", S_IFDIR | 0777, NULL},
        {"top/link/.", S_IFDIR | 0777, NULL},        {"top/hard", HARD_LINK, "top/link/secret"},
    };
    for (size_t i = 0; i < COUNT_OF(attacks); i++)
        assert_fails(
            unpack(MEMBERS({ROOT}, {"top/link", S_IFLNK | 0777, "../outside"}, attacks[i])), err,
            ERROR_INVALID, "refused");
    /* Nor through one that an earlier copy left. */
    assert_fails(unpack(MEMBERS({ROOT}, attacks[0])), err, ERROR_INVALID, "through a link");
}

static void a_link_is_replaced_and_not_followed(void **state)
{
    assert_ok(
        unpack(MEMBERS({ROOT}, {"top/link", S_IFLNK | 0777, "../outside/secret"},
                       {"top/hard", HARD_LINK, "top/link"}, {"top/link", S_IFREG | 0600, "new"})),
        err);
    assert_content("dest/link", "new");
    assert_true(S_ISLNK(status_of("dest/hard").st_mode));
}

static void a_folder_is_not_swapped_for_a_link(void **state)
{
    assert_fails(unpack(MEMBERS({ROOT}, {"top/a", S_IFDIR | 0777, NULL},
                                {"top/a", S_IFLNK | 0777, "../outside"})),
                 err, ERROR_INTERNAL, "Is a directory");
}

static void the_root_is_a_real_folder(void **state)
{
    assert_fails(unpack(MEMBERS({"top", S_IFLNK | 0777, "outside"})), err, ERROR_INVALID,
                 "does not start with a folder");
    assert_int_equal(symlink("outside", "dest"), 0);
    assert_fails(unpack(MEMBERS({ROOT}, {"top/a", S_IFREG | 0644, ""})), err, ERROR_INVALID,
                 "in place of a link");
}

static void no_privilege_comes_out(void **state)
{
    assert_ok(
        unpack(MEMBERS({ROOT}, {"top/su", S_IFREG | 06755, "x"},
                       {"top/group", S_IFDIR | 02755, NULL}, {"top/pipe", S_IFIFO | 0666, NULL},
                       {"top/tty", S_IFCHR | 0666, NULL}, {"top/disk", S_IFBLK | 0666, NULL})),
        err);
    assert_int_equal(status_of("dest/su").st_mode, S_IFREG | 0755);
    assert_int_equal(status_of("dest/su").st_uid, geteuid());
    assert_int_equal(status_of("dest/group").st_mode, S_IFDIR | 0755);
    assert_int_equal(count_entries("dest"), 2);
}

static void a_cut_archive_loses_nothing(void **state)
{
    assert_int_equal(mkdir("dest", 0700), 0);
    scratch_write("dest/a", "old");
    write_tar(MEMBERS({ROOT}, {"top/a", S_IFREG | 0644, "new content"}));
    tar_size = 2 * TAR_BLOCK + 3;
    assert_fails(unpack_tar(), err, ERROR_INVALID, "damaged");
    assert_content("dest/a", "old");
    assert_int_equal(count_entries("dest"), 1);
    assert_int_equal(status_of("dest").st_mode, S_IFDIR | 0700);
    tar_size = 0;
    assert_fails(unpack_tar(), err, ERROR_INVALID, "damaged");
}

static int append_tar(void *context, const void *data, size_t size, struct error *error)
{
    assert_true(size <= sizeof(tar) - tar_size);
    memcpy(tar + tar_size, data, size);
    tar_size += size;
    return 0;
}

static void a_tree_round_trips(void **state)
{
    char odd[PATH_MAX];
    text_format(odd, sizeof(odd), "source/sub/\xff\n\xc3\xa9%0200d", 0);
    assert_ok(file_make_folders("source/sub", 0750, &err), err);
    scratch_write(odd, "odd");
    scratch_write("source/run", "#!");
    assert_int_equal(chmod("source/run", 0711) | link("source/run", "source/sub/hard") |
                         symlink("/absent", "source/link") | mkfifo("source/pipe", 0600) |
                         utimensat(AT_FDCWD, "source/sub", (struct timespec[]){{9, 0}, {9, 0}}, 0),
                     0);
    tar_size = 0;
    assert_ok(pack_folder("source/", "renamed", NULL, append_tar, NULL, &err), err);
    assert_string_equal(tar, "renamed/");
    assert_ok(unpack_tar(), err);

    text_format(odd, sizeof(odd), "dest/sub/\xff\n\xc3\xa9%0200d", 0);
    assert_content(odd, "odd");
    assert_content("dest/sub/hard", "#!");
    assert_int_equal(status_of("dest/run").st_mode, S_IFREG | 0711);
    assert_int_equal(status_of("dest/run").st_ino, status_of("dest/sub/hard").st_ino);
    assert_int_equal(status_of("dest/sub").st_mode, status_of("source/sub").st_mode);
    assert_int_equal(status_of("dest/sub").st_mtime, 9);
    assert_int_equal(status_of("dest/link").st_size, strlen("/absent"));
    assert_int_equal(count_entries("dest"), 3);
}

static int refuse(void *calls, const void *data, size_t size, struct error *error)
{
    ++*(int *)calls;
    return error_set(error, ERROR_EXHAUSTED, "the disk is full");
}

static void packing_stops_at_the_first_failure(void **state)
{
    int calls = 0;
    assert_fails(pack_folder("absent", "a", NULL, refuse, &calls, &err), err, ERROR_INTERNAL,
                 "absent");
    assert_int_equal(calls, 0);
    scratch_write("big", "");
    assert_int_equal(truncate("big", 1 << 20), 0);
    assert_fails(pack_folder(".", NULL, NULL, refuse, &calls, &err), err, ERROR_EXHAUSTED,
                 "disk is full");
    assert_int_equal(calls, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(names_cannot_climb_out),
        scratch_test(nothing_goes_through_a_link),
        scratch_test(a_link_is_replaced_and_not_followed),
        scratch_test(a_folder_is_not_swapped_for_a_link),
        scratch_test(the_root_is_a_real_folder),
        scratch_test(no_privilege_comes_out),
        scratch_test(a_cut_archive_loses_nothing),
        scratch_test(a_tree_round_trips),
        scratch_test(packing_stops_at_the_first_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
