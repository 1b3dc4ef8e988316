#include "guest/metrics/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "guest/agent.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

#define INTERVAL_MS 5000
#define KEPT_MAX 720
/* A share of fewer of the kernel's ticks than this would be too coarse. */
#define TICKS_LEAST 100

struct cpu_ticks {
    uint64_t busy;
    uint64_t all;
};

struct sample {
    int64_t unix_ns;
    double cpu_percent;
    uint64_t memory, memory_used, memory_cache;
    uint64_t disk, disk_used;
};

struct metrics {
    pthread_mutex_t mutex;
    /* Opened at boot, since the guest's root may unmount /proc. */
    int stat_fd;
    int memory_fd;
    uint32_t cpus;
    char machine_id[ID_SIZE];
    struct cpu_ticks last, before_last; /* at the two latest samples */
    size_t taken;
    struct sample ring[KEPT_MAX];
};

static void read_start(int fd, char *text, size_t size)
{
    ssize_t count = pread(fd, text, size - 1, 0);
    text[MAX(count, 0)] = '\0';
}

static struct cpu_ticks read_ticks(const struct metrics *metrics)
{
    enum {
        IDLE = 3,
        WAITING = 4,
        COLUMNS = 8 /* those after these are counted in the first two */
    };
    char text[256];
    read_start(metrics->stat_fd, text, sizeof(text));
    struct cpu_ticks ticks = {0};
    char *at = strchrnul(text, ' ');
    for (int column = 0; column < COLUMNS; column++) {
        uint64_t count = strtoull(at, &at, 10);
        ticks.all += count;
        if (column != IDLE && column != WAITING)
            ticks.busy += count;
    }
    return ticks;
}

static double percent_between(struct cpu_ticks from, struct cpu_ticks to)
{
    if (to.all <= from.all || to.busy < from.busy)
        return 0;
    uint64_t hundredths = (to.busy - from.busy) * 10000 / (to.all - from.all);
    return (double)MIN(hundredths, 10000) / 100;
}

static uint64_t memory_line(const char *text, const char *name)
{
    const char *line = strstr(text, name);
    return line ? strtoull(line + strlen(name), NULL, 10) * KIB : 0;
}

static struct sample measure(const struct metrics *metrics, struct cpu_ticks ticks)
{
    char text[2048];
    read_start(metrics->memory_fd, text, sizeof(text));
    bool too_soon = ticks.all - metrics->last.all < TICKS_LEAST;
    struct sample sample = {
        .unix_ns = clock_unix_ns(),
        .cpu_percent = percent_between(too_soon ? metrics->before_last : metrics->last, ticks),
        .memory = memory_line(text, "MemTotal:"),
        .memory_cache = memory_line(text, "\nCached:") + memory_line(text, "\nSReclaimable:"),
    };
    sample.memory_used = sample.memory - MIN(sample.memory, memory_line(text, "\nMemAvailable:"));

    struct statfs disk;
    if (statfs("/", &disk) == 0) {
        sample.disk = disk.f_blocks * (uint64_t)disk.f_bsize;
        sample.disk_used = (disk.f_blocks - disk.f_bavail) * (uint64_t)disk.f_bsize;
    }
    return sample;
}

static void keep_sample(struct metrics *metrics)
{
    LOCKED(&metrics->mutex);
    struct cpu_ticks ticks = read_ticks(metrics);
    metrics->ring[metrics->taken++ % KEPT_MAX] = measure(metrics, ticks);
    metrics->before_last = metrics->last;
    metrics->last = ticks;
}

static void *sample_for_good(void *metrics)
{
    for (;;) {
        clock_sleep_ms(INTERVAL_MS);
        keep_sample(metrics);
    }
    return NULL;
}

int metrics_start(struct metrics **out, struct error *err)
{
    AUTO(drop_memory) struct metrics *metrics = calloc(1, sizeof(*metrics));
    if (!metrics)
        return error_no_memory(err);
    pthread_mutex_init(&metrics->mutex, NULL);
    metrics->cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    metrics->stat_fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
    metrics->memory_fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    if (metrics->stat_fd < 0 || metrics->memory_fd < 0)
        return error_errno(err, errno, "open the kernel's counters");
    if (thread_start(sample_for_good, metrics, NULL, err) < 0)
        return -1;
    *out = TAKE(metrics);
    return 0;
}

void metrics_claim(struct metrics *metrics, const char *machine_id)
{
    LOCKED(&metrics->mutex);
    if (*machine_id && !text_equal(machine_id, metrics->machine_id)) {
        metrics->taken = 0;
        (void)TEXT_COPY(metrics->machine_id, machine_id);
    }
}

static void describe(const struct metrics *metrics, struct sample sample, struct arena *arena,
                     Berth__V1__MetricsSample *out)
{
    char time[CLOCK_TEXT_SIZE];
    clock_format(sample.unix_ns, time);
    out->taken_at = arena_strdup(arena, time);
    out->unix_time = sample.unix_ns / NS_PER_SECOND;
    out->cpus = metrics->cpus;
    out->cpu_percent = sample.cpu_percent;
    out->memory_bytes = sample.memory;
    out->memory_used_bytes = sample.memory_used;
    out->memory_cache_bytes = sample.memory_cache;
    out->disk_bytes = sample.disk;
    out->disk_used_bytes = sample.disk_used;
}

static int gather(struct metrics *metrics, bool history, struct arena *arena,
                  Berth__V1__Metrics *reply, struct error *err)
{
    LOCKED(&metrics->mutex);
    size_t kept = history ? MIN(metrics->taken, KEPT_MAX) : 0;
    reply->n_samples = kept + 1;
    reply->samples = arena_messages(arena, &berth__v1__metrics_sample__descriptor, kept + 1);
    if (!reply->samples)
        return error_no_memory(err);
    for (size_t i = 0; i < kept; i++)
        describe(metrics, metrics->ring[(metrics->taken - kept + i) % KEPT_MAX], arena,
                 reply->samples[i]);
    describe(metrics, measure(metrics, read_ticks(metrics)), arena, reply->samples[kept]);
    return arena->failed ? error_no_memory(err) : 0;
}

int metrics_get(struct call *call, const Berth__V1__GetMetricsRequest *request, struct error *err)
{
    Berth__V1__Metrics reply = BERTH__V1__METRICS__INIT;
    if (gather(call->agent->metrics, request->history, &call->arena, &reply, err) < 0)
        return -1;
    return call_reply(call, &reply.base, err);
}
