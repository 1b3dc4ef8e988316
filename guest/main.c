/* The first process of every guest. It starts from the initramfs, makes the root disk a usable
 * system, and then serves the host's calls. docs/commands.md describes what it offers. */

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "guest/agent.h"
#include "guest/boot/network.h"
#include "guest/boot/system.h"
#include "guest/control/disk.h"
#include "guest/control/identity.h"
#include "guest/control/importer.h"
#include "guest/control/service.h"
#include "guest/file/service.h"
#include "guest/metrics/metrics.h"
#include "guest/process/profile.h"
#include "guest/process/service.h"
#include "guest/process/sudo.h"
#include "guest/process/table.h"
#include "guest/server/server.h"
#include "guest/tunnel/service.h"
#include "lib/log/log.h"
#include "lib/text/quantity.h"

static const struct service *const services[] = {
    &control_service, &tunnel_service, &process_service, &file_service, NULL,
};

/* Mapping and unmapping memory is slow under emulation, so one heap is kept and reused. */
static void tune_allocator(void)
{
    (void)mallopt(M_ARENA_MAX, 1);
    (void)mallopt(M_MMAP_THRESHOLD, 512 * KIB);
    (void)mallopt(M_TRIM_THRESHOLD, 2 * MIB);
}

/* Returns only if it fails. */
static int run(struct agent *agent, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, NULL);
    tune_allocator();

    if (log_init("berth-agent", "info", err) < 0 || system_start(err) < 0)
        return -1;
    agent->random_fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (agent->random_fd < 0)
        return error_errno(err, errno, "open /dev/urandom");
    /* A disk that cannot grow is still worth booting. */
    if (disk_fill(&agent->disk_bytes, 0, err) < 0)
        log_warn("%s", err->message);
    importer_install();
    profile_install();
    sudo_install();
    if (identity_new(&agent->identity, err) < 0 || process_table_new(&agent->processes, err) < 0 ||
        metrics_start(&agent->metrics, err) < 0)
        return -1;
    int listener = network_start(err);
    if (listener < 0 || server_start(listener, services, agent, err) < 0)
        return -1;
    return process_table_supervise(agent->processes, err);
}

int main(void)
{
    if (getpid() != 1) {
        (void)fputs("berth-agent runs only as the first process of a guest\n", stderr);
        return 2;
    }
    static struct agent agent;
    struct error err;
    (void)run(&agent, &err);
    /* The kernel panics when this process ends, which is how the host learns of it. */
    log_error("%s", err.message);
    return 1;
}
