#include "services/vm/host.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/config/config.h"
#include "lib/crypto/crypto.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/machine.h"

static int digest(const void *data, size_t size, struct arena *arena, char **out_hex,
                  struct error *err)
{
    *out_hex = arena_alloc(arena, CRYPTO_HASH_TEXT_SIZE, 1);
    return *out_hex ? crypto_sha256_hex(data, size, *out_hex, err) : error_no_memory(err);
}

static int digest_guest_file(const char *path, struct arena *arena, char **out_hex,
                             struct error *err)
{
    struct stat info;
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, errno, "open %s", path);
    if (!(info.st_mode & S_IROTH))
        return error_set(err, ERROR_PRECONDITION,
                         "%s must be readable by all, as each VMM runs as a user of its own", path);
    void *content = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (content == MAP_FAILED)
        return error_errno(err, errno, "map %s", path);
    int result = digest(content, (size_t)info.st_size, arena, out_hex, err);
    (void)munmap(content, (size_t)info.st_size);
    return result;
}

/* The first processor's value for a key of /proc/cpuinfo, or "". */
static char *cpu_field(const char *cpuinfo, const char *key, struct arena *arena)
{
    const char *heading = arena_printf(arena, "\n%s\t", key);
    const char *line = heading ? strstr(cpuinfo, heading) : NULL;
    const char *colon = line ? strchr(line, ':') : NULL;
    char *value = colon ? arena_copy(arena, colon + 1, strcspn(colon + 1, "\n")) : NULL;
    return value ? text_trim(value) : "";
}

static int describe_cpu(struct host *host, struct arena *arena, char **out_flags, struct error *err)
{
    AUTO(buffer_free) struct buffer cpuinfo = {0};
    if (file_read("/proc/cpuinfo", 16 * MIB, &cpuinfo, err) < 0)
        return -1;
    /* The model matters under emulation too, where a guest keeps time by the host's TSC. */
    Berth__V1__MachineInfo *machine = &host->machine;
    machine->cpu_model = arena_printf(
        arena, "%s (family %s, model %s)", cpu_field(cpuinfo.data, "model name", arena),
        cpu_field(cpuinfo.data, "cpu family", arena), cpu_field(cpuinfo.data, "model", arena));
    *out_flags = host->vmm.driver->emulated ? "" : cpu_field(cpuinfo.data, "flags", arena);

    char *rest = arena_strdup(arena, *out_flags);
    machine->cpu_features = arena_alloc(arena, strlen(*out_flags) + 1, sizeof(char *));
    if (arena->failed)
        return error_no_memory(err);
    for (char *flag; (flag = strsep(&rest, " ")) && *flag;)
        machine->cpu_features[machine->n_cpu_features++] = flag;
    return 0;
}

static int identify(struct host *host, struct arena *arena, struct error *err)
{
    Berth__V1__MachineInfo *machine = &host->machine;
    machine->version = MACHINE_INFO_VERSION;
    machine->vmm = (char *)host->vmm.driver->name;
    machine->vmm_version = (char *)host->vmm.version;
    machine->state_format = (char *)host->vmm.state_format;
    char *flags = NULL;
    char *agent_digest = NULL;
    if (describe_cpu(host, arena, &flags, err) < 0 ||
        digest_guest_file(host->vmm.kernel_path, arena, &machine->kernel_digest, err) < 0 ||
        digest_guest_file(host->vmm.initramfs_path, arena, &agent_digest, err) < 0)
        return -1;

    const char *all = arena_printf(arena, "%s\n%s\n%s\n%s\n%s\n%s\n%s\n", machine->vmm,
                                   machine->vmm_version, machine->state_format, machine->cpu_model,
                                   flags, machine->kernel_digest, agent_digest);
    if (!all)
        return error_no_memory(err);
    return digest(all, strlen(all), arena, &host->summary.fingerprint, err);
}

int host_probe(struct host *host, struct arena *arena, struct error *err)
{
    *host = (struct host){
        .vmm.kernel_path = arena_printf(arena, "%s/vmlinux", config_share_dir()),
        .vmm.initramfs_path = arena_printf(arena, "%s/initramfs.cpio", config_share_dir()),
        .summary = BERTH__V1__HOST__INIT,
        .machine = BERTH__V1__MACHINE_INFO__INIT,
    };
    if (arena->failed)
        return error_no_memory(err);
    const char *reason = NULL;
    if (vmm_choose(config_text("BERTH_VMM", "auto"), &host->vmm, arena, &reason, err) < 0 ||
        identify(host, arena, err) < 0)
        return -1;

    host->summary.vmm = (char *)host->vmm.driver->name;
    host->summary.reason = (char *)reason;
    host->summary.emulated = host->vmm.driver->emulated;
    host->summary.cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    host->summary.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    return 0;
}
