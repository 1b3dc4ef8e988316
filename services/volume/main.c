#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/metrics/metrics.h"
#include "lib/service/service.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "services/volume/archive/archive.h"
#include "services/volume/calls.h"

#define DEFAULT_STORE_TIMEOUT_MS 20000
#define MAX_STORE_TIMEOUT_MS 3600000
#define DEFAULT_STORE_THREADS 4
#define MAX_STORE_THREADS 64
#define PROBE_PAUSE_MS 2000

struct volume {
    struct archive archive; /* first, since it is what the calls take the context for */
    pthread_t prober;
    bool probing;
    atomic_bool stopping;
    atomic_bool store_answered;
};

static bool is_stopping(const void *subject)
{
    const struct volume *volume = subject;
    return volume->stopping;
}

/* On a thread of its own, so that a store that is down does not hold up the local calls. */
static void *probe_store(void *context)
{
    struct volume *volume = context;
    struct cancel cancel = {is_stopping, volume};
    struct error err;
    for (bool first = true; store_probe(volume->archive.store, &cancel, &err) < 0; first = false) {
        if (first && !volume->stopping)
            log_warn("%s; it will be tried again", err.message);
        if (!service_sleep_until(clock_now_ms() + PROBE_PAUSE_MS))
            return NULL;
    }
    volume->store_answered = true;
    return NULL;
}

static bool awaits_store(void *context)
{
    const struct volume *volume = context;
    return !volume->store_answered;
}

static int open_store(struct store **out, struct error *err)
{
    uint64_t timeout_ms;
    if (config_ms("BERTH_STORE_TIMEOUT", DEFAULT_STORE_TIMEOUT_MS, &timeout_ms, err) < 0)
        return -1;
    if (timeout_ms < 1000 || timeout_ms > MAX_STORE_TIMEOUT_MS)
        return error_set(err, ERROR_INVALID, "BERTH_STORE_TIMEOUT must be from 1s to 1h");

    struct store_url url = {0};
    const char *text = config_text("BERTH_STORE_URL", NULL);
    int result = text ? store_url_parse(text, &url, err)
                      : file_path(url.folder, err, "%s/store", config_home());
    if (result == 0 && *url.ca_file && access(url.ca_file, R_OK) < 0)
        result = error_errno(err, errno, "read its authority, %s", url.ca_file);
    if (result == 0)
        result = store_open(&url, (int64_t)timeout_ms, out, err);
    explicit_bzero(&url, sizeof(url));
    return result < 0 ? error_wrap(err, "BERTH_STORE_URL") : 0;
}

static int open_volume(void *context, struct error *err)
{
    struct volume *volume = context;
    struct archive *archive = &volume->archive;
    uint64_t pool_bytes;
    uint64_t threads;
    if (config_bytes("BERTH_POOL_SIZE", 0, &pool_bytes, err) < 0 ||
        config_count("BERTH_STORE_THREADS", DEFAULT_STORE_THREADS, 1, MAX_STORE_THREADS, &threads,
                     err) < 0 ||
        open_store(&archive->store, err) < 0 ||
        pool_open(config_node_dir(), pool_bytes, &archive->pool, err) < 0 ||
        crew_start(threads, &archive->crew, err) < 0 ||
        thread_start(probe_store, volume, &volume->prober, err) < 0)
        return -1;
    volume->probing = true;
    return 0;
}

static void close_volume(void *context)
{
    struct volume *volume = context;
    volume->stopping = true;
    if (volume->probing)
        pthread_join(volume->prober, NULL);
    crew_stop(volume->archive.crew);
    store_close(volume->archive.store);
    pool_close(volume->archive.pool);
}

static int measure_volume(void *context, struct error *err)
{
    static struct metric size = METRIC_GAUGE("berth_pool_size_bytes", "The size of the pool.");
    static struct metric room = METRIC_GAUGE("berth_pool_free_bytes", "The room in the pool.");
    const struct volume *volume = context;
    struct pool_space space;
    if (pool_measure(volume->archive.pool, &space, err) < 0)
        return -1;
    metric_set(&size, NULL, (double)space.total_bytes);
    metric_set(&room, NULL, (double)space.free_bytes);
    return 0;
}

static int clean_volume(void *context, struct error *err)
{
    return pool_clean(config_node_dir(), err);
}

int main(int argc, char **argv)
{
    struct volume volume = {.archive = {.arrivals = TURNS_INIT, .departures = TURNS_INIT}};
    const struct service service = {
        .name = "volume",
        .services = (const struct rpc_service *const[]){&volume_service, NULL},
        .context = &volume,
        .privileges = PRIVILEGES_NODE | PRIVILEGE(MKNOD),
        .open = open_volume,
        .is_waiting = awaits_store,
        .measure = measure_volume,
        .close = close_volume,
        .clean = clean_volume,
    };
    return service_main(&service, argc, argv);
}
