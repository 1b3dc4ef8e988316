#include "services/network/warden.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "lib/config/config.h"
#include "lib/keeper/keeper.h"
#include "lib/log/log.h"
#include "lib/record/record.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/sys/thread.h"
#include "lib/sys/unix.h"
#include "lib/text/quantity.h"
#include "lib/trace/trace.h"
#include "services/network/broker.h"
#include "services/network/guest_sockets.h"

#define AWAIT_TIMEOUT_MS 45000
#define PAUSE_MIN_MS 25
#define PAUSE_MAX_MS 5000
#define GATEWAY_MEMORY_BYTES GIB

struct warden {
    const struct egress *egress;
    struct arena arena;
    struct warden_paths paths;
    pthread_t thread;
    int wake_fd;
    struct guest_sockets sockets; /* the thread's, while no gateway has them */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint64_t wanted, applied; /* counts of records */
    bool stopping;
};

/* Returns the count of the record that is now on disk, or zero if it is time to stop. */
static uint64_t next_wanted(struct warden *warden)
{
    eventfd_t ignored;
    (void)eventfd_read(warden->wake_fd, &ignored);
    LOCKED(&warden->mutex);
    return warden->stopping ? 0 : warden->wanted;
}

static void mark_applied(struct warden *warden, uint64_t count)
{
    LOCKED(&warden->mutex);
    warden->applied = count;
    pthread_cond_broadcast(&warden->changed);
}

/* Returns false if it was woken first. */
static bool await_query(const struct warden *warden)
{
    struct pollfd polled[] = {
        {warden->wake_fd, POLLIN, 0},
        {warden->sockets.dns_udp, POLLIN, 0},
        {warden->sockets.dns_tcp, POLLIN, 0},
    };
    return poll(polled, COUNT_OF(polled), -1) > 0 && !polled[0].revents;
}

/* Returns a connection to the new gateway. */
static int launch(struct warden *warden, struct arena *arena, struct error *err)
{
    char program[PATH_MAX];
    if (file_path(program, err, "%s/berth-gateway", config_bin_dir()) < 0)
        return -1;
    AUTO(drop_fd) int listen_fd = unix_listen(warden->paths.socket, SOCK_STREAM, err);
    if (listen_fd < 0)
        return -1;

    /* c-ares takes the ids of its queries from this, and without it from rand(). */
    Berth__V1__ChildSpec__Mount random = BERTH__V1__CHILD_SPEC__MOUNT__INIT;
    random.source = "/dev/urandom";
    random.writable = true;
    Berth__V1__ChildSpec spec = BERTH__V1__CHILD_SPEC__INIT;
    spec.role = KEEPER_ROLE_GATEWAY;
    spec.name = (char *)warden->paths.id;
    spec.argv = (char *[]){program, spec.name};
    spec.n_argv = 2;
    spec.mounts = (Berth__V1__ChildSpec__Mount *[]){&random};
    spec.n_mounts = 1;
    spec.libraries = true;
    spec.memory_bytes = GATEWAY_MEMORY_BYTES;
    spec.tasks = 1;

    /* In the order of enum wire_fd. */
    const int fds[] = {warden->sockets.tcp, warden->sockets.dns_udp, warden->sockets.dns_tcp,
                       listen_fd, warden->egress->anchors_fd};
    Berth__V1__Child *child;
    if (keeper_start(&spec, fds, COUNT_OF(fds), arena, &child, err) < 0)
        return error_wrap(err, "start it");
    /* With no copies kept here, a dead gateway means no network. */
    guest_sockets_close(&warden->sockets);
    drop_fd(&listen_fd);
    return unix_connect(warden->paths.socket, SOCK_STREAM, err);
}

/* Keeps a gateway under the present record. Returns 0 when woken. */
static int keep(struct warden *warden, uint64_t count, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct broker broker = {.egress = warden->egress};
    broker.record = record_load(warden->paths.record_folder, warden->paths.id,
                                &berth__v1__network_record__descriptor, &arena, err);
    if (!broker.record)
        return -1;
    const Berth__V1__SetNetworkPolicyRequest *request = broker.record->request;
    if (!request)
        return error_set(err, ERROR_DATA_LOSS, "its record has no policy");
    if (policy_compile(request->policy, request->ceilings, request->n_ceilings, &arena,
                       &broker.policy, err) < 0)
        return -1;

    bool has_sockets = warden->sockets.tcp >= 0;
    AUTO(drop_fd) int fd = has_sockets ? -1 : unix_connect(warden->paths.socket, SOCK_STREAM, err);
    if (fd < 0) {
        /* Binding them proves that no gateway is left. */
        bool closed = policy_is_closed(broker.policy);
        if ((!has_sockets &&
             guest_sockets_open(warden->paths.namespace, &warden->sockets, err) < 0) ||
            guest_sockets_admit(&warden->sockets, !closed, err) < 0)
            return -1;
        mark_applied(warden, count);
        if (closed && !await_query(warden))
            return 0;
        fd = launch(warden, &arena, err);
    }
    broker.fd = fd;
    if (fd < 0 || broker_configure(&broker, err) < 0)
        return -1;
    mark_applied(warden, count);
    return broker_serve(&broker, warden->wake_fd, err);
}

static void report_failure(const struct warden *warden, const struct error *cause)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Child *child;
    struct error ignored;
    const char *id = warden->paths.id;
    if (keeper_find(KEEPER_ROLE_GATEWAY, id, &arena, &child, &ignored) < 0) {
        log_warn("the gateway of network %s: %s", id, cause->message);
        return;
    }
    log_warn("the gateway of network %s: %s (signal %u, status %u%s): %.*s", id, cause->message,
             child->signal, child->status, child->out_of_memory ? ", out of memory" : "",
             (int)child->output.len, child->output.data ? (const char *)child->output.data : "");
}

static void *run(void *argument)
{
    struct warden *warden = argument;
    trace_end(); /* it outlasts the call that started it */
    int64_t pause_ms = PAUSE_MIN_MS;
    for (uint64_t count; (count = next_wanted(warden));) {
        struct error err;
        int64_t began_ms = clock_now_ms();
        if (keep(warden, count, &err) == 0)
            continue;
        report_failure(warden, &err);
        guest_sockets_close(&warden->sockets);
        if (warden_stop_gateway(&warden->paths, &err) < 0)
            log_error("stop the gateway of network %s: %s", warden->paths.id, err.message);
        pause_ms = clock_now_ms() - began_ms > PAUSE_MAX_MS ? PAUSE_MIN_MS
                                                            : MIN(2 * pause_ms, PAUSE_MAX_MS);
        (void)io_wait(warden->wake_fd, POLLIN, clock_now_ms() + pause_ms, &err);
    }
    return NULL;
}

static void destroy(struct warden *warden)
{
    guest_sockets_close(&warden->sockets);
    drop_fd(&warden->wake_fd);
    arena_free(&warden->arena);
    free(warden);
}

static int start_thread(struct warden *warden, const struct warden_paths *paths, struct error *err)
{
    warden->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (warden->wake_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    warden->paths = (struct warden_paths){
        .id = arena_strdup(&warden->arena, paths->id),
        .namespace = arena_strdup(&warden->arena, paths->namespace),
        .record_folder = arena_strdup(&warden->arena, paths->record_folder),
        .socket = arena_strdup(&warden->arena, paths->socket),
    };
    if (warden->arena.failed)
        return error_no_memory(err);
    return thread_start(run, warden, &warden->thread, err);
}

int warden_start(const struct egress *egress, const struct warden_paths *paths, struct warden **out,
                 struct error *err)
{
    struct warden *warden = malloc(sizeof(*warden));
    if (!warden)
        return error_no_memory(err);
    *warden = (struct warden){
        .egress = egress,
        .sockets = GUEST_SOCKETS_NONE,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .wanted = 1,
    };
    if (start_thread(warden, paths, err) < 0) {
        destroy(warden);
        return -1;
    }
    *out = warden;
    return 0;
}

void warden_notify(struct warden *warden)
{
    LOCKED(&warden->mutex);
    warden->wanted++;
    (void)eventfd_write(warden->wake_fd, 1);
}

int warden_await(struct warden *warden, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + AWAIT_TIMEOUT_MS;
    LOCKED(&warden->mutex);
    while (warden->applied != warden->wanted) {
        if (!thread_wait(&warden->changed, &warden->mutex, deadline_ms))
            return error_set(err, ERROR_UNAVAILABLE,
                             "the gateway has not taken its policy; see the network service's log");
    }
    return 0;
}

void warden_free(struct warden *warden)
{
    if (!warden)
        return;
    pthread_mutex_lock(&warden->mutex);
    warden->stopping = true;
    pthread_mutex_unlock(&warden->mutex);
    (void)eventfd_write(warden->wake_fd, 1);
    pthread_join(warden->thread, NULL);
    destroy(warden);
}

int warden_stop_gateway(const struct warden_paths *paths, struct error *err)
{
    /* The socket is made before a gateway and removed after it. A keeper takes its children with
     * it. */
    if (access(paths->socket, F_OK) < 0 && errno == ENOENT)
        return 0;
    if (keeper_stop(KEEPER_ROLE_GATEWAY, paths->id, err) < 0 && err->kind != ERROR_UNAVAILABLE)
        return -1;
    return file_remove_tree(paths->socket, err);
}
