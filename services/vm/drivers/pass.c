#include "services/vm/drivers/pass.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define HOST_FOLDER "/run/berth-self-tests"

/* Neither the path nor the inode, so that a copy made by installing counts as the same file. */
static int describe_file(const char *path, struct buffer *out, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return error_errno(err, errno, "open %s", path);
    buffer_printf(out, "%jd %jd.%09ld\n", (intmax_t)info.st_size, (intmax_t)info.st_mtim.tv_sec,
                  info.st_mtim.tv_nsec);
    return 0;
}

int pass_describe(const struct vmm_host *host, const char *const *programs, struct pass *out,
                  struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "berth-self-test 2\n%s %s\n%s\n", host->driver->name, host->version,
                  host->state_format);
    for (; *programs; programs++)
        if (describe_file(*programs, &text, err) < 0)
            return -1;
    if (describe_file(host->kernel_path, &text, err) < 0 || file_read_boot_id(&text, err) < 0 ||
        buffer_check(&text, err) < 0)
        return -1;
    return crypto_sha256_hex(text.data, text.size, out->digest, err);
}

static int node_path(char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, "%s/vm/self-test.passed", config_node_dir());
}

static int host_path(const struct pass *pass, char out[PATH_MAX], struct error *err)
{
    return file_path(out, err, HOST_FOLDER "/%s", pass->digest);
}

bool pass_is_held(const struct pass *pass)
{
    struct error absent;
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer kept = {0};
    if (host_path(pass, path, &absent) == 0 && access(path, F_OK) == 0)
        return true;
    return node_path(path, &absent) == 0 && file_read(path, KIB, &kept, &absent) == 0 &&
           kept.size > 0 && text_equal(kept.data, pass->digest);
}

int pass_keep(const struct pass *pass, struct error *err)
{
    char path[PATH_MAX];
    struct error ignored; /* a container's /run may be read-only */
    if (file_make_folders(HOST_FOLDER, 0700, &ignored) == 0 && host_path(pass, path, &ignored) == 0)
        (void)file_replace(path, "", 0, 0600, false, &ignored);
    if (node_path(path, err) < 0)
        return -1;
    return file_replace(path, pass->digest, strlen(pass->digest), 0600, false, err);
}
