#include "services/vm/drivers/firecracker/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/io.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/drivers/firecracker/jail.h"
#include "services/vm/drivers/firecracker/setup.h"
#include "services/vm/drivers/probe.h"
#include "services/vm/drivers/self_test.h"

#define PAGE ((off_t)4096)
/* The first release that can tell a guest its link's MTU. */
#define MINOR_LEAST 16

/* Returns what follows `prefix` on the first line that the program prints, or NULL. */
static const char *ask(char *program, char *option, const char *prefix, struct arena *arena,
                       struct error *err)
{
    char *answer = probe_ask(program, option, NULL, arena, err);
    if (!answer)
        return NULL;
    answer[strcspn(answer, "\n")] = '\0';
    const char *rest = text_after(answer, prefix);
    if (!rest)
        error_record(err, ERROR_UNSUPPORTED, "%s %s does not say \"%s\"", program, option, prefix);
    return rest;
}

static int find_program(const char *key, const char *name, struct arena *arena, char **out,
                        struct error *err)
{
    *out = (char *)config_text(key, arena_printf(arena, "%s/%s", config_share_dir(), name));
    if (!*out)
        return error_no_memory(err);
    if (**out != '/')
        return error_set(err, ERROR_INVALID, "%s must be an absolute path", key);
    if (access(*out, X_OK) < 0)
        return error_set(err, ERROR_UNSUPPORTED, "there is no program %s: run scripts/up or set %s",
                         *out, key);
    return 0;
}

static int read_versions(struct vmm_host *host, const struct jail_programs *programs,
                         struct arena *arena, struct error *err)
{
    host->version = ask(programs->firecracker, "--version", "Firecracker v", arena, err);
    const char *jailer =
        host->version ? ask(programs->jailer, "--version", "Jailer v", arena, err) : NULL;
    if (!jailer)
        return -1;
    if (!text_equal(jailer, host->version))
        return error_set(err, ERROR_UNSUPPORTED, "Firecracker is %s, but its jailer is %s",
                         host->version, jailer);
    const char *minor = text_after(host->version, "1.");
    if (!minor || strtol(minor, NULL, 10) < MINOR_LEAST)
        return error_set(err, ERROR_UNSUPPORTED, "Firecracker is %s; install 1.%d or a later 1.x",
                         host->version, MINOR_LEAST);

    const char *format = ask(programs->firecracker, "--snapshot-version", "v", arena, err);
    if (!format)
        return -1;
    host->state_format =
        arena_printf(arena, "Firecracker snapshot %s, devices %d", format, SETUP_DEVICES_VERSION);
    return host->state_format ? 0 : error_no_memory(err);
}

/* Firecracker tells which pages changed only by leaving holes between them. A file system that
 * rounds holes off would have zeros taken for the guest's memory. */
static int check_holes(struct error *err)
{
    char page[PAGE];
    memset(page, 1, sizeof(page));
    const char *folder = config_node_dir();
    AUTO(drop_fd) int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, 4 * MIB) < 0 || io_pwrite_all(fd, page, PAGE, PAGE, err) < 0 ||
        fsync(fd) < 0 || lseek(fd, 0, SEEK_DATA) != PAGE || lseek(fd, PAGE, SEEK_HOLE) != 2 * PAGE)
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s cannot hold a file with holes of 4 KiB: use ext4, XFS or btrfs",
                         folder);
    return 0;
}

int firecracker_probe(struct vmm_host *host, struct arena *arena, struct error *err)
{
    struct jail_programs *programs = arena_alloc(arena, 1, sizeof(*programs));
    if (!programs)
        return error_no_memory(err);
    host->details = programs;
    struct setup_limits limits;
    if (setup_read_limits(&limits, err) < 0 || probe_cpu(err) < 0 ||
        find_program("BERTH_FIRECRACKER", "firecracker", arena, &programs->firecracker, err) < 0 ||
        find_program("BERTH_JAILER", "jailer", arena, &programs->jailer, err) < 0 ||
        read_versions(host, programs, arena, err) < 0 || check_holes(err) < 0)
        return -1;
    return self_test_run(host, (const char *[]){programs->firecracker, programs->jailer, NULL},
                         err);
}
