#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "services/volume/store/driver.h"

/* Each object is a file, and each slash in its key a folder, which goes with its last file. */

static int sync_folder(const char *path, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0)
        return error_errno(err, errno, "sync %s", path);
    return 0;
}

/* Makes each folder in `path` past its first `root_length` bytes, durably. One that exists is
 * synced too, since whoever made it may not have got that far. */
static int make_folders(char *path, size_t root_length, struct error *err)
{
    char *parent_end = path + root_length;
    for (char *end; (end = strchr(parent_end + 1, '/')); parent_end = end) {
        *end = '\0';
        int result =
            mkdir(path, 0700) < 0 && errno != EEXIST ? error_errno(err, errno, "make %s", path) : 0;
        *end = '/';
        *parent_end = '\0';
        if (result == 0)
            result = sync_folder(path, err);
        *parent_end = '/';
        if (result < 0)
            return -1;
    }
    return 0;
}

static void remove_empty_folders(char *path, size_t root_length)
{
    for (char *end; (end = strrchr(path, '/')) && end > path + root_length;) {
        *end = '\0';
        if (rmdir(path) < 0 && errno != ENOENT)
            break;
    }
}

static int put(char *path, size_t root_length, const struct store_request *request,
               struct error *err)
{
    if (make_folders(path, root_length, err) == 0 &&
        file_replace(path, request->data, request->size, 0600, true, err) == 0)
        return 0;
    /* A delete took the folder away while it was empty. */
    if (err->errnum == ENOENT)
        err->kind = ERROR_UNAVAILABLE;
    return -1;
}

static int get(const char *path, struct store_request *request, struct error *err)
{
    struct stat info;
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_NOT_FOUND, "there is no %s", path);
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, errno, "open %s", path);
    if ((uint64_t)info.st_size > request->limit)
        return error_set(err, ERROR_DATA_LOSS, "it is larger than it should be");

    void *data = buffer_extend(request->out, (size_t)info.st_size);
    return data ? io_pread_all(fd, data, (size_t)info.st_size, 0, err) : error_no_memory(err);
}

static int delete_file(char *path, size_t root_length, struct error *err)
{
    if (unlink(path) < 0 && errno != ENOENT)
        return error_errno(err, errno, "remove %s", path);
    remove_empty_folders(path, root_length);
    return 0;
}

/* Also lists what a put that was killed left under a temporary name, so that it gets collected. */
static int list(char *path, size_t root_length, struct store_request *request, struct error *err)
{
    AUTO(drop_folder) DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? 0 : error_errno(err, errno, "open %s", path);

    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry && errno != 0)
            return error_errno(err, errno, "read %s", path);
        if (!entry)
            break;
        struct stat info;
        char key[PATH_MAX];
        if (fstatat(dirfd(folder), entry->d_name, &info, 0) < 0 || !S_ISREG(info.st_mode))
            continue;
        if (file_path(key, err, "%s%s", request->key, entry->d_name) < 0 ||
            store_request_found(request, key, (uint64_t)info.st_size, err) < 0)
            return -1;
    }
    if (request->out->size == 0)
        remove_empty_folders(path, root_length);
    /* What is listed counts as stored, though its put may have been killed before this step. */
    else if (fsync(dirfd(folder)) < 0)
        return error_errno(err, errno, "sync %s", path);
    return 0;
}

static int make_root(const char *root, struct error *err)
{
    char parent[PATH_MAX];
    if (file_make_folders(root, 0700, err) < 0 || file_path(parent, err, "%s/..", root) < 0)
        return -1;
    return sync_folder(parent, err);
}

static int folder_attempt(void *state, struct store_request *request, struct error *err)
{
    const char *root = state;
    /* A store that is not mounted must not pass for one that has lost its objects. */
    if (request->verb != STORE_MAKE_ROOT && access(root, F_OK) < 0 && errno == ENOENT)
        return error_set(err, ERROR_PRECONDITION, "its folder does not exist");

    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", root, request->key) < 0)
        return -1;
    switch (request->verb) {
    case STORE_PUT:
        return put(path, strlen(root), request, err);
    case STORE_GET:
        return get(path, request, err);
    case STORE_DELETE:
        return delete_file(path, strlen(root), err);
    case STORE_LIST:
        return list(path, strlen(root), request, err);
    default:
        return make_root(root, err);
    }
}

static int folder_open(const struct store_url *url, void **out_state, struct error *err)
{
    *out_state = strdup(url->folder);
    return *out_state ? 0 : error_no_memory(err);
}

const struct store_driver store_folder_driver = {
    .name = "a folder",
    .open = folder_open,
    .attempt = folder_attempt,
    .close = free,
};
