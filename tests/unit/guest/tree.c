#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/stat.h>

#include "guest/watch/tree.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "tests/unit/scratch.h"

static void note(void *context, Berth__V1__FileChange__Type type, const char *name)
{
    if (type == BERTH__V1__FILE_CHANGE__TYPE__TYPE_OVERFLOW)
        buffer_printf(context, "overflow;");
    else if (type == BERTH__V1__FILE_CHANGE__TYPE__TYPE_CREATED)
        buffer_printf(context, "%s;", name);
}

static void make(const char *path)
{
    struct error err;
    assert_ok(file_make_folders(path, 0755, &err), err);
}

static void read_all(struct watch_tree *tree)
{
    while (watch_tree_read(tree))
        continue;
}

/* The files take turns, since the kernel merges a notice with the same one before it. */
static void overflow_kernel_queue(const char *one, const char *other)
{
    struct error err;
    AUTO(buffer_free) struct buffer limit = {0};
    assert_ok(file_read("/proc/sys/fs/inotify/max_queued_events", 64, &limit, &err), err);
    for (long left = strtol(limit.data, NULL, 10); left >= 0; left--)
        assert_return_code(chmod(left % 2 ? one : other, 0644), 0);
}

static void folders_are_found_again_after_an_overflow(void **state)
{
    make("in/old/below");
    make("in/leaving");
    scratch_write("in/a", "");
    scratch_write("in/b", "");
    struct error err;
    char root[PATH_MAX];
    assert_ok(file_path(root, &err, "%s/in", (char *)*state), err);
    AUTO(buffer_free) struct buffer seen = {0};
    struct watch_tree *tree = NULL;
    assert_ok(watch_tree_open(root, true, note, &seen, &tree, &err), err);

    overflow_kernel_queue("in/a", "in/b");
    make("in/new/deep");
    assert_return_code(rename("in/old", "in/new/moved"), 0);
    assert_return_code(rename("in/leaving", "out"), 0);
    read_all(tree);

    make("in/new/deep/1");
    make("in/new/moved/below/2");
    make("out/unseen");
    read_all(tree);
    assert_string_equal(seen.data, "overflow;new/deep/1;new/moved/below/2;");
    watch_tree_close(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(folders_are_found_again_after_an_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
