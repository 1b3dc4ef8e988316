#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/copy/copy.h"
#include "cli/copy/staged.h"
#include "cli/copy/unpack.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"

/* Where a download lands: `name` in the folder `fd`. The name comes from the command line, and
 * never from the guest. */
struct landing {
    int fd;
    char name[PATH_MAX];
};

static void landing_close(struct landing *landing)
{
    drop_fd(&landing->fd);
}

static int find_landing(const char *source, const char *destination, struct landing *landing,
                        struct error *err)
{
    landing->fd = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (landing->fd >= 0) {
        if (!place_last_name(source, landing->name))
            TEXT_COPY(landing->name, ".");
        return 0;
    }
    char copy[PATH_MAX];
    if (file_path(copy, err, "%s", destination) < 0)
        return -1;
    const char *parent = dirname(copy);
    place_last_name(destination, landing->name);
    landing->fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return landing->fd < 0 ? error_errno(err, errno, "open the folder %s", parent) : 0;
}

static int start(const struct remote *remote, const Berth__V1__FileInfo *info, struct error *err)
{
    Berth__V1__ReadFileRequest message = BERTH__V1__READ_FILE_REQUEST__INIT;
    message.sandbox_id = remote->sandbox_id;
    message.user = remote->user;
    message.path = info->path;
    message.archive = info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER;
    struct api_request request = {
        .route = remote->kind->read_route,
        .message = &message.base,
    };
    return api_start(remote->api, &request, err);
}

static int receive_into(struct api *api, int fd, struct error *err)
{
    const char *piece = NULL;
    for (ssize_t size; (size = api_receive(api, &piece, err)) != 0;) {
        if (size < 0 || io_write_all(fd, piece, (size_t)size, CLOCK_NEVER, err) < 0)
            return -1;
    }
    return 0;
}

static int receive_file(struct api *api, const Berth__V1__FileInfo *info,
                        const struct landing *landing, struct error *err)
{
    AUTO(staged_end) struct staged staged = staged_begin(landing->fd);
    AUTO(drop_fd) int fd = staged_create(&staged, err);
    if (fd < 0 || receive_into(api, fd, err) < 0)
        return -1;
    if (fchmod(fd, (mode_t)strtoul(info->mode, NULL, 8) & ACCESSPERMS) < 0)
        return error_errno(err, errno, "set its mode");
    return staged_commit(&staged, landing->name, err);
}

/* A device, a pipe or a link that the user names, such as /dev/stdout, is not to be replaced. */
static bool is_written_in_place(const char *destination)
{
    struct stat named;
    struct stat reached;
    return lstat(destination, &named) == 0 && !S_ISREG(named.st_mode) &&
           stat(destination, &reached) == 0 && !S_ISDIR(reached.st_mode);
}

static int download_file(const struct remote *remote, const Berth__V1__FileInfo *info,
                         const char *source, const char *destination, struct error *err)
{
    if (text_equal(destination, "-"))
        return start(remote, info, err) < 0 ? -1 : receive_into(remote->api, STDOUT_FILENO, err);
    if (destination[strlen(destination) - 1] == '/' && access(destination, F_OK) < 0)
        return error_errno(err, errno, "open the folder %s", destination);

    AUTO(landing_close) struct landing landing = {.fd = -1};
    if (find_landing(source, destination, &landing, err) < 0 || start(remote, info, err) < 0)
        return -1;
    int result;
    if (is_written_in_place(destination)) {
        AUTO(drop_fd) int fd = open(destination, O_WRONLY | O_TRUNC | O_CLOEXEC);
        result = fd < 0 ? error_errno(err, errno, "open") : receive_into(remote->api, fd, err);
    } else {
        result = receive_file(remote->api, info, &landing, err);
    }
    return result < 0 ? error_wrap(err, "copy to %s", destination) : 0;
}

static ssize_t receive_piece(void *api, const char **out, struct error *err)
{
    return api_receive(api, out, err);
}

static int download_folder(const struct remote *remote, const Berth__V1__FileInfo *info,
                           const char *source, const char *destination, struct error *err)
{
    if (text_equal(destination, "-"))
        return error_set(err, ERROR_INVALID, "%s is a folder: only a file can be copied to -",
                         source);
    AUTO(landing_close) struct landing landing = {.fd = -1};
    if (find_landing(source, destination, &landing, err) < 0 || start(remote, info, err) < 0)
        return -1;
    if (unpack_folder(landing.fd, landing.name, receive_piece, remote->api, err) < 0)
        return error_wrap(err, "copy to %s", destination);
    return 0;
}

int copy_download(const struct remote *remote, const char *source, const char *destination,
                  struct error *err)
{
    const Berth__V1__FileInfo *info = place_describe(remote, source, err);
    if (!info)
        return -1;
    if (info->type == BERTH__V1__FILE_INFO__TYPE__TYPE_FOLDER)
        return download_folder(remote, info, source, destination, err);
    return download_file(remote, info, source, destination, err);
}
