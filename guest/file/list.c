#include "guest/file/list.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

#define NAME_SIZE (NAME_MAX + 1)

/* The first names after a token, in order. */
struct selection {
    char (*names)[NAME_SIZE]; /* room for twice `wanted` */
    size_t count;
    size_t wanted;
};

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep_first(struct selection *selection)
{
    qsort(selection->names, selection->count, NAME_SIZE, by_name);
    if (selection->count > selection->wanted)
        selection->count = selection->wanted;
}

static int select_names(const char *path, const char *after, struct selection *selection,
                        struct error *err)
{
    AUTO(drop_folder) DIR *folder = opendir(path);
    if (!folder)
        return place_fail(err, errno, "%s", path);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry && errno)
            return place_fail(err, errno, "list %s", path);
        if (!entry || selection->count == 2 * selection->wanted)
            keep_first(selection);
        if (!entry)
            return 0;
        const char *name = entry->d_name;
        if (strcmp(name, after) > 0 && !text_equal(name, ".") && !text_equal(name, ".."))
            (void)text_format(selection->names[selection->count++], NAME_SIZE, "%s", name);
    }
}

/* A token is the last name of a page, in hex. */
static int parse_token(const char *token, char name[NAME_SIZE], struct error *err)
{
    size_t size = strlen(token) / 2;
    if (size >= NAME_SIZE || !hex_decode(token, name, size))
        return error_set(err, ERROR_INVALID, "page_token is not from this list");
    name[size] = '\0';
    return 0;
}

/* Returns how many of the names the page covers. */
static ssize_t fill_page(struct place *place, const struct selection *selection, size_t page_size,
                         Berth__V1__ListFilesResponse *page, struct error *err)
{
    const char *folder = text_equal(place->path, "/") ? "" : place->path;
    size_t done = 0;
    for (size_t bytes = 0;
         done < selection->count && done < page_size && bytes < CALL_PAGE_BYTES;) {
        const char *path =
            arena_printf(&place->call->arena, "%s/%s", folder, selection->names[done++]);
        if (!path)
            return error_no_memory(err);
        struct stat status;
        if (lstat(path, &status) < 0) {
            if (errno == ENOENT)
                continue; /* removed since the folder was read */
            return place_fail(err, errno, "%s", path);
        }
        Berth__V1__FileInfo *info = place_describe(place, path, &status, err);
        if (!info)
            return -1;
        page->files[page->n_files++] = info;
        /* Each attribute costs the host more to decode than its bytes. */
        bytes += protobuf_c_message_get_packed_size(&info->base) +
                 (info->details ? 64 * info->details->n_attributes : 0);
    }
    return (ssize_t)done;
}

int list_send_page(struct place *place, const Berth__V1__ListFilesRequest *request,
                   struct error *err)
{
    char after[NAME_SIZE];
    int page_size = call_page_size(request->page_size, err);
    if (page_size < 0 || parse_token(request->page_token, after, err) < 0)
        return -1;

    /* One more than a page, to learn whether another follows. */
    struct arena *arena = &place->call->arena;
    struct selection selection = {.wanted = (size_t)page_size + 1};
    selection.names = arena_alloc(arena, 2 * selection.wanted, NAME_SIZE);
    Berth__V1__ListFilesResponse page = BERTH__V1__LIST_FILES_RESPONSE__INIT;
    page.files = arena_alloc(arena, selection.wanted, sizeof(Berth__V1__FileInfo *));
    if (!selection.names || !page.files)
        return error_no_memory(err);
    if (select_names(place->path, after, &selection, err) < 0)
        return -1;
    ssize_t done = fill_page(place, &selection, (size_t)page_size, &page, err);
    if (done < 0)
        return -1;

    char token[2 * NAME_SIZE] = "";
    if ((size_t)done < selection.count)
        hex_encode(selection.names[done - 1], strlen(selection.names[done - 1]), token);
    page.next_page_token = token;
    return call_reply(place->call, &page.base, err);
}
