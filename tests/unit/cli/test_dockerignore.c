#include "cli/build_input.h"
#include "cli/dockerignore.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "tests/unit/scratch.h"

static struct error err;

/* Paths are parted by spaces, and a folder's ends in a slash. */
static void check(const char *patterns, const char *paths, bool left_out)
{
    AUTO(arena_free) struct arena arena = {0};
    struct dockerignore *ignore = NULL;
    scratch_write(".dockerignore", patterns);
    assert_ok(dockerignore_read(".", &arena, &ignore, &err), err);
    char *rest = arena_strdup(&arena, paths);
    for (char *path; (path = strsep(&rest, " ")) && *path;) {
        char *last = path + strlen(path) - 1;
        bool is_folder = *last == '/';
        last[!is_folder] = '\0';
        if (dockerignore_leaves_out(ignore, path, is_folder) != left_out)
            fail_msg("\"%s\" is wrong about %s", patterns, path);
    }
}

static void only_what_is_surely_ignored_is_left_out(void **state)
{
    const struct {
        const char *patterns, *left_out, *kept;
    } cases[] = {
        {".git", ".git/ .git/a/b", ".gitignore a/.git/"},
        {"\xef\xbb\xbf/a/\r\n#b\r\n\r\n ./c//d ", "a a/ c/d", "#b b c/"},
        {"*.log", "a.log .log a.log/b", "a/b.log a.logs"},
        {"**/*.log", "a.log a/b/c.log", "a/ a/b"},
        {"a/**", "a/b a/b/c/", "a a/"},
        {"a/**/**/b", "a/b a/x/y/b/c", "b a/x/ a/xb"},
        {"*\n!src", "a a/ a/src", "src/ src/a .dockerignore"},
        {"a\n!a/b/c", "a/x/ a/b/x a/b", "a/ a/b/ a/b/c a/b/c/d"},
        {"a\n!**/keep", "a/b", "a/ a/b/ a/b/keep"},
        {"!a\na", "a", ""},
        /* In doubt. */
        {"a?\n[b]\nc**\nx/../d\n.\ne", "e", "ab b cc d"},
        {"a\nb\n![a]\nc", "c", "a b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check(cases[i].patterns, cases[i].left_out, true);
        check(cases[i].patterns, cases[i].kept, false);
    }
    scratch_write(".containerignore", "");
    check("a", "a", false);
}

static char *digest_context(struct arena *arena)
{
    struct build_input input;
    Berth__V1__Recipe recipe = BERTH__V1__RECIPE__INIT;
    assert_ok(build_input_folder(".", NULL, arena, &input, &recipe, &err), err);
    return arena_strdup(arena, input.digest);
}

static void what_is_ignored_is_no_part_of_the_upload(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    assert_ok(file_make_folders(".git/objects", 0755, &err), err);
    scratch_write("Dockerfile", "FROM base");
    scratch_write(".dockerignore", ".git\n*.env");
    const char *first = digest_context(&arena);
    scratch_write(".git/objects/new", "");
    scratch_write("private.env", "");
    assert_string_equal(digest_context(&arena), first);
    scratch_write("source", "");
    assert_string_not_equal(digest_context(&arena), first);
}

static void the_dockerfile_s_own_file_comes_first(void **state)
{
    AUTO(arena_free) struct arena arena = {0};
    scratch_write("prod", "FROM base");
    scratch_write(".dockerignore", "a");
    scratch_write("prod.dockerignore", "b");
    struct build_input input;
    Berth__V1__Recipe recipe = BERTH__V1__RECIPE__INIT;
    assert_ok(build_input_folder(".", "prod", &arena, &input, &recipe, &err), err);
    assert_string_equal((char *)recipe.dockerignore.data, "b");
    assert_false(dockerignore_leaves_out(input.ignore, "a", false));
    assert_true(dockerignore_leaves_out(input.ignore, "b", false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(only_what_is_surely_ignored_is_left_out),
        scratch_test(what_is_ignored_is_no_part_of_the_upload),
        scratch_test(the_dockerfile_s_own_file_comes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
