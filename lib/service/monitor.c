#include "lib/service/monitor.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "lib/config/config.h"
#include "lib/http/server.h"
#include "lib/log/log.h"
#include "lib/metrics/metrics.h"
#include "lib/rpc/identity.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define SHARED_KEY "BERTH_MONITOR_LISTEN"

static const struct http_limits limits = {
    .connections = 64, .head_bytes = 8192, .request_ms = 10000, .stall_seconds = 10};

static struct metric build_info =
    METRIC_GAUGE("berth_build_info", "Always 1.", "service", "version");
static struct metric ready = METRIC_GAUGE("berth_ready", "1 while /readyz answers 200.");
static struct metric expiry = METRIC_GAUGE("berth_certificate_expiry_timestamp_seconds",
                                           "When the certificate for gRPC expires.");
static struct metric started =
    METRIC_GAUGE("process_start_time_seconds", "When the process started.");
static struct metric cpu = METRIC_COUNTER("process_cpu_seconds_total", "User and system time.");
static struct metric resident = METRIC_GAUGE("process_resident_memory_bytes", "Resident memory.");

static struct http_server *server;
static _Atomic enum monitor_state state;
static pthread_mutex_t measuring = PTHREAD_MUTEX_INITIALIZER;

static void measure_process(void)
{
    struct timespec used;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        metric_set(&cpu, NULL, (double)used.tv_sec + (double)used.tv_nsec / 1e9);

    AUTO(buffer_free) struct buffer pages = {0};
    struct error ignored;
    const char *second =
        file_read("/proc/self/statm", 256, &pages, &ignored) < 0 ? NULL : strchr(pages.data, ' ');
    if (second)
        metric_set(&resident, NULL, strtod(second, NULL) * getpagesize());
}

/* While one scrape is held up by a dependency, the others make do with the last numbers. */
static void measure_service(const struct service *service)
{
    if (!service->measure || pthread_mutex_trylock(&measuring) != 0)
        return;
    struct error err;
    if (state == MONITOR_READY && service->measure(service->context, &err) < 0)
        log_refusal("measure for /metrics: %s", err.message);
    pthread_mutex_unlock(&measuring);
}

static enum monitor_state readiness(const struct service *service)
{
    enum monitor_state now = state;
    bool waits =
        now == MONITOR_READY && service->is_waiting && service->is_waiting(service->context);
    return waits ? MONITOR_STARTING : now;
}

static void say(struct http_request *request, unsigned status, const char *text)
{
    http_respond(request, status, "text/plain", text, strlen(text));
}

static void give_metrics(struct http_request *request, const struct service *service)
{
    measure_service(service);
    measure_process();
    metric_set(&ready, NULL, readiness(service) == MONITOR_READY);
    if (rpc_own_identity())
        metric_set(&expiry, NULL, (double)rpc_identity_expiry());

    AUTO(buffer_free) struct buffer text = {0};
    metrics_write(&text);
    if (text.failed)
        say(request, 500, "out of memory\n");
    else
        http_respond(request, 200, "text/plain; version=0.0.4; charset=utf-8", text.data,
                     text.size);
}

static void *answer(struct http_request *request, void *service)
{
    static const char *const words[] = {"starting\n", "ready\n", "stopping\n"};
    const char *method = http_method(request), *path = http_path(request);
    enum monitor_state now = readiness(service);
    if (!text_equal(method, "GET") && !text_equal(method, "HEAD")) {
        http_add_header(request, "Allow", "GET, HEAD");
        say(request, 405, "use GET\n");
    } else if (text_equal(path, "/healthz")) {
        say(request, 200, "alive\n");
    } else if (text_equal(path, "/readyz")) {
        say(request, now == MONITOR_READY ? 200 : 503, words[now]);
    } else if (text_equal(path, "/metrics")) {
        give_metrics(request, service);
    } else {
        say(request, 404, "the paths are /healthz, /readyz and /metrics\n");
    }
    return NULL;
}

int monitor_start(const struct service *service, struct error *err)
{
    char own_key[CONFIG_KEY_SIZE];
    config_key(service->name, "MONITOR_LISTEN", own_key);
    const char *key = config_text(own_key, NULL) ? own_key : SHARED_KEY;
    const char *address = config_text(key, NULL);
    state = MONITOR_STARTING;
    if (!address)
        return 0;

    metric_set(&build_info, METRIC_LABELS(service->name, BERTH_VERSION), 1);
    metric_set(&started, NULL, (double)time(NULL));
    const struct http_application application = {
        .context = (void *)service, .refuse = say, .begin = answer};
    if (http_server_start(address, &limits, &application, &server, err) < 0)
        return error_wrap(err, "%s", key);
    return 0;
}

void monitor_set_state(enum monitor_state next)
{
    state = next;
    LOCKED(&measuring);
}

void monitor_stop(void)
{
    http_server_stop(TAKE(server));
}
