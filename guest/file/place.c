#include "guest/file/place.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "guest/agent.h"
#include "guest/control/identity.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"

static const struct {
    int errnum;
    enum error_kind kind;
} kinds[] = {
    {ENOENT, ERROR_NOT_FOUND},   {EEXIST, ERROR_EXISTS},      {EACCES, ERROR_DENIED},
    {EPERM, ERROR_DENIED},       {EROFS, ERROR_DENIED},       {ENOTEMPTY, ERROR_PRECONDITION},
    {EBUSY, ERROR_PRECONDITION}, {EXDEV, ERROR_PRECONDITION}, {ENOTDIR, ERROR_INVALID},
    {EISDIR, ERROR_INVALID},     {ELOOP, ERROR_INVALID},      {ENAMETOOLONG, ERROR_INVALID},
    {EINVAL, ERROR_INVALID},     {ENXIO, ERROR_INVALID},      {EFBIG, ERROR_EXHAUSTED},
    {ENOMEM, ERROR_EXHAUSTED},
};

void place_blame(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].errnum == err->errnum)
            err->kind = kinds[i].kind;
    }
}

const char *place_resolve(const struct place *place, ProtobufCBinaryData path, const char *field,
                          struct error *err)
{
    if (path.len == 0 || path.len >= PATH_MAX) {
        error_record(err, ERROR_INVALID, "%s must have 1 to %d bytes", field, PATH_MAX - 1);
        return NULL;
    }
    while (path.len > 1 && path.data[path.len - 1] == '/')
        path.len--;
    const char *text = call_text(place->call, path, field, err);
    if (!text || *text == '/')
        return text;
    const char *home = place->account.home;
    text = arena_printf(&place->call->arena, "%s/%s", strcmp(home, "/") == 0 ? "" : home, text);
    if (!text)
        (void)error_no_memory(err);
    return text;
}

/* A thread has its own root, so the kernel resolves every link and ".." within the folder. */
static int confine(struct place *place, const char *folder, struct error *err)
{
    place->account.home = "/";
    place->outer_root_fd = open("/", O_PATH | O_CLOEXEC);
    if (place->outer_root_fd < 0 || chroot(folder) < 0 || chdir("/") < 0)
        return error_errno(err, errno, "enter %s", folder);
    return 0;
}

int place_open(struct place *place, struct call *call, ProtobufCBinaryData path, const char *user,
               struct error *err)
{
    struct defaults defaults;
    if (identity_defaults(call->agent->identity, &call->arena, &defaults, err) < 0 ||
        account_find("", *user ? user : defaults.command->user, &call->arena, &place->account,
                     err) < 0)
        return -1;
    place->call = call;
    place->outer_root_fd = -1;
    place->open = true;
    const char *root = call->agent->file_root;
    if (root && confine(place, root, err) < 0)
        return -1;
    place->path = place_resolve(place, path, "path", err);
    return place->path ? account_borrow(&place->account, place->elevated, err) : -1;
}

void place_close(struct place *place)
{
    if (!place->open)
        return;
    account_return();
    if (place->outer_root_fd >= 0 && fchdir(place->outer_root_fd) == 0)
        (void)!chroot(".");
    drop_fd(&place->outer_root_fd);
    (void)!chdir("/"); /* or the thread would keep a mount busy */
    place->open = false;
}

const char *place_parent(const struct place *place, const char *path, struct error *err)
{
    char *copy = arena_strdup(&place->call->arena, path);
    if (!copy)
        (void)error_no_memory(err);
    return copy ? dirname(copy) : NULL;
}

int place_make_folders(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0 || file_make_folders(path, 0755, err) == 0)
        return 0;
    place_blame(err);
    return -1;
}

int place_parse_mode(const char *text, mode_t *out, struct error *err)
{
    if (!*text)
        return 0;
    unsigned long mode = strtoul(text, NULL, 8);
    if (text[strspn(text, "01234567")] || mode > ALLPERMS)
        return error_set(err, ERROR_INVALID, "the mode \"%s\" is not octal from 0 to 7777", text);
    *out = (mode_t)mode;
    return 0;
}

Berth__V1__FileInfo *place_describe(struct place *place, const char *path,
                                    const struct stat *status, struct error *err)
{
    Berth__V1__FileInfo *info =
        details_describe(&place->call->arena, path, status, place->details ? &place->names : NULL);
    if (!info)
        (void)error_no_memory(err);
    return info;
}

int place_reply(struct place *place, const char *path, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return place_fail(err, errno, "%s", path);
    const Berth__V1__FileInfo *info = place_describe(place, path, &status, err);
    return info ? call_reply(place->call, &info->base, err) : -1;
}
