#include "guest/control/service.h"

#include <errno.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

#include "berth/v1/guest.pb-c.h"
#include "guest/agent.h"
#include "guest/control/disk.h"
#include "guest/control/drive.h"
#include "guest/control/egress.h"
#include "guest/control/identity.h"
#include "guest/control/importer.h"
#include "guest/metrics/metrics.h"
#include "guest/process/environment_file.h"
#include "guest/process/service.h"
#include "guest/process/table.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"

#define SEED_MAX 256
#define NS_PER_SECOND 1000000000

/* A builtin and a program, so that the shell both writes and forks. */
#define EXERCISE_SCRIPT "echo; sh -c 'env echo'; true"

static int hello(struct call *call, const Berth__V1__Empty *request, struct error *err)
{
    Berth__V1__AgentInfo info = BERTH__V1__AGENT_INFO__INIT;
    info.version = WIRE_VERSION;
    info.release = BERTH_VERSION;
    return call_reply(call, &info.base, err);
}

static int set_clock(int64_t unix_ns, struct error *err)
{
    struct timespec now = {.tv_sec = unix_ns / NS_PER_SECOND, .tv_nsec = unix_ns % NS_PER_SECOND};
    return clock_settime(CLOCK_REALTIME, &now) < 0 ? error_errno(err, errno, "set the clock") : 0;
}

/* Without the second step, guests of one snapshot would give the same bytes for up to a minute. */
static int reseed(int random_fd, ProtobufCBinaryData seed, struct error *err)
{
    if (seed.len > SEED_MAX)
        return error_set(err, ERROR_INVALID, "the seed is longer than %d bytes", SEED_MAX);
    union {
        struct rand_pool_info info;
        char room[sizeof(struct rand_pool_info) + SEED_MAX];
    } entropy = {.info = {.entropy_count = (int)seed.len * 8, .buf_size = (int)seed.len}};
    memcpy(entropy.room + sizeof(entropy.info), seed.data, seed.len);
    if (ioctl(random_fd, RNDADDENTROPY, &entropy) < 0 || ioctl(random_fd, RNDRESEEDCRNG) < 0)
        return error_errno(err, errno, "reseed the random generator");
    return 0;
}

static int assume_identity(struct call *call, const Berth__V1__Identity *wanted, struct error *err)
{
    process_table_set_generation(call->agent->processes, wanted->generation);
    metrics_claim(call->agent->metrics, wanted->machine_id);
    int retrusted = identity_assume(call->agent->identity, wanted, err);
    environment_file_update(call->agent->identity);
    if (retrusted <= 0)
        return retrusted;
    const char *script = importer_script();
    if (script && process_run_unlisted(call, script, false, err) < 0)
        log_warn("import the certificates: %s", err->message);
    return 0;
}

static int configure(struct call *call, const Berth__V1__ConfigureAgentRequest *request,
                     struct error *err)
{
    struct agent *agent = call->agent;
    if (request->restored && egress_reset_connections(err) < 0)
        log_warn("%s", err->message);
    if ((request->time && set_clock(request->time, err) < 0) ||
        (request->seed.len && reseed(agent->random_fd, request->seed, err) < 0) ||
        (request->disk_bytes && disk_fill(&agent->disk_bytes, request->disk_bytes, err) < 0) ||
        (request->identity && assume_identity(call, request->identity, err) < 0))
        return -1;
    return call_reply_empty(call, err);
}

static int sync_disks(struct call *call, const Berth__V1__Empty *request, struct error *err)
{
    sync();
    return call_reply_empty(call, err);
}

static int exercise(struct call *call, const Berth__V1__Empty *request, struct error *err)
{
    identity_rehearse(call->agent->identity);
    return process_run_unlisted(call, EXERCISE_SCRIPT, true, err);
}

static const struct method methods[] = {
    METHOD("Hello", hello),
    METHOD("Configure", configure),
    METHOD("Sync", sync_disks),
    METHOD("Exercise", exercise),
    METHOD("MountDrive", drive_mount),
    METHOD("GrowDrive", drive_grow),
    {0},
};

const struct service control_service = {&berth__v1__agent_service__descriptor, methods};
