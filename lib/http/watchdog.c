#include "lib/http/watchdog.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"

/* An event carries a serial number and not a pointer, since its watch may end before it is read. */
#define TIMER_SERIAL 0

struct watchdog {
    pthread_t thread;
    int epoll_fd;
    int timer_fd;

    pthread_mutex_t lock;
    LIST_HEAD(, watch) watches;
    uint64_t last_serial;
    int64_t timer_ms;
    bool stopping;
};

/* With the lock held. */
static void wake_by(struct watchdog *watchdog, int64_t deadline_ms)
{
    if (deadline_ms >= watchdog->timer_ms)
        return;
    watchdog->timer_ms = deadline_ms;
    const struct itimerspec when = {
        .it_value = {.tv_sec = deadline_ms / 1000, .tv_nsec = deadline_ms % 1000 * 1000000}};
    (void)timerfd_settime(watchdog->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void shut_late_connections(struct watchdog *watchdog)
{
    const struct itimerspec never = {0};
    (void)timerfd_settime(watchdog->timer_fd, 0, &never, NULL);
    watchdog->timer_ms = CLOCK_NEVER;

    int64_t now = clock_now_ms();
    for (struct watch *at = LIST_FIRST(&watchdog->watches); at; at = LIST_NEXT(at, link)) {
        if (at->deadline_ms <= now) {
            (void)shutdown(at->fd, SHUT_RDWR);
            at->deadline_ms = CLOCK_NEVER;
        }
        wake_by(watchdog, at->deadline_ms);
    }
}

static void report_hangup(struct watchdog *watchdog, uint64_t serial)
{
    for (struct watch *at = LIST_FIRST(&watchdog->watches); at; at = LIST_NEXT(at, link)) {
        if (at->serial == serial && at->on_hangup)
            at->on_hangup(at->argument);
    }
}

static void *keep_watch(void *argument)
{
    struct watchdog *watchdog = argument;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(watchdog->epoll_fd, &event, 1, -1) < 1)
            continue;
        LOCKED(&watchdog->lock);
        if (watchdog->stopping)
            return NULL;
        if (event.data.u64 == TIMER_SERIAL)
            shut_late_connections(watchdog);
        else
            report_hangup(watchdog, event.data.u64);
    }
}

int watchdog_start(struct watchdog **out, struct error *err)
{
    AUTO(drop_fd) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    AUTO(drop_fd) int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = TIMER_SERIAL};
    if (epoll_fd < 0 || timer_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, timer_fd, &event) < 0)
        return error_errno(err, errno, "watch HTTP connections");

    AUTO(drop_memory) struct watchdog *watchdog = malloc(sizeof(*watchdog));
    if (!watchdog)
        return error_no_memory(err);
    *watchdog = (struct watchdog){.epoll_fd = epoll_fd,
                                  .timer_fd = timer_fd,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .timer_ms = CLOCK_NEVER};
    if (thread_start(keep_watch, watchdog, &watchdog->thread, err) < 0)
        return -1;
    take_fd(&epoll_fd);
    take_fd(&timer_fd);
    *out = TAKE(watchdog);
    return 0;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopping = true;
    wake_by(watchdog, clock_now_ms());
    pthread_mutex_unlock(&watchdog->lock);

    pthread_join(watchdog->thread, NULL);
    drop_fd(&watchdog->epoll_fd);
    drop_fd(&watchdog->timer_fd);
    free(watchdog);
}

void watch_begin(struct watch *watch, struct watchdog *watchdog, int fd)
{
    LOCKED(&watchdog->lock);
    *watch = (struct watch){.watchdog = watchdog,
                            .fd = fd,
                            .serial = ++watchdog->last_serial,
                            .deadline_ms = CLOCK_NEVER};
    LIST_INSERT_HEAD(&watchdog->watches, watch, link);
}

void watch_end(struct watch *watch)
{
    watch_set_hangup(watch, NULL, NULL);
    LOCKED(&watch->watchdog->lock);
    LIST_REMOVE(watch, link);
}

void watch_set_deadline(struct watch *watch, int64_t deadline_ms)
{
    LOCKED(&watch->watchdog->lock);
    watch->deadline_ms = deadline_ms;
    wake_by(watch->watchdog, deadline_ms);
}

void watch_set_hangup(struct watch *watch, void (*on_hangup)(void *), void *argument)
{
    int epoll_fd = watch->watchdog->epoll_fd;
    LOCKED(&watch->watchdog->lock);
    if (watch->on_hangup)
        (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->on_hangup = on_hangup;
    watch->argument = argument;

    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.u64 = watch->serial};
    if (on_hangup && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) < 0) {
        log_warn("cannot watch an HTTP connection (errno %d), so its work is cancelled", errno);
        on_hangup(argument);
    }
}
