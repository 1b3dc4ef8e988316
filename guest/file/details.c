#include "guest/file/details.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "guest/file/place.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define ATTRIBUTE_PREFIX "user."
#define ATTRIBUTE_BYTES_MAX (8 * KIB)
#define ATTRIBUTES_MAX 256

static Berth__V1__FileInfo__Type type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return BERTH__V1__FILE_INFO__TYPE__TYPE_FILE;
    if (S_ISDIR(mode))
        return BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER;
    return S_ISLNK(mode) ? BERTH__V1__FILE_INFO__TYPE__TYPE_LINK
                         : BERTH__V1__FILE_INFO__TYPE__TYPE_OTHER;
}

static char *format_mode(struct arena *arena, mode_t mode)
{
    return arena_printf(arena, "%04o", mode & ALLPERMS);
}

/* A time that nanoseconds since 1970 cannot hold becomes the nearest that they can. */
static char *format_time(struct arena *arena, struct timespec time)
{
    int64_t unix_ns = time.tv_sec < 0 ? 0 : INT64_MAX;
    if (time.tv_sec >= 0 && time.tv_sec < INT64_MAX / NS_PER_SECOND)
        unix_ns = time.tv_sec * NS_PER_SECOND + time.tv_nsec;
    char text[CLOCK_TEXT_SIZE];
    clock_format(unix_ns, text);
    return arena_strdup(arena, text);
}

static void add_owner(struct arena *arena, const struct stat *status, struct owner_names *names,
                      Berth__V1__FileDetails *details)
{
    if (!names->user || names->uid != status->st_uid)
        names->user = account_name_of("/etc/passwd", status->st_uid, arena);
    if (!names->group || names->gid != status->st_gid)
        names->group = account_name_of("/etc/group", status->st_gid, arena);
    names->uid = status->st_uid;
    names->gid = status->st_gid;
    details->owner = names->user;
    details->group = names->group;
}

static void add_attributes(struct arena *arena, const char *path, Berth__V1__FileDetails *details)
{
    char names[ATTRIBUTE_BYTES_MAX];
    ssize_t size = listxattr(path, names, sizeof(names));
    if (size <= 0)
        return;
    Berth__V1__FileAttribute *found[ATTRIBUTES_MAX];
    size_t count = 0;
    size_t room = ATTRIBUTE_BYTES_MAX - (size_t)size;
    for (char *name = names; name < names + size && count < ATTRIBUTES_MAX && room > 0;
         name += strlen(name) + 1) {
        char value[ATTRIBUTE_BYTES_MAX];
        ssize_t length =
            text_after(name, ATTRIBUTE_PREFIX) ? getxattr(path, name, value, room) : -1;
        if (length < 0)
            continue;
        Berth__V1__FileAttribute *attribute =
            arena_message(arena, &berth__v1__file_attribute__descriptor);
        if (!attribute)
            return;
        attribute->name = call_bytes(arena_strdup(arena, name));
        attribute->value =
            (ProtobufCBinaryData){(size_t)length, arena_copy(arena, value, (size_t)length)};
        found[count++] = attribute;
        room -= (size_t)length;
    }
    details->attributes = arena_copy(arena, found, count * sizeof(Berth__V1__FileAttribute *));
    details->n_attributes = count;
}

static void add_target(struct arena *arena, const char *path, Berth__V1__FileDetails *details)
{
    char target[PATH_MAX];
    struct stat status;
    if (!realpath(path, target) || stat(target, &status) < 0)
        return;
    details->target_path = call_bytes(arena_strdup(arena, target));
    details->target_type = type_of(status.st_mode);
    details->target_mode = format_mode(arena, status.st_mode);
}

Berth__V1__FileInfo *details_describe(struct arena *arena, const char *path,
                                      const struct stat *status, struct owner_names *names)
{
    Berth__V1__FileInfo *info = arena_message(arena, &berth__v1__file_info__descriptor);
    if (!info)
        return NULL;
    const char *name = strrchr(path, '/') + 1;
    info->path = call_bytes(path);
    info->name = call_bytes(*name ? name : path);
    info->type = type_of(status->st_mode);
    info->size = (uint64_t)status->st_size;
    info->mode = format_mode(arena, status->st_mode);
    info->uid = status->st_uid;
    info->gid = status->st_gid;
    info->modified_at = format_time(arena, status->st_mtim);

    char target[PATH_MAX];
    ssize_t size = S_ISLNK(status->st_mode) ? readlink(path, target, sizeof(target)) : 0;
    if (size > 0)
        info->link_target = call_bytes(arena_copy(arena, target, (size_t)size));

    info->details = names ? arena_message(arena, &berth__v1__file_details__descriptor) : NULL;
    if (info->details) {
        add_owner(arena, status, names, info->details);
        add_attributes(arena, path, info->details);
        if (size > 0)
            add_target(arena, path, info->details);
    }
    return arena->failed ? NULL : info;
}

int details_set_attributes(int fd, const char *path, Berth__V1__FileAttribute *const *attributes,
                           size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        ProtobufCBinaryData given = attributes[i]->name;
        char name[XATTR_NAME_MAX + 1] = "";
        if (given.len > 0 && given.len < sizeof(name))
            memcpy(name, given.data, given.len);
        if (strlen(name) != given.len || !text_after(name, ATTRIBUTE_PREFIX))
            return error_set(err, ERROR_INVALID,
                             "an attribute's name starts with \"" ATTRIBUTE_PREFIX
                             "\", and has at most %d bytes",
                             XATTR_NAME_MAX);
        if (fsetxattr(fd, name, attributes[i]->value.data, attributes[i]->value.len, 0) < 0)
            return place_fail(err, errno, "set %s of %s", name, path);
    }
    return 0;
}
