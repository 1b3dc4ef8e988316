#include "services/api/volume/mount_spec.h"

#include <ctype.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/volume/volume.h"

#define PATH_MAX_BYTES 1024

/* The agent and every command need what is there. */
static const char *const system_folders[] = {"/dev", "/proc", "/sys"};

static void squeeze_slashes(char *path)
{
    char *end = path;
    for (const char *at = path; *at; at++) {
        if (*at != '/' || (at[1] && at[1] != '/'))
            *end++ = *at;
    }
    *end = '\0';
}

static bool has_dot_name(const char *path)
{
    for (const char *at = path; (at = strstr(at, "/.")); at++) {
        const char *after = at + (at[2] == '.' ? 3 : 2);
        if (!*after || *after == '/')
            return true;
    }
    return false;
}

static int tidy_path(char *path, struct error *err)
{
    if (*path != '/' || strlen(path) > PATH_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "the path must be absolute, and at most %d bytes",
                         PATH_MAX_BYTES);
    for (const char *at = path; *at; at++) {
        if (iscntrl((unsigned char)*at))
            return error_set(err, ERROR_INVALID, "the path has a control character");
    }
    squeeze_slashes(path);
    if (!*path)
        return error_set(err, ERROR_INVALID, "a volume cannot replace the root folder");
    if (has_dot_name(path))
        return error_set(err, ERROR_INVALID, "the path cannot lead through \".\" or \"..\"");
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        const char *rest = text_after(path, system_folders[i]);
        if (rest && (!*rest || *rest == '/'))
            return error_set(err, ERROR_INVALID, "%s is the kernel's", system_folders[i]);
    }
    return 0;
}

static int parse_one(const char *text, struct arena *arena, struct mount_spec *out,
                     struct error *err)
{
    char *rest = arena_strdup(arena, text);
    if (!rest)
        return error_no_memory(err);
    out->name = strsep(&rest, ":");
    out->path = strsep(&rest, ":");
    if (!out->path || (rest && !text_equal(rest, "ro") && !text_equal(rest, "rw")))
        return error_set(err, ERROR_INVALID, "write it as NAME:/path or NAME:/path:ro");
    out->read_only = rest && text_equal(rest, "ro");
    return volume_check_name(out->name, err) < 0 ? -1 : tidy_path(out->path, err);
}

static int check_distinct(const struct mount_spec *earlier, const struct mount_spec *next,
                          struct error *err)
{
    for (; earlier < next; earlier++) {
        if (text_equal(earlier->name, next->name))
            return error_set(err, ERROR_INVALID, "that volume is given twice");
        if (text_equal(earlier->path, next->path))
            return error_set(err, ERROR_INVALID, "\"%s\" is mounted there too", earlier->name);
    }
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct mount_spec *)a)->path, ((const struct mount_spec *)b)->path);
}

int mount_specs_parse(char *const *texts, size_t count, struct arena *arena,
                      struct mount_specs *out, struct error *err)
{
    *out = (struct mount_specs){0};
    if (count > DRIVES_MAX)
        return error_set(err, ERROR_INVALID, "a sandbox has at most %d volumes", DRIVES_MAX);
    for (size_t i = 0; i < count; i++) {
        if (parse_one(texts[i], arena, &out->items[i], err) < 0 ||
            check_distinct(out->items, &out->items[i], err) < 0)
            return error_wrap(err, "volume \"%.128s\"", texts[i]);
    }
    qsort(out->items, count, sizeof(*out->items), by_path);

    out->count = count;
    out->texts = arena_alloc(arena, DRIVES_MAX, sizeof(char *));
    for (size_t i = 0; out->texts && i < count; i++) {
        const struct mount_spec *spec = &out->items[i];
        out->texts[i] =
            arena_printf(arena, "%s:%s%s", spec->name, spec->path, spec->read_only ? ":ro" : "");
    }
    return arena->failed ? error_no_memory(err) : 0;
}

bool mount_spec_writes(const char *text)
{
    return strchr(text, ':') == strrchr(text, ':');
}
