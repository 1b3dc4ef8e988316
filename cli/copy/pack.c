#include "cli/copy/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>

#include "cli/copy/libarchive.h"
#include "cli/dockerignore.h"
#include "cli/output.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"

#define BLOCK_SIZE (64 * 1024)

struct packer {
    struct libarchive lib;
    struct archive *archive;
    struct archive_entry *entry;
    struct archive_entry_linkresolver *links;
    FTS *walk;
    const struct dockerignore *ignore;
    pack_sink sink;
    void *context;
    struct error *err;
    bool failed; /* `err` is filled */
};

static la_ssize_t write_block(struct archive *archive, void *context, const void *data, size_t size)
{
    struct packer *packer = context;
    packer->failed = packer->failed || packer->sink(packer->context, data, size, packer->err) < 0;
    return packer->failed ? -1 : (la_ssize_t)size;
}

static int archive_failure(struct packer *packer, const char *path)
{
    if (packer->failed)
        return -1;
    const char *cause = packer->lib.archive_error_string(packer->archive);
    return error_set(packer->err, ERROR_INTERNAL, "pack %s: %s", path, cause ? cause : "failed");
}

static int add_content(struct packer *packer, const FTSENT *node)
{
    AUTO(drop_fd) int fd = open(node->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(packer->err, errno, "read %s", node->fts_path);
    for (off_t left = node->fts_statp->st_size; left > 0;) {
        char data[BLOCK_SIZE];
        size_t size = left < BLOCK_SIZE ? (size_t)left : sizeof(data);
        ssize_t count = io_read_full(fd, data, size, CLOCK_NEVER, packer->err);
        if (count < 0)
            return error_wrap(packer->err, "%s", node->fts_path);
        if ((size_t)count < size)
            return error_set(packer->err, ERROR_CONFLICT, "%s shrank while it was read",
                             node->fts_path);
        if (packer->lib.archive_write_data(packer->archive, data, size) < 0)
            return archive_failure(packer, node->fts_path);
        left -= count;
    }
    return 0;
}

static int add_entry(struct packer *packer, const FTSENT *node, const char *name)
{
    const struct libarchive *lib = &packer->lib;
    struct archive_entry *entry = lib->archive_entry_clear(packer->entry);
    /* This host's users mean nothing in a guest. */
    struct stat status = *node->fts_statp;
    status.st_uid = status.st_gid = 0;
    lib->archive_entry_copy_stat(entry, &status);
    lib->archive_entry_copy_pathname(entry, name);
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = "";
        if (readlink(node->fts_path, target, sizeof(target) - 1) < 0)
            return error_errno(packer->err, errno, "read the link %s", node->fts_path);
        lib->archive_entry_copy_symlink(entry, target);
    }
    struct archive_entry *unused;
    lib->archive_entry_linkify(packer->links, &entry, &unused);
    if (lib->archive_write_header(packer->archive, entry) < ARCHIVE_WARN)
        return archive_failure(packer, node->fts_path);
    bool has_content = S_ISREG(status.st_mode) && !lib->archive_entry_hardlink(entry);
    return has_content ? add_content(packer, node) : 0;
}

static int add_node(struct packer *packer, FTSENT *node, const char *folder, const char *name)
{
    const char *below = node->fts_path + strnlen(node->fts_path, strlen(folder));
    below += strspn(below, "/");
    bool is_folder = node->fts_info == FTS_D || node->fts_info == FTS_DNR;
    if (packer->ignore && dockerignore_leaves_out(packer->ignore, below, is_folder))
        return fts_set(packer->walk, node, FTS_SKIP);
    if (node->fts_info == FTS_DNR || node->fts_info == FTS_ERR || node->fts_info == FTS_NS)
        return error_errno(packer->err, node->fts_errno, "read %s", node->fts_path);
    if (node->fts_info == FTS_DP || (node->fts_level == FTS_ROOTLEVEL && !name))
        return 0;
    if (node->fts_info == FTS_DEFAULT) {
        output_note("left out %s: it is no file, folder or link", node->fts_path);
        return 0;
    }
    char path[PATH_MAX];
    if (file_path(path, packer->err, "%s%s%s", name ? name : "", name && *below ? "/" : "", below) <
        0)
        return -1;
    return add_entry(packer, node, path);
}

static int packer_open(struct packer *packer, const char *folder)
{
    const struct libarchive *lib = &packer->lib;
    if (libarchive_load(&packer->lib, packer->err) < 0)
        return -1;
    packer->archive = lib->archive_write_new();
    packer->entry = lib->archive_entry_new();
    packer->links = lib->archive_entry_linkresolver_new();
    if (!packer->archive || !packer->entry || !packer->links)
        return error_no_memory(packer->err);
    lib->archive_entry_linkresolver_set_strategy(packer->links, ARCHIVE_FORMAT_TAR);
    /* GNU's format keeps names as bytes, where pax would want them in a known encoding. */
    if (lib->archive_write_set_format_gnutar(packer->archive) != ARCHIVE_OK ||
        lib->archive_write_set_bytes_per_block(packer->archive, BLOCK_SIZE) != ARCHIVE_OK ||
        lib->archive_write_set_bytes_in_last_block(packer->archive, 1) != ARCHIVE_OK ||
        lib->archive_write_open(packer->archive, packer, NULL, write_block, NULL) != ARCHIVE_OK)
        return archive_failure(packer, folder);

    char *roots[] = {(char *)folder, NULL};
    packer->walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    return packer->walk ? 0 : error_errno(packer->err, errno, "read %s", folder);
}

static void packer_free(struct packer *packer)
{
    /* Freeing an open archive would end it as if it were whole. */
    packer->failed = true;
    if (packer->walk)
        fts_close(packer->walk);
    if (packer->links)
        packer->lib.archive_entry_linkresolver_free(packer->links);
    if (packer->entry)
        packer->lib.archive_entry_free(packer->entry);
    if (packer->archive)
        packer->lib.archive_write_free(packer->archive);
}

int pack_folder(const char *folder, const char *name, const struct dockerignore *ignore,
                pack_sink sink, void *context, struct error *err)
{
    AUTO(packer_free)
    struct packer packer = {.ignore = ignore, .sink = sink, .context = context, .err = err};
    if (packer_open(&packer, folder) < 0)
        return -1;
    for (FTSENT *node; (node = fts_read(packer.walk));) {
        if (add_node(&packer, node, folder, name) < 0)
            return -1;
    }
    if (errno != 0)
        return error_errno(err, errno, "read %s", folder);
    if (packer.lib.archive_write_close(packer.archive) != ARCHIVE_OK || packer.failed)
        return archive_failure(&packer, folder);
    return 0;
}
