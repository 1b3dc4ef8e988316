#include "services/vm/drivers/firecracker/setup.h"

#include "lib/config/config.h"
#include "lib/guestnet/guestnet.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/drivers/firecracker/jail.h"
#include "services/vm/drivers/self_test.h"

#define DRIVE_COUNT (1 + VMM_PLACEHOLDER_DRIVES)
#define NAME_SIZE 32
#define RATE_MOST (1024 * GIB)
#define LINK_PATH "/network-interfaces/"

/* A panic reboots at once, by the keyboard's controller, which ends Firecracker. Huge pages would
 * make a few changed bytes into 2 MiB of snapshot. Free pages are reported from 128 KiB up. */
#define KERNEL_ARGUMENTS                                                                           \
    "console=ttyS0 quiet panic=-1 reboot=k i8042.nokbd i8042.noaux swiotlb=noforce "               \
    "transparent_hugepage=madvise page_reporting.page_reporting_order=5"

struct drive {
    char id[NAME_SIZE];
    char file[NAME_SIZE];
    char path[2 * NAME_SIZE]; /* in the API */
};

static struct drive drive_at(size_t number)
{
    struct drive drive = {.id = "root", .file = JAIL_DISK};
    if (number > 0) {
        (void)text_format(drive.id, sizeof(drive.id), "volume%zu", number - 1);
        (void)text_format(drive.file, sizeof(drive.file), JAIL_VOLUME, number - 1);
    }
    (void)text_format(drive.path, sizeof(drive.path), "/drives/%s", drive.id);
    return drive;
}

/* Nested guests would open more of KVM, so vmx and svm are hidden. */
static json_t *cpu_template(void)
{
    const char *leaf = "{s:s, s:s, s:i, s:[{s:s, s:s}]}";
    json_t *vmx = json_pack(leaf, "leaf", "0x1", "subleaf", "0x0", "flags", 0, "modifiers",
                            "register", "ecx", "bitmap", "0bxxxxxxxxxxxxxxxxxxxxxxxxxx0xxxxx");
    json_t *svm = json_pack(leaf, "leaf", "0x80000001", "subleaf", "0x0", "flags", 0, "modifiers",
                            "register", "ecx", "bitmap", "0bxxxxxxxxxxxxxxxxxxxxxxxxxxxxx0xx");
    return json_pack("{s:[o, o]}", "cpuid_modifiers", vmx, svm);
}

static int add_machine(struct fc_api *api, const struct vmm_vm *vm, struct error *err)
{
    json_t *machine = json_pack("{s:i, s:i, s:b}", "vcpu_count", (int)vm->cpus, "mem_size_mib",
                                (int)(vm->memory_bytes / MIB), "track_dirty_pages", true);
    if (fc_api_send(api, "PUT", "/machine-config", machine, err) < 0 ||
        fc_api_send(api, "PUT", "/cpu-config", cpu_template(), err) < 0)
        return -1;
    json_t *source =
        json_pack("{s:s, s:s*, s:s}", "kernel_image_path", JAIL_KERNEL, "initrd_path",
                  vm->disk_path ? JAIL_INITRAMFS : NULL, "boot_args",
                  vm->disk_path ? KERNEL_ARGUMENTS : KERNEL_ARGUMENTS SELF_TEST_KERNEL_ARGUMENTS);
    return fc_api_send(api, "PUT", "/boot-source", source, err);
}

/* The guest names drives in this order. None is called the root, as the agent mounts that. */
static int add_drives(struct fc_api *api, struct error *err)
{
    for (size_t number = 0; number < DRIVE_COUNT; number++) {
        struct drive drive = drive_at(number);
        json_t *body =
            json_pack("{s:s, s:s, s:b, s:b, s:s}", "drive_id", drive.id, "path_on_host", drive.file,
                      "is_root_device", false, "is_read_only", false, "cache_type", "Writeback");
        if (fc_api_send(api, "PUT", drive.path, body, err) < 0)
            return -1;
    }
    return 0;
}

static int add_links(struct fc_api *api, struct error *err)
{
    json_t *egress = json_pack("{s:s, s:s, s:s}", "iface_id", GUESTNET_EGRESS_TAP, "host_dev_name",
                               GUESTNET_EGRESS_TAP, "guest_mac", GUESTNET_EGRESS_GUEST_MAC);
    if (fc_api_send(api, "PUT", LINK_PATH GUESTNET_EGRESS_TAP, egress, err) < 0)
        return -1;
    json_t *control = json_pack("{s:s, s:s, s:s, s:i}", "iface_id", GUESTNET_CONTROL_TAP,
                                "host_dev_name", GUESTNET_CONTROL_TAP, "guest_mac",
                                GUESTNET_CONTROL_GUEST_MAC, "mtu", GUESTNET_CONTROL_MTU);
    return fc_api_send(api, "PUT", LINK_PATH GUESTNET_CONTROL_TAP, control, err);
}

/* It is never inflated: it is there for the guest to report free pages on. */
static int add_balloon(struct fc_api *api, struct error *err)
{
    json_t *body = json_pack("{s:i, s:b, s:b}", "amount_mib", 0, "deflate_on_oom", false,
                             "free_page_reporting", true);
    return fc_api_send(api, "PUT", "/balloon", body, err);
}

int setup_boot(struct fc_api *api, const struct vmm_vm *vm, struct error *err)
{
    if (add_machine(api, vm, err) < 0)
        return -1;
    if (vm->disk_path &&
        (add_drives(api, err) < 0 || add_links(api, err) < 0 || add_balloon(api, err) < 0))
        return -1;
    return fc_api_send(api, "PUT", "/actions", json_pack("{s:s}", "action_type", "InstanceStart"),
                       err);
}

int setup_restore(struct fc_api *api, struct error *err)
{
    json_t *body = json_pack("{s:s, s:{s:s, s:s}, s:b, s:b}", "snapshot_path", JAIL_STATE,
                             "mem_backend", "backend_type", "File", "backend_path", JAIL_MEMORY,
                             "track_dirty_pages", true, "resume_vm", true);
    if (fc_api_send(api, "PUT", "/snapshot/load", body, err) == 0)
        return 0;
    if (err->kind == ERROR_INTERNAL)
        err->kind = ERROR_PRECONDITION; /* the snapshot is of no use, but the disk may boot */
    return -1;
}

static int read_rate(const char *key, uint64_t *out, struct error *err)
{
    if (config_bytes(key, 0, out, err) < 0)
        return -1;
    return *out > RATE_MOST ? error_set(err, ERROR_INVALID, "%s must be at most 1T", key) : 0;
}

int setup_read_limits(struct setup_limits *out, struct error *err)
{
    if (read_rate("BERTH_DISK_BANDWIDTH", &out->disk_bytes, err) < 0 ||
        read_rate("BERTH_LINK_BANDWIDTH", &out->network_bytes, err) < 0)
        return -1;
    return config_count("BERTH_DISK_IOPS", 0, 0, UINT32_MAX, &out->disk_operations, err);
}

/* A bucket of size zero is no limit. */
static json_t *limiter(uint64_t bytes, uint64_t operations)
{
    return json_pack("{s:{s:I, s:i}, s:{s:I, s:i}}", "bandwidth", "size", (json_int_t)bytes,
                     "refill_time", 1000, "ops", "size", (json_int_t)operations, "refill_time",
                     1000);
}

int setup_limit(struct fc_api *api, struct error *err)
{
    struct setup_limits limits;
    if (setup_read_limits(&limits, err) < 0)
        return -1;
    for (size_t number = 0; number < DRIVE_COUNT; number++) {
        struct drive drive = drive_at(number);
        json_t *body = json_pack("{s:s, s:o}", "drive_id", drive.id, "rate_limiter",
                                 limiter(limits.disk_bytes, limits.disk_operations));
        if (fc_api_send(api, "PATCH", drive.path, body, err) < 0)
            return -1;
    }
    json_t *body = json_pack("{s:s, s:o, s:o}", "iface_id", GUESTNET_EGRESS_TAP, "rx_rate_limiter",
                             limiter(limits.network_bytes, 0), "tx_rate_limiter",
                             limiter(limits.network_bytes, 0));
    return fc_api_send(api, "PATCH", LINK_PATH GUESTNET_EGRESS_TAP, body, err);
}

int setup_refresh_drive(struct fc_api *api, size_t number, struct error *err)
{
    struct drive drive = drive_at(number);
    json_t *body = json_pack("{s:s, s:s}", "drive_id", drive.id, "path_on_host", drive.file);
    return fc_api_send(api, "PATCH", drive.path, body, err);
}
