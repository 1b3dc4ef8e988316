#include "cli/host/checks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <pwd.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "cli/host/environment.h"
#include "cli/host/postgres.h"
#include "cli/host/process.h"
#include "cli/host/redis.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define PROC_FILE_MAX (4 * MIB)
#define PROGRAM_TIMEOUT_MS 30000
#define FREE_SPACE_LEAST (5 * GIB)
#define QEMU "qemu-system-x86_64"
#define QEMU_MAJOR_LEAST 8
#define QEMU_MINOR_LEAST 2

#define missing(err, ...) error_set(err, ERROR_PRECONDITION, __VA_ARGS__)

/* False too if the file cannot be read. */
static bool file_holds(const char *path, const char *text)
{
    struct error ignored;
    AUTO(buffer_free) struct buffer content = {0};
    return file_read(path, PROC_FILE_MAX, &content, &ignored) == 0 && strstr(content.data, text);
}

static int need_files(const char *folder, const char *const *names, struct error *err)
{
    for (char path[PATH_MAX]; *names; names++) {
        if (file_path(path, err, "%s/%s", folder, *names) < 0)
            return -1;
        if (access(path, F_OK) < 0)
            return error_errno(err, errno, "%s", path);
    }
    return 0;
}

static int need_user(const char *name, struct error *err)
{
    return getpwnam(name) ? 0 : missing(err, "there is no user \"%s\"", name);
}

/* A user other than root cannot open these; that is reported once, by check_root(). */
static int need_device(const char *path, struct error *err)
{
    AUTO(drop_fd) int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 || (errno == EACCES && geteuid() != 0) ? 0 : error_errno(err, errno, "%s", path);
}

/* Runs it with the PATH that the services get. */
static int exec_tool(const void *argv, struct error *err)
{
    return environment_export_path(err) < 0 ? -1 : process_exec(argv, err);
}

static int run_tool(const char *const *argv, const char *output_path, struct error *err)
{
    pid_t pid = process_spawn(exec_tool, argv, output_path, err);
    if (pid < 0)
        return -1;
    if (process_finish(pid, clock_now_ms() + PROGRAM_TIMEOUT_MS, err) < 0)
        return error_wrap(err, "run %s", argv[0]);
    return 0;
}

static int check_root(struct error *err)
{
    return geteuid() == 0 ? 0 : missing(err, "mounts, namespaces and VMs need root");
}

static int check_programs(struct error *err)
{
    static const char *const names[] = {
        "berth-supervisor", "berth-api",        "berth-vm",     "berth-network", "berth-volume",
        "berth-template",   "berth-credential", "berth-keeper", "berth-gateway", NULL,
    };
    return need_files(config_bin_dir(), names, err);
}

static int check_guest_files(struct error *err)
{
    static const char *const names[] = {"vmlinux", "initramfs.cpio", "base.ext4", "base.digest",
                                        NULL};
    return need_files(config_share_dir(), names, err);
}

static int check_kvm(struct error *err);
static int check_firecracker(struct error *err);

static bool expects_firecracker(void)
{
    struct error absent;
    const char *wanted = config_text("BERTH_VMM", "auto");
    return text_equal(wanted, "firecracker") ||
           (text_equal(wanted, "auto") && check_kvm(&absent) == 0 &&
            check_firecracker(&absent) == 0);
}

static int check_qemu(struct error *err)
{
    if (expects_firecracker())
        return 0;
    const char *program = config_text("BERTH_QEMU", QEMU);
    AUTO(drop_fd) int output = memfd_create("version", MFD_CLOEXEC);
    if (output < 0)
        return error_errno(err, errno, "make a file for the version");
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer text = {0};
    if (file_path(path, err, "/proc/%d/fd/%d", getpid(), output) < 0 ||
        run_tool((const char *[]){program, "--version", NULL}, path, err) < 0 ||
        file_read(path, PROC_FILE_MAX, &text, err) < 0)
        return -1;

    char *version = strstr(text.data, "version ");
    if (!version)
        return missing(err, "%s does not tell its version", program);
    long major = strtol(version + strlen("version "), &version, 10);
    long minor = *version == '.' ? strtol(version + 1, NULL, 10) : 0;
    if (major < QEMU_MAJOR_LEAST || (major == QEMU_MAJOR_LEAST && minor < QEMU_MINOR_LEAST))
        return missing(err, "QEMU is %ld.%ld, and %d.%d or later is needed", major, minor,
                       QEMU_MAJOR_LEAST, QEMU_MINOR_LEAST);
    return 0;
}

static int check_postgres(struct error *err)
{
    char programs[PATH_MAX];
    if (!environment_embed_postgres())
        return 0;
    return postgres_find_programs(programs, err) < 0 ? -1 : need_user(POSTGRES_USER, err);
}

static int check_redis(struct error *err)
{
    if (!environment_embed_redis())
        return 0;
    if (access(REDIS_PROGRAM, X_OK) < 0)
        return error_errno(err, errno, REDIS_PROGRAM);
    return need_user(REDIS_USER, err);
}

static int check_btrfs(struct error *err)
{
    /* A module is loaded by the first mount. */
    if (file_holds("/proc/filesystems", "\tbtrfs\n") ||
        run_tool((const char *[]){"modprobe", "--dry-run", "btrfs", NULL}, "/dev/null", err) == 0)
        return 0;
    return missing(err, "the kernel has no btrfs");
}

static int check_btrfs_tools(struct error *err)
{
    return run_tool((const char *[]){"mkfs.btrfs", "--version", NULL}, "/dev/null", err);
}

static int check_loop(struct error *err)
{
    return need_device("/dev/loop-control", err);
}

static int check_tun(struct error *err)
{
    return need_device("/dev/net/tun", err);
}

static int exec_in_namespaces(const void *context, struct error *err)
{
    if (unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWPID) < 0)
        return error_errno(err, errno, "make namespaces");
    return process_exec((const char *[]){"/bin/true", NULL}, err);
}

static int check_namespaces(struct error *err)
{
    if (geteuid() != 0)
        return need_files("/proc/self/ns", (const char *[]){"net", "mnt", "pid", NULL}, err);
    pid_t pid = process_spawn(exec_in_namespaces, NULL, "/dev/null", err);
    return pid < 0 ? -1 : process_finish(pid, clock_now_ms() + PROGRAM_TIMEOUT_MS, err);
}

/* Asks for the rule set's generation number, which is the least that nftables can answer. */
static int check_nftables(struct error *err)
{
    struct {
        struct nlmsghdr header;
        struct nfgenmsg body;
    } request = {.header = {
                     .nlmsg_len = sizeof(request),
                     .nlmsg_type = NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN,
                     .nlmsg_flags = NLM_F_REQUEST,
                 }};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr failure;
    } reply;
    AUTO(drop_fd) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
        recv(fd, &reply, sizeof(reply), 0) < 0)
        return error_errno(err, errno, "reach netfilter");
    if (reply.header.nlmsg_type == NLMSG_ERROR && geteuid() == 0)
        return error_errno(err, -reply.failure.error, "reach nftables");
    return 0;
}

static int check_cgroups(struct error *err)
{
    static const char *const controllers[] = {"memory", "cpu", "pids"};
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        char version_1[PATH_MAX];
        text_format(version_1, sizeof(version_1), "/sys/fs/cgroup/%s/tasks", controllers[i]);
        if (access(version_1, F_OK) < 0 &&
            !file_holds("/sys/fs/cgroup/cgroup.controllers", controllers[i]))
            return missing(err, "/sys/fs/cgroup has no %s controller", controllers[i]);
    }
    return 0;
}

static int check_seccomp(struct error *err)
{
    return prctl(PR_GET_SECCOMP) < 0 ? missing(err, "the kernel has no seccomp") : 0;
}

static int check_kvm(struct error *err)
{
    if (!file_holds("/proc/cpuinfo", " vmx") && !file_holds("/proc/cpuinfo", " svm"))
        (void)missing(err, "the CPU offers neither vmx nor svm");
    else if (need_device("/dev/kvm", err) == 0)
        return 0;
    return error_wrap(err, "guests will be emulated, which is slow and no security boundary");
}

static int need_program(const char *key, const char *name, struct error *err)
{
    char installed[PATH_MAX];
    if (file_path(installed, err, "%s/%s", config_share_dir(), name) < 0)
        return -1;
    const char *path = config_text(key, installed);
    return access(path, X_OK) == 0 ? 0 : error_errno(err, errno, "%s", path);
}

static int check_firecracker(struct error *err)
{
    if (need_program("BERTH_FIRECRACKER", "firecracker", err) < 0)
        return -1;
    return need_program("BERTH_JAILER", "jailer", err);
}

static int check_space(struct error *err)
{
    char path[PATH_MAX];
    TEXT_COPY(path, config_node_dir());
    struct statvfs disk;
    for (char *folder = path; statvfs(folder, &disk) < 0; folder = dirname(folder)) {
        if (text_equal(folder, "/"))
            return error_errno(err, errno, "measure the disk");
    }
    char size[QUANTITY_TEXT_SIZE];
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (available < FREE_SPACE_LEAST)
        return missing(err, "only %s is free for %s", quantity_format_bytes(available, size),
                       config_node_dir());
    return 0;
}

static int check_localhost(struct error *err)
{
    if (file_holds("/etc/nsswitch.conf", " myhostname") ||
        file_holds("/etc/nsswitch.conf", " resolve") ||
        file_holds("/etc/resolv.conf", "nameserver 127.0.0.53"))
        return 0;
    return missing(err, "Python and Node may not find *.localhost, where sandboxes' ports are");
}

#define NOT_IN_A_CONTAINER "run Berth on the host, or in a privileged container"

const struct check checks[] = {
    {"root", check_root, "run it with sudo", false},
    {"programs", check_programs, "install Berth again with scripts/up", false},
    {"guest files", check_guest_files, "run scripts/up, or correct BERTH_SHARE_DIR", false},
    {"qemu", check_qemu, "apt-get install -t bookworm-backports qemu-system-x86", false},
    {"postgresql", check_postgres, "apt-get install postgresql, or set BERTH_DATABASE_URL", false},
    {"redis", check_redis, "apt-get install redis-server, or set BERTH_REDIS_URL", false},
    {"btrfs", check_btrfs, "use a kernel with CONFIG_BTRFS_FS, such as Debian's", false},
    {"btrfs tools", check_btrfs_tools, "apt-get install btrfs-progs", false},
    {"loop devices", check_loop, "modprobe loop; " NOT_IN_A_CONTAINER, false},
    {"tap devices", check_tun, "modprobe tun; " NOT_IN_A_CONTAINER, false},
    {"namespaces", check_namespaces, NOT_IN_A_CONTAINER, false},
    {"nftables", check_nftables, "modprobe nf_tables; " NOT_IN_A_CONTAINER, false},
    {"cgroups", check_cgroups, "mount cgroups with the memory, cpu and pids controllers", false},
    {"seccomp", check_seccomp, "use a kernel with CONFIG_SECCOMP_FILTER, such as Debian's", false},
    {"kvm", check_kvm,
     "turn on virtualisation in the firmware, or nested virtualisation for this VM", true},
    {"firecracker", check_firecracker,
     "with KVM, run scripts/install-firecracker, or set BERTH_FIRECRACKER and BERTH_JAILER", true},
    {"localhost names", check_localhost, "apt-get install libnss-myhostname", true},
    {"disk space", check_space, "free at least 5G, or put BERTH_HOME on a larger disk", true},
};

const size_t check_count = COUNT_OF(checks);
