#include "cli/copy/staged.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/text/text.h"

struct staged staged_begin(int folder_fd)
{
    char id[ID_SIZE];
    id_generate(id);
    struct staged staged = {.folder_fd = folder_fd};
    text_format(staged.name, sizeof(staged.name), ".berth-%s", id);
    return staged;
}

int staged_create(const struct staged *staged, struct error *err)
{
    int fd = openat(staged->folder_fd, staged->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(err, errno, "create") : fd;
}

int staged_commit(const struct staged *staged, const char *name, struct error *err)
{
    if (renameat(staged->folder_fd, staged->name, staged->folder_fd, name) < 0)
        return error_errno(err, errno, "replace");
    return 0;
}

void staged_end(struct staged *staged)
{
    (void)unlinkat(staged->folder_fd, staged->name, 0);
}
