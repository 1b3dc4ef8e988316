#include "services/vm/drivers/qemu/command.h"

#include <inttypes.h>
#include <string.h>

#include "lib/guestnet/guestnet.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/vm/drivers/self_test.h"

#define MAX_ARGUMENTS 96
#define PLACEHOLDER_BYTES 4096
/* The guest finds devices from the highest bus down, and the root disk must come first. */
#define FIRST_BUS 23
#define CODE_LEAST (64 * MIB)
#define CODE_MOST (512 * MIB)

/* A panic reboots at once, which ends QEMU, and even an early one says why. Huge pages would make a
 * few changed bytes into 2 MiB of snapshot. */
#define KERNEL_ARGUMENTS                                                                           \
    "console=ttyS0 quiet earlyprintk=ttyS0 panic=-1 reboot=t pci=off i8042.nokbd i8042.noaux "     \
    "transparent_hugepage=madvise"
/* Calibrating the TSC under emulation can hang, and the defences cost time and protect nothing. */
#define EMULATED_KERNEL_ARGUMENTS                                                                  \
    " tsc=reliable tsc_early_khz=%" PRIu64 " no_timer_check mitigations=off init_on_alloc=0"       \
    " cryptomgr.notests"
/* A fifth level of page tables only slows emulation. So does the promise of fast string
 * instructions, on which a guest copies and clears its memory a byte at a time. */
#define EMULATED_CPU "max,la57=off,erms=off,fsrm=off"

struct command {
    struct arena *arena;
    char **argv;
    size_t count;
    int next_bus;
};

/* `value` may be NULL: for a flag, or because the arena failed. */
static void add(struct command *command, const char *option, const char *value)
{
    if (command->count + 2 > MAX_ARGUMENTS) {
        command->arena->failed = true;
        return;
    }
    command->argv[command->count++] = (char *)option;
    if (value)
        command->argv[command->count++] = (char *)value;
}

#define ADD_FORMAT(command, option, ...)                                                           \
    add(command, option, arena_printf((command)->arena, __VA_ARGS__))

/* In a list of options, a comma stands for itself only when doubled. */
static const char *escape(struct command *command, const char *path)
{
    char *escaped = arena_alloc(command->arena, 2 * strlen(path) + 1, 1);
    for (char *out = escaped; out && *path; path++) {
        *out++ = *path;
        if (*path == ',')
            *out++ = ',';
    }
    return escaped ? escaped : "";
}

/* A full buffer is thrown away whole, and a larger guest runs more code. */
uint64_t qemu_code_bytes(const struct vmm_host *host, const struct vmm_vm *vm)
{
    uint64_t bytes = host->driver->emulated ? vm->memory_bytes / 8 : 0;
    return bytes < CODE_LEAST ? CODE_LEAST : bytes > CODE_MOST ? CODE_MOST : bytes;
}

static void add_machine(struct command *command, const struct vmm_host *host,
                        const struct vmm_vm *vm, const struct qemu_wiring *wiring)
{
    bool emulated = host->driver->emulated;
    add(command, "-machine",
        "microvm,acpi=on,rtc=on,pit=on,pic=on,memory-backend=ram,suppress-vmdesc=on");
    if (emulated)
        ADD_FORMAT(command, "-accel", "tcg,tb-size=%" PRIu64, qemu_code_bytes(host, vm) / MIB);
    else
        add(command, "-accel", "kvm");
    /* Nested guests would open more of KVM. */
    add(command, "-cpu", emulated ? EMULATED_CPU : "host,vmx=off,svm=off");
    ADD_FORMAT(command, "-smp", "%" PRIu32, vm->cpus);
    add(command, "-nodefaults", NULL);
    add(command, "-no-user-config", NULL);
    add(command, "-no-reboot", NULL);
    add(command, "-display", "none");
    add(command, "-serial", wiring->console);
    add(command, "-sandbox",
        "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    add(command, "-global", "virtio-mmio.force-legacy=false");
    /* The device state is saved bare, without the sections that a migration would add. */
    add(command, "-global", "migration.send-configuration=off");
    add(command, "-global", "migration.announce-rounds=0");
}

/* Memory is anonymous, so no file is ever written through it. Merging equal pages across guests
 * would let one learn what another holds. */
static void add_boot(struct command *command, const struct vmm_host *host, const struct vmm_vm *vm,
                     const struct qemu_wiring *wiring)
{
    const struct qemu_details *details = host->details;
    ADD_FORMAT(command, "-object", "memory-backend-ram,id=ram,size=%" PRIu64 ",merge=off",
               vm->memory_bytes);
    add(command, "-kernel", wiring->kernel);
    if (wiring->disk)
        add(command, "-initrd", wiring->initramfs);
    const char *more = wiring->disk ? "" : SELF_TEST_KERNEL_ARGUMENTS;
    if (host->driver->emulated) {
        add(command, "-S", NULL);
        ADD_FORMAT(command, "-append", KERNEL_ARGUMENTS EMULATED_KERNEL_ARGUMENTS "%s",
                   details->tsc_khz, more);
    } else {
        ADD_FORMAT(command, "-append", KERNEL_ARGUMENTS "%s", more);
    }
}

/* The file is opened read-only and mapped privately. The kernel is in it already. */
static void add_restore(struct command *command, const struct vmm_vm *vm,
                        const struct qemu_wiring *wiring)
{
    ADD_FORMAT(command, "-object",
               "memory-backend-file,id=ram,size=%" PRIu64
               ",merge=off,mem-path=%s,share=off,readonly=on,rom=off",
               vm->memory_bytes, escape(command, wiring->memory));
    ADD_FORMAT(command, "-incoming", "file:%s", wiring->state);
}

/* By default a full pool would stop the guest unannounced; this gives it an I/O error. */
static void add_drive(struct command *command, const char *node)
{
    ADD_FORMAT(command, "-device",
               "virtio-blk-device,bus=virtio-mmio-bus.%d,drive=%s,serial=%s,werror=report,"
               "rerror=report",
               command->next_bus--, node, node);
}

static void add_file_drive(struct command *command, const char *node, const char *path)
{
    ADD_FORMAT(command, "-blockdev",
               "raw,node-name=%s,discard=unmap,file.driver=file,file.filename=%s,file.locking=off",
               node, escape(command, path));
    add_drive(command, node);
}

static void add_placeholder(struct command *command, const char *node)
{
    ADD_FORMAT(command, "-blockdev",
               "raw,node-name=%s,discard=unmap,file.driver=null-co,file.size=%d,"
               "file.read-zeroes=on",
               node, PLACEHOLDER_BYTES);
    add_drive(command, node);
}

static void add_drives(struct command *command, const struct vmm_vm *vm,
                       const struct qemu_wiring *wiring)
{
    add_file_drive(command, QEMU_ROOT_NODE, wiring->disk);
    for (size_t slot = 0; slot < VMM_PLACEHOLDER_DRIVES; slot++) {
        const char *node = arena_printf(command->arena, QEMU_DRIVE_NODE_FORMAT, slot);
        if (!node)
            return;
        if (vm->drive_paths[slot])
            add_file_drive(command, node, wiring->drives[slot]);
        else
            add_placeholder(command, node);
    }
}

/* If a restored guest may be asked to announce itself and no round is due, QEMU frees a timer that
 * it still uses, and crashes when the guest next resets the device. */
static void add_link(struct command *command, const char *name, const char *tap, const char *more)
{
    ADD_FORMAT(command, "-netdev", "tap,id=%s,%s", name, tap);
    ADD_FORMAT(command, "-device",
               "virtio-net-device,bus=virtio-mmio-bus.%d,netdev=%s,guest_announce=off,%s",
               command->next_bus--, name, more);
}

static void add_links(struct command *command, const struct qemu_wiring *wiring)
{
    char control[64];
    (void)text_format(control, sizeof(control), "mac=%s,host_mtu=%d", GUESTNET_CONTROL_GUEST_MAC,
                      GUESTNET_CONTROL_MTU);
    add_link(command, GUESTNET_EGRESS_TAP, wiring->egress_tap, "mac=" GUESTNET_EGRESS_GUEST_MAC);
    add_link(command, GUESTNET_CONTROL_TAP, wiring->control_tap, control);
}

int qemu_command(const struct vmm_host *host, const struct vmm_vm *vm,
                 const struct qemu_wiring *wiring, struct arena *arena, char ***out_argv,
                 size_t *out_count, struct error *err)
{
    const struct qemu_details *details = host->details;
    struct command command = {arena, arena_alloc(arena, MAX_ARGUMENTS, sizeof(char *)), 0,
                              FIRST_BUS};
    if (!command.argv)
        return error_no_memory(err);

    add(&command, details->program, NULL);
    for (size_t i = 0; i < details->firmware_folder_count; i++)
        add(&command, "-L", details->firmware_folders[i]);
    add_machine(&command, host, vm, wiring);
    if (vm->snapshot_path)
        add_restore(&command, vm, wiring);
    else
        add_boot(&command, host, vm, wiring);
    ADD_FORMAT(&command, "-chardev", "%s,id=monitor", wiring->monitor);
    add(&command, "-mon", "chardev=monitor,mode=control");
    if (wiring->disk) {
        add_drives(&command, vm, wiring);
        add_links(&command, wiring);
    }

    if (arena->failed)
        return error_no_memory(err);
    *out_argv = command.argv;
    *out_count = command.count;
    return 0;
}
