#include "services/vm/drivers/qemu/probe.h"

#include <string.h>
#include <x86intrin.h>

#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/vm/drivers/probe.h"
#include "services/vm/drivers/qemu/command.h"
#include "services/vm/drivers/self_test.h"

#define DEFAULT_PROGRAM "/usr/bin/qemu-system-x86_64"

static int read_version(struct vmm_host *host, char *program, struct arena *arena,
                        struct error *err)
{
    char *answer = probe_ask(program, "-version", NULL, arena, err);
    if (!answer)
        return error_wrap(err, "install QEMU or set BERTH_QEMU");
    answer[strcspn(answer, "\n")] = '\0';
    host->version = text_after(answer, "QEMU emulator version ");
    if (!host->version)
        return error_set(err, ERROR_UNSUPPORTED, "%s does not say that it is QEMU", program);

    char *end;
    long major = strtol(host->version, &end, 10);
    long minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    if (major < 8 || (major == 8 && minor < 2))
        return error_set(err, ERROR_UNSUPPORTED,
                         "QEMU %s cannot map a snapshot read-only; install 8.2 or later",
                         host->version);
    /* The microvm machine has no versions, so QEMU promises nothing between its releases. */
    host->state_format =
        arena_printf(arena, "QEMU %ld.%ld, devices %d", major, minor, QEMU_DEVICES_VERSION);
    return host->state_format ? 0 : error_no_memory(err);
}

static int find_firmware(struct qemu_details *details, struct arena *arena, struct error *err)
{
    char *lines = probe_ask(details->program, "-L", "help", arena, err);
    if (!lines)
        return -1;
    for (char *folder; (folder = strsep(&lines, "\n"));)
        if (folder[0] == '/' && access(folder, F_OK) == 0 &&
            details->firmware_folder_count < QEMU_MAX_FIRMWARE_FOLDERS)
            details->firmware_folders[details->firmware_folder_count++] = folder;
    return 0;
}

/* Reads both clocks at one moment: of several tries, the one that was interrupted least. */
static void read_clocks(uint64_t *out_ticks, int64_t *out_us)
{
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 16; i++) {
        uint64_t before = __rdtsc();
        int64_t now_us = clock_now_us();
        uint64_t spent = __rdtsc() - before;
        if (spent < best) {
            best = spent;
            *out_ticks = before;
            *out_us = now_us;
        }
    }
}

/* An emulated guest reads the host's TSC. */
static uint64_t measure_tsc_khz(void)
{
    uint64_t ticks[2] = {0};
    int64_t times_us[2] = {0};
    read_clocks(&ticks[0], &times_us[0]);
    clock_sleep_ms(100);
    read_clocks(&ticks[1], &times_us[1]);
    return (ticks[1] - ticks[0]) * 1000 / (uint64_t)(times_us[1] - times_us[0]);
}

int qemu_probe(struct vmm_host *host, struct arena *arena, struct error *err)
{
    if (!host->driver->emulated && probe_cpu(err) < 0)
        return -1;

    struct qemu_details *details = arena_alloc(arena, 1, sizeof(*details));
    if (!details)
        return error_no_memory(err);
    host->details = details;
    details->program = (char *)config_text("BERTH_QEMU", DEFAULT_PROGRAM);
    if (details->program[0] != '/')
        return error_set(err, ERROR_INVALID, "BERTH_QEMU must be an absolute path");
    if (read_version(host, details->program, arena, err) < 0 ||
        find_firmware(details, arena, err) < 0)
        return -1;

    if (host->driver->emulated)
        details->tsc_khz = measure_tsc_khz();
    return self_test_run(host, (const char *[]){details->program, NULL}, err);
}
