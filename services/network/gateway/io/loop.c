#include "services/network/gateway/io/loop.h"

#include <errno.h>
#include <sys/epoll.h>

#include "lib/sys/clock.h"

#define EVENTS_MAX 128
/* Tasks that keep waking each other must not keep the others from hearing of their sockets. */
#define RUNS_PER_TURN 128

int loop_open(struct loop *loop, struct error *err)
{
    *loop = (struct loop){.now_ms = clock_now_ms(), .next_deadline_ms = CLOCK_NEVER};
    list_init(&loop->tasks);
    list_init(&loop->ready);
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return loop->epoll_fd < 0 ? error_errno(err, errno, "make an epoll set") : 0;
}

static int subscribe(struct loop *loop, int operation, int fd, struct watch *watch,
                     struct error *err)
{
    struct epoll_event event = {
        .events = EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET | (watch->input_only ? 0 : EPOLLOUT),
        .data.ptr = watch,
    };
    if (epoll_ctl(loop->epoll_fd, operation, fd, &event) < 0)
        return error_errno(err, errno, "watch a socket");
    return 0;
}

int loop_watch(struct loop *loop, int fd, struct watch *watch, struct error *err)
{
    watch->writable |= watch->input_only;
    return subscribe(loop, EPOLL_CTL_ADD, fd, watch, err);
}

int loop_await_room(struct loop *loop, int fd, struct watch *watch, struct error *err)
{
    watch->writable = false;
    if (!watch->input_only)
        return 0;
    watch->input_only = false;
    return subscribe(loop, EPOLL_CTL_MOD, fd, watch, err);
}

static void note_event(const struct epoll_event *event)
{
    struct watch *watch = event->data.ptr;
    watch->read_on |= (event->events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP | EPOLLPRI)) != 0;
    watch->readable |= (event->events & ~EPOLLOUT) != 0;
    watch->writable |= (event->events & (EPOLLERR | EPOLLHUP | EPOLLOUT)) != 0;
    task_wake(watch->task);
}

/* Deadlines are set often and seldom reached, so setting one is a store and this is a scan. */
static void expire_tasks(struct loop *loop)
{
    loop->next_deadline_ms = CLOCK_NEVER;
    LIST_EACH (link, &loop->tasks) {
        struct task *task = CONTAINER_OF(link, struct task, in_tasks);
        if (task->deadline_ms <= loop->now_ms) {
            task->deadline_ms = CLOCK_NEVER;
            task->expired = true;
            task_wake(task);
        } else if (task->deadline_ms < loop->next_deadline_ms) {
            loop->next_deadline_ms = task->deadline_ms;
        }
    }
}

int loop_turn(struct loop *loop, struct error *err)
{
    struct epoll_event events[EVENTS_MAX];
    int timeout = list_is_empty(&loop->ready) ? clock_poll_timeout(loop->next_deadline_ms) : 0;
    int count = epoll_wait(loop->epoll_fd, events, EVENTS_MAX, timeout);
    if (count < 0 && errno != EINTR)
        return error_errno(err, errno, "wait for events");
    loop->now_ms = clock_now_ms();

    /* All are noted before any task runs, so no event can refer to something that was freed. */
    for (int i = 0; i < count; i++)
        note_event(&events[i]);
    if (loop->next_deadline_ms <= loop->now_ms)
        expire_tasks(loop);

    int runs = 0;
    for (; runs < RUNS_PER_TURN && !list_is_empty(&loop->ready); runs++) {
        struct task *task = CONTAINER_OF(loop->ready.next, struct task, in_ready);
        list_remove(&task->in_ready);
        task->run(task);
    }
    return runs;
}

void loop_wake_all(struct loop *loop)
{
    LIST_EACH (link, &loop->tasks)
        task_wake(CONTAINER_OF(link, struct task, in_tasks));
}

void task_start(struct task *task, struct loop *loop, void (*run)(struct task *))
{
    *task = (struct task){.loop = loop, .run = run, .deadline_ms = CLOCK_NEVER};
    list_append(&loop->tasks, &task->in_tasks);
    task_wake(task);
}

void task_stop(struct task *task)
{
    list_remove(&task->in_tasks);
    list_remove(&task->in_ready);
}

void task_wake(struct task *task)
{
    if (task)
        list_append(&task->loop->ready, &task->in_ready);
}

void task_set_timeout(struct task *task, int64_t duration_ms)
{
    task->expired = false;
    task->deadline_ms = task->loop->now_ms + duration_ms;
    if (task->deadline_ms < task->loop->next_deadline_ms)
        task->loop->next_deadline_ms = task->deadline_ms;
}

void task_clear_timeout(struct task *task)
{
    task->expired = false;
    task->deadline_ms = CLOCK_NEVER;
}

void waiters_wake(struct list *waiters)
{
    LIST_EACH (link, waiters) {
        list_remove(link);
        task_wake(CONTAINER_OF(link, struct waiter, link)->task);
    }
}
