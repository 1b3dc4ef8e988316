#include "services/vm/drivers/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

#define STATE_MAX (16 * MIB)
/* Each VMM that restores the snapshot reads it as another user. */
#define FILE_MODE 0644

int snapshot_open_memory(const struct vmm_vm *vm, const char *folder, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/memory", folder) < 0)
        return -1;
    AUTO(drop_fd) int fd = open(path, O_RDWR | O_CLOEXEC | (vm->snapshot_path ? 0 : O_CREAT), 0600);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERROR_PRECONDITION,
                         "%s must be a clone of the memory that the VM was restored from", path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, errno, "open %s", path);
    if ((uint64_t)info.st_size != vm->memory_bytes && (vm->snapshot_path || info.st_size != 0))
        return error_set(err, ERROR_PRECONDITION, "%s is not the size of the VM's memory", path);
    if (fchmod(fd, FILE_MODE) < 0 ||
        (info.st_size == 0 && ftruncate(fd, (off_t)vm->memory_bytes) < 0))
        return error_errno(err, errno, "prepare %s", path);
    return take_fd(&fd);
}

int snapshot_copy_state(const char *scratch_path, const char *folder, struct error *err)
{
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer state = {0};
    if (file_path(path, err, "%s/state", folder) < 0 ||
        file_read(scratch_path, STATE_MAX, &state, err) < 0)
        return -1;
    return file_replace(path, state.data, state.size, FILE_MODE, false, err);
}
