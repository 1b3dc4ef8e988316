#include "services/api/journal/waiter.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "lib/db/db.h"
#include "lib/rpc/server.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"

#define CHANNEL "berth_sandboxes"
#define STOP_CHECK_MS 500

struct waiters {
    pthread_mutex_t mutex;
    struct waiter *first;
};

int waiters_new(struct waiters **out, struct error *err)
{
    struct waiters *waiters = calloc(1, sizeof(*waiters));
    if (!waiters)
        return error_no_memory(err);
    pthread_mutex_init(&waiters->mutex, NULL);
    *out = waiters;
    return 0;
}

void waiters_free(struct waiters *waiters)
{
    free(waiters);
}

/* NULL wakes all. */
static void wake(struct waiters *waiters, const char *sandbox_id)
{
    LOCKED(&waiters->mutex);
    for (struct waiter *waiter = waiters->first; waiter; waiter = waiter->next) {
        if (!sandbox_id || text_equal(waiter->sandbox_id, sandbox_id))
            (void)eventfd_write(waiter->event_fd, 1);
    }
}

int waiters_listen(struct api *api, struct error *err)
{
    AUTO(db_listener_drop) struct db_listener *listener = NULL;
    if (db_listen(api->db, CHANNEL, &listener, err) < 0)
        return -1;
    wake(api->waiters, NULL); /* for what happened while nobody listened */

    while (service_sleep_until(0)) {
        const char *sandbox_id;
        int count = db_listener_next(listener, clock_now_ms() + STOP_CHECK_MS, &sandbox_id, err);
        if (count < 0)
            return -1;
        if (count > 0)
            wake(api->waiters, sandbox_id);
    }
    return 0;
}

static int enlist(struct waiters *waiters, struct waiter *waiter, struct error *err)
{
    waiter->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (waiter->event_fd < 0)
        return error_errno(err, errno, "eventfd");
    LOCKED(&waiters->mutex);
    waiter->waiters = waiters;
    waiter->next = waiters->first;
    waiters->first = waiter;
    return 0;
}

int waiter_wait(struct api *api, struct waiter *waiter, struct rpc_call *call, int64_t deadline_ms,
                struct error *err)
{
    if (!waiter->waiters)
        return enlist(api->waiters, waiter, err);

    struct pollfd watch[] = {{.fd = waiter->event_fd, .events = POLLIN},
                             {.fd = call ? rpc_call_cancel_fd(call, err) : -1, .events = POLLIN}};
    if (call && watch[1].fd < 0)
        return -1;
    int ready =
        (int)TEMP_FAILURE_RETRY(poll(watch, COUNT_OF(watch), clock_poll_timeout(deadline_ms)));
    if (ready < 0)
        return error_errno(err, errno, "poll");
    if (watch[1].revents)
        return error_set(err, ERROR_CANCELLED, "the call was cancelled");
    if (ready == 0)
        return error_set(err, ERROR_DEADLINE, "sandbox %s did not change", waiter->sandbox_id);
    eventfd_t count;
    (void)eventfd_read(waiter->event_fd, &count);
    return 0;
}

void waiter_end(struct waiter *waiter)
{
    if (!waiter->waiters)
        return;
    LOCKED(&waiter->waiters->mutex);
    struct waiter **link = &waiter->waiters->first;
    while (*link != waiter)
        link = &(*link)->next;
    *link = waiter->next;
    drop_fd(&waiter->event_fd);
}
