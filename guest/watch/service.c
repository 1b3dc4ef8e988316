#include "guest/watch/service.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "guest/watch/watcher.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

#define POLLED_MAX 100

/* A watcher that outlives its call. Its thread sees a new folder while there is still time to watch
 * it, and a file while it can still be described. */
struct polled {
    char id[ID_SIZE]; /* empty while the slot is free */
    struct watcher *watcher;
    int stop_fd;
    pthread_t thread;
};

static struct {
    pthread_mutex_t mutex;
    struct polled slots[POLLED_MAX];
} table = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Waits for changes, and gathers them. Returns false if `fd` has one of `events` first. */
static bool gather_until(struct watcher *watcher, int fd, short events)
{
    struct pollfd watches[] = {{.fd = fd, .events = events},
                               {.fd = watcher_fd(watcher), .events = POLLIN}};
    (void)poll(watches, COUNT_OF(watches), -1);
    if (watches[0].revents)
        return false;
    watcher_gather(watcher);
    return true;
}

static int send_changes(struct call *call, struct watcher *watcher, struct error *err)
{
    for (bool more = true; more;) {
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__FileChanges page = BERTH__V1__FILE_CHANGES__INIT;
        if (watcher_take(watcher, &arena, &page, err) < 0)
            return -1;
        for (size_t i = 0; i < page.n_changes; i++) {
            Berth__V1__FileEvent event = BERTH__V1__FILE_EVENT__INIT;
            event.event_case = BERTH__V1__FILE_EVENT__EVENT_CHANGE;
            event.change = page.changes[i];
            if (call_reply(call, &event.base, err) < 0)
                return -1;
        }
        more = page.more;
    }
    return wire_flush(&call->wire, err);
}

int watch_stream(struct call *call, const Berth__V1__WatchFilesRequest *request, struct error *err)
{
    AUTO(watcher_drop) struct watcher *watcher = NULL;
    Berth__V1__Empty nothing = BERTH__V1__EMPTY__INIT;
    Berth__V1__FileEvent start = BERTH__V1__FILE_EVENT__INIT;
    start.event_case = BERTH__V1__FILE_EVENT__EVENT_START;
    start.start = &nothing;
    if (watcher_open(call, request, &watcher, err) < 0 || call_reply(call, &start.base, err) < 0)
        return -1;
    do {
        if (send_changes(call, watcher, err) < 0)
            return -1;
    } while (gather_until(watcher, call->wire.fd, POLLRDHUP));
    return error_set(err, ERROR_CANCELLED, "the host has left");
}

static void *gather_until_stopped(void *argument)
{
    const struct polled *polled = argument;
    while (gather_until(polled->watcher, polled->stop_fd, POLLIN))
        continue;
    return NULL;
}

/* With the mutex held. */
static struct polled *find_slot(const char *id)
{
    for (size_t i = 0; i < POLLED_MAX; i++) {
        if (text_equal(table.slots[i].id, id))
            return &table.slots[i];
    }
    return NULL;
}

static int adopt(struct watcher **watcher, const char *id, struct error *err)
{
    LOCKED(&table.mutex);
    struct polled *polled = find_slot("");
    if (!polled)
        return error_set(err, ERROR_EXHAUSTED, "the sandbox already has %d watchers", POLLED_MAX);
    polled->watcher = *watcher;
    polled->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (polled->stop_fd < 0)
        return error_errno(err, errno, "make a watcher");
    if (thread_start(gather_until_stopped, polled, &polled->thread, err) < 0) {
        drop_fd(&polled->stop_fd);
        return -1;
    }
    (void)TEXT_COPY(polled->id, id);
    *watcher = NULL;
    return 0;
}

int watch_create(struct call *call, const Berth__V1__WatchFilesRequest *request, struct error *err)
{
    char id[ID_SIZE];
    id_generate(id);
    AUTO(watcher_drop) struct watcher *watcher = NULL;
    if (watcher_open(call, request, &watcher, err) < 0 || adopt(&watcher, id, err) < 0)
        return -1;
    Berth__V1__Watcher reply = BERTH__V1__WATCHER__INIT;
    reply.id = id;
    return call_reply(call, &reply.base, err);
}

/* With the mutex held. */
static struct polled *find_polled(const char *id, struct error *err)
{
    struct polled *polled = *id ? find_slot(id) : NULL;
    if (!polled)
        error_record(err, ERROR_NOT_FOUND, "the sandbox has no watcher \"%s\"", id);
    return polled;
}

/* It gathers first, so that a change which came before the call is never left for the next. */
static int take(const char *id, struct arena *arena, Berth__V1__FileChanges *out, struct error *err)
{
    LOCKED(&table.mutex);
    const struct polled *polled = find_polled(id, err);
    if (!polled)
        return -1;
    watcher_gather(polled->watcher);
    return watcher_take(polled->watcher, arena, out, err);
}

int watch_take(struct call *call, const Berth__V1__WatcherRef *request, struct error *err)
{
    Berth__V1__FileChanges reply = BERTH__V1__FILE_CHANGES__INIT;
    if (take(request->watcher_id, &call->arena, &reply, err) < 0)
        return -1;
    return call_reply(call, &reply.base, err);
}

static int dismiss(const char *id, struct error *err)
{
    LOCKED(&table.mutex);
    struct polled *polled = find_polled(id, err);
    if (!polled)
        return -1;
    (void)eventfd_write(polled->stop_fd, 1);
    (void)pthread_join(polled->thread, NULL);
    drop_fd(&polled->stop_fd);
    watcher_drop(&polled->watcher);
    *polled->id = '\0';
    return 0;
}

int watch_delete(struct call *call, const Berth__V1__WatcherRef *request, struct error *err)
{
    return dismiss(request->watcher_id, err) < 0 ? -1 : call_reply_empty(call, err);
}
