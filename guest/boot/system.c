#include "guest/boot/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"

#define MODULES "/modules"
#define NEW_ROOT "/sysroot"
#define ROOT_WAIT_MS 30000
#define PLAIN (MS_NOSUID | MS_NODEV)

struct file_system {
    const char *type;
    const char *path;
    unsigned long flags;
    const char *options;
};

static const struct file_system devices = {"devtmpfs", "/dev", MS_NOSUID, "mode=0755"};

static const struct file_system file_systems[] = {
    {"proc", "/proc", PLAIN | MS_NOEXEC, NULL},
    {"sysfs", "/sys", PLAIN | MS_NOEXEC, NULL},
    {"devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=0620,ptmxmode=0666"},
    {"tmpfs", "/dev/shm", PLAIN, "mode=1777"},
    {"mqueue", "/dev/mqueue", PLAIN | MS_NOEXEC, NULL},
    {"tmpfs", "/run", PLAIN, "mode=0755,size=20%"},
    {"tmpfs", "/run/lock", PLAIN | MS_NOEXEC, "mode=1777,size=5m"},
    /* Without the option, each command would wait out an RCU grace period to join its cgroup. */
    {"cgroup2", SYSTEM_CGROUP_ROOT, PLAIN | MS_NOEXEC, "favordynmods"},
};

static const char *const device_links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

/* Opening one of these loads its module, which nothing else would do without udev. */
static const struct {
    const char *path;
    mode_t mode;
    unsigned minor;
} modular_devices[] = {
    {"/dev/fuse", 0666, 229},
    {"/dev/loop-control", 0660, 237},
    {"/dev/net/tun", 0666, 200},
};

static const char *const kernel_settings[][2] = {
    /* A command is known by its pid after it has ended, so pids should not come round soon. */
    {"/proc/sys/kernel/pid_max", "4194304"},
    /* A report of the kernel's memory for each kill would take seconds on a serial console. */
    {"/proc/sys/vm/oom_dump_tasks", "0"},
};

static int mount_file_system(const struct file_system *system, struct error *err)
{
    struct stat info;
    if (lstat(system->path, &info) == 0 && !S_ISDIR(info.st_mode))
        (void)unlink(system->path);
    (void)mkdir(system->path, 0755);
    if (mount(system->type, system->path, system->type, system->flags, system->options) < 0)
        return error_errno(err, errno, "mount %s", system->path);
    return 0;
}

static void load_module(const char *name)
{
    struct error err;
    char path[PATH_MAX];
    if (name[0] == '.' || file_path(path, &err, MODULES "/%s", name) < 0)
        return;
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
        log_warn("load %s: %s", name, strerrordesc_np(errno));
    (void)unlink(path); /* the initramfs is memory */
}

/* A module that is missing or fails shows later, if it matters, as a missing device. */
static void load_modules(void)
{
    struct dirent **entries = NULL;
    int count = scandir(MODULES, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        load_module(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

static int enter_root_disk(struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + ROOT_WAIT_MS;
    while (access(SYSTEM_ROOT_DEVICE, F_OK) < 0 && clock_now_ms() < deadline_ms)
        clock_sleep_ms(10);

    /* Access times would be writes that every snapshot has to store. */
    (void)mkdir(NEW_ROOT, 0755);
    if (mount(SYSTEM_ROOT_DEVICE, NEW_ROOT, "ext4", MS_NOATIME, SYSTEM_EXT4_OPTIONS) < 0)
        return error_errno(err, errno, "mount the root disk");
    (void)umount2(devices.path, MNT_DETACH);
    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return error_errno(err, errno, "enter the root disk");
    return 0;
}

static void add_devices(void)
{
    for (size_t i = 0; i < COUNT_OF(device_links); i++) {
        if (symlink(device_links[i][0], device_links[i][1]) < 0)
            log_warn("link %s: %s", device_links[i][1], strerrordesc_np(errno));
    }
    (void)mkdir("/dev/net", 0755);
    for (size_t i = 0; i < COUNT_OF(modular_devices); i++) {
        (void)mknod(modular_devices[i].path, S_IFCHR,
                    makedev(MISC_MAJOR, modular_devices[i].minor));
        (void)chmod(modular_devices[i].path, modular_devices[i].mode);
    }
}

static void set_defaults(void)
{
    struct error err;
    for (size_t i = 0; i < COUNT_OF(kernel_settings); i++) {
        if (file_write_text(kernel_settings[i][0], kernel_settings[i][1], &err) < 0)
            log_warn("%s", err.message);
    }
    if (mkdir("/tmp", 0755) == 0)
        (void)chmod("/tmp", 01777);
    /* Commands inherit this. */
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = 65536, .rlim_max = 1048576});
}

/* With no /dev/console in the initramfs the kernel opens nothing, and the agent's first descriptors
 * would take the standard numbers. */
static void open_console(void)
{
    int fd;
    do
        fd = open("/dev/console", O_RDWR | O_NOCTTY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    drop_fd(&fd);
}

int system_start(struct error *err)
{
    if (mount_file_system(&devices, err) < 0)
        return -1;
    open_console();
    load_modules();
    if (enter_root_disk(err) < 0 || mount_file_system(&devices, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(file_systems); i++) {
        if (mount_file_system(&file_systems[i], err) < 0)
            log_warn("%s", err->message);
    }
    add_devices();
    set_defaults();
    return 0;
}
