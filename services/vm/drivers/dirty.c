#include "services/vm/drivers/dirty.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"

#define PAGE 4096UL
#define CHUNK (256 * PAGE)
#define MAX_RUNS 2048

/* Bits of an entry of /proc/PID/pagemap. */
#define ENTRY_FILE (UINT64_C(1) << 61)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_PRESENT (UINT64_C(1) << 63)

/* Linux 6.7's PAGEMAP_SCAN, which Debian 12's headers lack. */
#define SCAN_FILE (1 << 2)
#define SCAN_PRESENT (1 << 3)
#define SCAN_SWAPPED (1 << 4)
#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)

struct scan_request {
    uint64_t size, flags;
    uint64_t start, end, walk_end;
    uint64_t runs, run_capacity, max_pages;
    uint64_t inverted, all_of, any_of, returned;
};

/* Changed pages, by address, laid out as the scan returns them. */
struct run {
    uint64_t start, end, categories;
};

struct copier {
    const struct dirty_source *source;
    uint64_t address;
    uint64_t end;
    uint64_t next; /* where the search for runs goes on */
    int target_fd;
    uint64_t written;
    struct run runs[MAX_RUNS];
    size_t run_count;
    uint64_t entries[2 * MAX_RUNS];
    char fresh[CHUNK];
    char stored[CHUNK];
};

enum action {
    KEEP,
    WRITE,
    PUNCH
};

static int open_proc(pid_t pid, const char *name, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "/proc/%d/%s", pid, name) < 0)
        return -1;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, errno, "open %s", path) : fd;
}

int dirty_source_open(pid_t pid, struct dirty_source *source, struct error *err)
{
    source->pagemap_fd = open_proc(pid, "pagemap", err);
    if (source->pagemap_fd >= 0)
        source->memory_fd = open_proc(pid, "mem", err);
    return source->memory_fd < 0 ? -1 : 0;
}

void dirty_source_close(struct dirty_source *source)
{
    drop_fd(&source->pagemap_fd);
    drop_fd(&source->memory_fd);
}

/* Skips what has no page tables, so its time does not grow with the size of the mapping. Returns
 * false if the kernel cannot do it. */
static bool scan_for_runs(struct copier *copier)
{
    struct scan_request request = {
        .size = sizeof(request),
        .start = copier->next,
        .end = copier->end,
        .runs = (uintptr_t)copier->runs,
        .run_capacity = MAX_RUNS,
        .inverted = SCAN_FILE,
        .all_of = SCAN_FILE,
        .any_of = SCAN_PRESENT | SCAN_SWAPPED,
    };
    int count = ioctl(copier->source->pagemap_fd, SCAN_IOCTL, &request);
    if (count < 0)
        return false;
    copier->run_count = (size_t)count;
    copier->next = request.walk_end;
    return true;
}

static int read_map_for_runs(struct copier *copier, struct error *err)
{
    size_t count = (copier->end - copier->next) / PAGE;
    if (count > COUNT_OF(copier->entries))
        count = COUNT_OF(copier->entries);
    if (io_pread_all(copier->source->pagemap_fd, copier->entries, count * sizeof(uint64_t),
                     (off_t)(copier->next / PAGE * sizeof(uint64_t)), err) < 0)
        return error_wrap(err, "read the page map");

    size_t runs = 0;
    for (size_t i = 0; i < count; i++, copier->next += PAGE) {
        uint64_t entry = copier->entries[i];
        if (!(entry & (ENTRY_PRESENT | ENTRY_SWAPPED)) || (entry & ENTRY_FILE))
            continue;
        if (runs == 0 || copier->runs[runs - 1].end != copier->next)
            copier->runs[runs++].start = copier->next;
        copier->runs[runs - 1].end = copier->next + PAGE;
    }
    copier->run_count = runs;
    return 0;
}

static int seek_for_runs(struct copier *copier, struct error *err)
{
    int fd = copier->source->memory_fd;
    for (copier->run_count = 0; copier->run_count < MAX_RUNS && copier->next < copier->end;) {
        off_t start = lseek(fd, (off_t)copier->next, SEEK_DATA);
        if (start < 0 && errno == ENXIO) {
            copier->next = copier->end;
            break;
        }
        off_t end = start < 0 ? -1 : lseek(fd, start, SEEK_HOLE);
        if (end < 0)
            return error_errno(err, errno, "find the changed pages");
        if (end <= start || (uint64_t)end > copier->end || (uint64_t)(start | end) % PAGE != 0)
            return error_set(err, ERROR_INTERNAL, "the VMM wrote something other than its pages");
        copier->runs[copier->run_count++] = (struct run){(uint64_t)start, (uint64_t)end, 0};
        copier->next = (uint64_t)end;
    }
    return 0;
}

static enum action judge_page(const char *fresh, const char *stored)
{
    static const char zeros[PAGE];
    if (memcmp(fresh, stored, PAGE) == 0)
        return KEEP;
    return memcmp(fresh, zeros, PAGE) == 0 ? PUNCH : WRITE;
}

static int apply(struct copier *copier, enum action action, const char *data, size_t size,
                 off_t offset, struct error *err)
{
    if (action == WRITE) {
        copier->written += size;
        return io_pwrite_all(copier->target_fd, data, size, offset, err);
    }
    if (action == PUNCH && fallocate(copier->target_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                     offset, (off_t)size) < 0)
        return error_errno(err, errno, "punch a hole");
    return 0;
}

static int copy_chunk(struct copier *copier, uint64_t address, size_t size, struct error *err)
{
    off_t offset = (off_t)(address - copier->address);
    if (io_pread_all(copier->source->memory_fd, copier->fresh, size, (off_t)address, err) < 0)
        return error_wrap(err, "read the guest's memory");
    if (io_pread_all(copier->target_fd, copier->stored, size, offset, err) < 0)
        return -1;

    /* Neighbours that need the same action get it together. */
    size_t start = 0;
    enum action action = KEEP;
    for (size_t at = 0; at <= size; at += PAGE) {
        enum action next = at < size ? judge_page(copier->fresh + at, copier->stored + at) : KEEP;
        if (next == action)
            continue;
        if (apply(copier, action, copier->fresh + start, at - start, offset + (off_t)start, err) <
            0)
            return -1;
        start = at;
        action = next;
    }
    return 0;
}

static int copy_runs(struct copier *copier, struct error *err)
{
    const struct run *end = copier->runs + copier->run_count;
    /* A clone has no page cache of its own yet. Asking for all runs first overlaps their reads. */
    for (const struct run *run = copier->runs; run < end; run++)
        (void)posix_fadvise(copier->target_fd, (off_t)(run->start - copier->address),
                            (off_t)(run->end - run->start), POSIX_FADV_WILLNEED);
    for (const struct run *run = copier->runs; run < end; run++)
        for (uint64_t at = run->start; at < run->end; at += CHUNK)
            if (copy_chunk(copier, at, run->end - at < CHUNK ? run->end - at : CHUNK, err) < 0)
                return -1;
    return 0;
}

int dirty_merge(int diff_fd, uint64_t size, int target_fd, uint64_t *out_written, struct error *err)
{
    AUTO(drop_memory) struct copier *copier = calloc(1, sizeof(*copier));
    if (!copier)
        return error_no_memory(err);
    /* The file is read as if it were memory that starts at address zero. */
    const struct dirty_source source = {.pagemap_fd = -1, .memory_fd = diff_fd};
    copier->source = &source;
    copier->end = size;
    copier->target_fd = target_fd;

    (void)posix_fadvise(diff_fd, 0, 0, POSIX_FADV_RANDOM);
    (void)posix_fadvise(target_fd, 0, 0, POSIX_FADV_RANDOM);
    while (copier->next < copier->end)
        if (seek_for_runs(copier, err) < 0 || copy_runs(copier, err) < 0)
            return -1;
    *out_written = copier->written;
    return 0;
}

int dirty_copy(const struct dirty_source *source, uint64_t address, uint64_t size, int target_fd,
               uint64_t *out_written, struct error *err)
{
    if (address % PAGE != 0 || size % PAGE != 0 || address > INT64_MAX - size)
        return error_set(err, ERROR_INTERNAL, "the guest's memory is at an impossible address");
    AUTO(drop_memory) struct copier *copier = calloc(1, sizeof(*copier));
    if (!copier)
        return error_no_memory(err);
    copier->source = source;
    copier->address = copier->next = address;
    copier->end = address + size;
    copier->target_fd = target_fd;

    (void)posix_fadvise(target_fd, 0, 0, POSIX_FADV_RANDOM);
    while (copier->next < copier->end) {
        if ((source->no_scan || !scan_for_runs(copier)) && read_map_for_runs(copier, err) < 0)
            return -1;
        if (copy_runs(copier, err) < 0)
            return -1;
    }

    /* To the scan, a process that has died looks like one that changed nothing more. */
    if (io_pread_all(source->memory_fd, copier->fresh, 1, (off_t)address, err) < 0)
        return error_set(err, ERROR_UNAVAILABLE, "the VMM ended while its memory was being read");
    *out_written = copier->written;
    return 0;
}
