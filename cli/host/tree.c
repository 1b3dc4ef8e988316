#include "cli/host/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"

static int copy_file(const char *from, const char *to, struct error *err)
{
    AUTO(drop_fd) int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "read %s", from);
    AUTO(drop_fd) int target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = -1;
    while (target >= 0 && (sent = sendfile(target, source, NULL, GIB)) > 0)
        continue;
    return sent < 0 ? error_errno(err, errno, "copy %s to %s", from, to) : 0;
}

static void drop_walk(FTS **walk)
{
    if (*walk)
        (void)fts_close(*walk);
}

int tree_copy(const char *from, const char *to, struct error *err)
{
    AUTO(drop_walk)
    FTS *walk = fts_open((char *[]){(char *)from, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(err, errno, "read %s", from);
    for (const FTSENT *entry; errno = 0, (entry = fts_read(walk));) {
        char path[PATH_MAX];
        int kind = entry->fts_info;
        if ((kind == FTS_NS || kind == FTS_DNR || kind == FTS_ERR) && entry->fts_errno != ENOENT)
            return error_errno(err, entry->fts_errno, "read %s", entry->fts_path);
        if (file_path(path, err, "%s/%s", to, entry->fts_path + strlen(from)) < 0 ||
            (kind == FTS_D && file_make_folders(path, 0700, err) < 0) ||
            (kind == FTS_F && copy_file(entry->fts_path, entry->fts_level ? path : to, err) < 0))
            return -1;
    }
    return errno ? error_errno(err, errno, "read %s", from) : 0;
}

int tree_sync(const char *folder, struct error *err)
{
    AUTO(drop_fd) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || syncfs(fd) < 0 ? error_errno(err, errno, "sync %s", folder) : 0;
}
