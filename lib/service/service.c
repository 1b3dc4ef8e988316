#include "lib/service/service.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/rpc/health.h"
#include "lib/rpc/identity.h"
#include "lib/rpc/server.h"
#include "lib/service/monitor.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define CHECK_TIMEOUT_MS 10000
/* How long calls in progress have to finish, once the service is told to stop. */
#define STOP_GRACE_MS 2000
#define STOP_DELAY_MAX_MS 600000
#define START_RETRY_FIRST_MS 25
#define START_RETRY_MAX_MS 500
#define EXIT_USAGE 2

/* Readable for good once the service is stopping. */
static int stop_fd = -1;
/* While `delays_stop` is set, a signal makes this readable instead, and clears that. */
static int notice_fd = -1;
static atomic_bool delays_stop;

static void begin_stopping(int signal_number)
{
    int saved = errno;
    (void)eventfd_write(atomic_exchange(&delays_stop, false) ? notice_fd : stop_fd, 1);
    errno = saved;
}

static void ignore_signal(int signal_number)
{
}

/* Handlers, because a blocked or ignored signal would stay so in the programs that we run. */
static int catch_signals(struct error *err)
{
    stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    notice_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const struct sigaction stop = {.sa_handler = begin_stopping, .sa_flags = SA_RESTART};
    const struct sigaction ignore = {.sa_handler = ignore_signal, .sa_flags = SA_RESTART};
    if (stop_fd < 0 || notice_fd < 0 || sigaction(SIGTERM, &stop, NULL) < 0 ||
        sigaction(SIGINT, &stop, NULL) < 0 || sigaction(SIGPIPE, &ignore, NULL) < 0 ||
        sigaction(SIGHUP, &ignore, NULL) < 0)
        return error_errno(err, errno, "catch signals");
    return 0;
}

bool service_sleep_until(int64_t deadline_ms)
{
    struct pollfd stop = {.fd = stop_fd, .events = POLLIN};
    for (;;) {
        if (poll(&stop, 1, clock_poll_timeout(deadline_ms)) > 0)
            return false;
        if (clock_now_ms() >= deadline_ms)
            return true;
    }
}

/* The usual limit of 1,024 is less than the calls that a server allows. */
static int raise_descriptor_limit(struct error *err)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return error_errno(err, errno, "read the limit on open files");
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        return error_errno(err, errno, "raise the limit on open files");
    return 0;
}

static int claim_socket(const char *name, void *context, struct rpc_server **out, struct error *err)
{
    char target[PATH_MAX], key[CONFIG_KEY_SIZE];
    if (config_grpc_socket(name, target, err) == 0 &&
        rpc_server_new(target, context, out, err) == 0)
        return 0;
    if (err->kind == ERROR_CONFLICT)
        return -1;
    return error_wrap(err, "%s",
                      config_text(config_key(name, "GRPC", key), NULL) ? key : "BERTH_RUN_DIR");
}

static int listen_on_tcp(const char *name, struct rpc_server *server, struct error *err)
{
    const char *address = config_grpc_listen(name);
    if (!address || rpc_server_listen(server, address, err) == 0)
        return 0;
    char key[CONFIG_KEY_SIZE];
    if (!config_text(config_key(name, "GRPC_LISTEN", key), NULL))
        config_key(name, "GRPC", key);
    return error_wrap(err, "%s", key);
}

/* Even on failure, `*out` may be set and need freeing. */
static int listen_as(const char *name, const struct rpc_service *const *services, void *context,
                     struct rpc_server **out, struct error *err)
{
    if (claim_socket(name, context, out, err) < 0 || listen_on_tcp(name, *out, err) < 0)
        return -1;
    for (; *services; services++) {
        if (rpc_server_add(*out, *services, err) < 0)
            return -1;
    }
    return rpc_server_start(*out, err);
}

/* Returns 1 once started, 0 if told to stop first, or -1. */
static int start_patiently(const struct service *service, struct error *err)
{
    char last_reason[ERROR_MESSAGE_MAX] = "";
    int64_t pause_ms = START_RETRY_FIRST_MS;
    while (service->start && service->start(service->context, err) < 0) {
        if (!service_sleep_until(0))
            return 0;
        if (err->kind != ERROR_UNAVAILABLE)
            return -1;
        if (!text_equal(last_reason, err->message))
            log_info("waiting to start: %s", err->message);
        TEXT_COPY(last_reason, err->message);
        if (!service_sleep_until(clock_now_ms() + pause_ms))
            return 0;
        pause_ms = pause_ms * 2 < START_RETRY_MAX_MS ? pause_ms * 2 : START_RETRY_MAX_MS;
    }
    return 1;
}

/* A load balancer needs a while to see that a service is going, and sends it calls until then. */
static void await_stop(int64_t delay_ms)
{
    struct pollfd events[] = {{notice_fd, POLLIN, 0}, {stop_fd, POLLIN, 0}};
    while (poll(events, COUNT_OF(events), -1) <= 0)
        continue;
    int64_t deadline_ms = clock_now_ms() + delay_ms;
    monitor_set_state(MONITOR_STOPPING);
    service_sleep_until(deadline_ms);
}

static int serve_until_stopped(const struct service *service, struct rpc_server *first,
                               struct rpc_server *second, struct error *err)
{
    uint64_t delay_ms;
    if (config_ms("BERTH_STOP_DELAY", 0, &delay_ms, err) < 0)
        return -1;
    if (delay_ms > STOP_DELAY_MAX_MS)
        return error_set(err, ERROR_INVALID, "BERTH_STOP_DELAY must be at most 10m");
    if (monitor_start(service, err) < 0 || service->open(service->context, err) < 0)
        return -1;
    int started = start_patiently(service, err);
    if (started <= 0)
        return started;

    delays_stop = delay_ms > 0;
    if (second)
        rpc_server_set_ready(second, true);
    rpc_server_set_ready(first, true);
    monitor_set_state(MONITOR_READY);
    log_info("ready");
    await_stop((int64_t)delay_ms);
    log_info("stopping");
    return 0;
}

static int give_up_privileges(const struct service *service, struct error *err)
{
    const char *confined = config_text("BERTH_CONFINE", "off");
    bool on = strcasecmp(confined, "on") == 0;
    if (!on && strcasecmp(confined, "off") != 0)
        return error_set(err, ERROR_INVALID, "BERTH_CONFINE must be on or off, not \"%.64s\"",
                         confined);
    if (service->privileges && privileges_keep(service->privileges, err) < 0)
        return -1;
    if (on && service->confine && service->confine(err) < 0)
        return error_wrap(err, "BERTH_CONFINE");
    return 0;
}

static int run(const struct service *service, struct error *err)
{
    if (give_up_privileges(service, err) < 0 || catch_signals(err) < 0 ||
        raise_descriptor_limit(err) < 0 || rpc_identity_load(service->name, err) < 0)
        return -1;

    /* The sockets come first, so that a second copy of the service touches nothing. */
    struct rpc_server *first = NULL, *second = NULL;
    bool listening =
        listen_as(service->name, service->services, service->context, &first, err) == 0 &&
        (!service->second_name || listen_as(service->second_name, service->second_services,
                                            service->context, &second, err) == 0);
    int result = listening ? serve_until_stopped(service, first, second, err) : -1;

    delays_stop = false;
    begin_stopping(0);
    int64_t deadline = clock_now_ms() + STOP_GRACE_MS;
    rpc_server_free(second, deadline);
    rpc_server_free(first, deadline);
    if (listening && service->close)
        service->close(service->context);
    monitor_stop();
    return result;
}

static int check(const struct service *service, struct error *err)
{
    char target[PATH_MAX];
    if (config_grpc_socket(service->name, target, err) < 0)
        return -1;
    return rpc_health_check(target, CHECK_TIMEOUT_MS, err);
}

static int clean(const struct service *service, struct error *err)
{
    /* Holding the socket shows that the service is not running, and keeps it so. */
    struct rpc_server *server = NULL;
    if (claim_socket(service->name, NULL, &server, err) < 0)
        return error_wrap(err, "clean up");
    int result = service->clean(service->context, err);
    rpc_server_free(server, 0);
    return result;
}

static int drain(const struct service *service, struct error *err)
{
    return service->drain(service->context, err);
}

static void print_usage(const struct service *service, FILE *to)
{
    (void)fprintf(
        to,
        "Usage: berth-%s [OPTION]\n"
        "Runs Berth's %s service. Its settings come from the environment and from\n"
        "berth.conf in BERTH_HOME.\n\n"
        "  --check    exit 0 if the running service is healthy\n"
        "%s%s"
        "  --version  print the version\n",
        service->name, service->name,
        service->clean ? "  --clean    remove what the stopped service holds on the host\n" : "",
        service->drain ? "  --drain    have the api move every sandbox off this node\n" : "");
}

static int load_settings(const struct service *service, struct error *err)
{
    if (log_init(service->name, "info", err) < 0 || config_load(err) < 0)
        return -1;
    if (log_init(service->name, config_text("BERTH_LOG_LEVEL", "info"), err) < 0)
        return error_wrap(err, "BERTH_LOG_LEVEL");
    return 0;
}

int service_main(const struct service *service, int argc, char **argv)
{
    const char *option = argc == 2 ? argv[1] : "";
    int (*action)(const struct service *, struct error *) = run;
    if (text_equal(option, "--version")) {
        printf("berth-%s %s\n", service->name, BERTH_VERSION);
        return EXIT_SUCCESS;
    }
    if (text_equal(option, "--help")) {
        print_usage(service, stdout);
        return EXIT_SUCCESS;
    }
    if (text_equal(option, "--check")) {
        action = check;
    } else if (service->clean && text_equal(option, "--clean")) {
        action = clean;
    } else if (service->drain && text_equal(option, "--drain")) {
        action = drain;
    } else if (argc > 1) {
        print_usage(service, stderr);
        return EXIT_USAGE;
    }

    struct error err;
    if (load_settings(service, &err) < 0 || privileges_forbid_dumps(&err) < 0 ||
        action(service, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
