#include "cli/dockerignore.h"

#include <fnmatch.h>
#include <stdint.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILE_NAME ".dockerignore"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PARTS_MAX 31
/* Docker's builders make regular expressions of patterns, and differ over these. */
#define DOUBTFUL "?[]\\^$+(){}|"

struct pattern {
    const struct pattern *earlier;
    bool is_exception;
    size_t count;
    const char *parts[PARTS_MAX];
};

struct dockerignore {
    const struct pattern *last;
};

/* Returns false if its meaning is in doubt. */
static bool split(char *text, struct pattern *pattern)
{
    if (strpbrk(text, DOUBTFUL))
        return false;
    for (const char *part; (part = strsep(&text, "/"));) {
        if (!*part || text_equal(part, "."))
            continue;
        if (pattern->count == PARTS_MAX || text_equal(part, "..") ||
            (strstr(part, "**") && !text_equal(part, "**")))
            return false;
        pattern->parts[pattern->count++] = part;
    }
    return pattern->count > 0;
}

static int add_line(struct dockerignore *ignore, char *line, struct arena *arena, struct error *err)
{
    if (*line == '#')
        return 0;
    struct pattern *pattern = arena_alloc(arena, 1, sizeof(*pattern));
    if (!pattern)
        return error_no_memory(err);
    line = text_trim(line);
    pattern->is_exception = *line == '!';
    pattern->earlier = ignore->last;
    if (split(text_trim(line + pattern->is_exception), pattern))
        ignore->last = pattern;
    else if (pattern->is_exception)
        ignore->last = NULL; /* it might bring back anything */
    return 0;
}

int dockerignore_parse(const char *content, struct arena *arena, struct dockerignore **out,
                       struct error *err)
{
    char *rest = arena_strdup(arena, text_after(content, BYTE_ORDER_MARK) ?: content);
    struct dockerignore *ignore = arena_alloc(arena, 1, sizeof(*ignore));
    if (!rest || !ignore)
        return error_no_memory(err);
    while (rest) {
        if (add_line(ignore, strsep(&rest, "\n"), arena, err) < 0)
            return -1;
    }
    *out = ignore;
    return 0;
}

int dockerignore_read(const char *folder, struct arena *arena, struct dockerignore **out,
                      struct error *err)
{
    char path[PATH_MAX], rival[PATH_MAX];
    if (file_path(path, err, "%s/" FILE_NAME, folder) < 0 ||
        file_path(rival, err, "%s/.containerignore", folder) < 0)
        return -1;
    /* Where there are both, the builder reads only the second. */
    AUTO(buffer_free) struct buffer text = {0};
    if (access(path, F_OK) == 0 && access(rival, F_OK) < 0 && file_read(path, MIB, &text, err) < 0)
        return -1;
    return dockerignore_parse(text.data ?: "", arena, out, err);
}

/* A set of places has bit N if the pattern's first N parts match the names so far. At the end,
 * `**` needs a name, as `*` does. */
static uint32_t advance(const struct pattern *pattern, uint32_t places, const char *name)
{
    uint32_t next = 0;
    for (size_t i = 0; i < pattern->count; i++) {
        if (!(places & 1U << i))
            continue;
        if (text_equal(pattern->parts[i], "**") && i + 1 < pattern->count) {
            next |= 1U << i;
            places |= 2U << i;
        } else if (fnmatch(pattern->parts[i], name, 0) == 0) {
            next |= 2U << i;
        }
    }
    return next;
}

/* True if it matches the path or a folder above; or, with `or_below`, if it could match below. */
static bool reaches(const struct pattern *pattern, const char *path, bool or_below)
{
    uint32_t places = 1;
    while (*path && places) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        text_format(name, sizeof(name), "%.*s", (int)length, path);
        places = advance(pattern, places, name);
        if (places >> pattern->count)
            return true;
        path += length + (path[length] == '/');
    }
    return or_below && places;
}

bool dockerignore_leaves_out(const struct dockerignore *ignore, const char *path, bool is_folder)
{
    if (text_equal(path, FILE_NAME))
        return false;
    for (const struct pattern *pattern = ignore->last; pattern; pattern = pattern->earlier) {
        if (reaches(pattern, path, is_folder && pattern->is_exception))
            return !pattern->is_exception;
    }
    return false;
}
