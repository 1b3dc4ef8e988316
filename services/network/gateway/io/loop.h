#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "services/network/gateway/io/list.h"

/* The gateway's one thread runs tasks. A task that is woken looks at the state of things, does what
 * it can without blocking, and returns. Tasks never call each other: they change shared state and
 * wake whoever cares. So nothing is re-entered, a needless wake does no harm, and a task may free
 * itself at the end of its run. */
struct loop {
    int epoll_fd;
    int64_t now_ms; /* as of the last wait */
    int64_t next_deadline_ms;
    struct list tasks, ready;
};

struct task {
    struct loop *loop;
    void (*run)(struct task *task);
    struct list in_tasks, in_ready;
    int64_t deadline_ms;
    bool expired; /* the deadline has passed since it was last set */
};

/* What is known of a descriptor. The loop sets the flags, and whoever meets EAGAIN clears them. */
struct watch {
    struct task *task;
    bool readable, writable;
    bool read_on; /* a short read does not show that nothing is left: the end may follow it */
    /* Set before loop_watch(), it leaves out news of room until loop_await_room(). A Unix socket
     * gives that news each time its peer reads. */
    bool input_only;
};

/* A place in a list of tasks that wait for something. Remove it before freeing it. */
struct waiter {
    struct list link;
    struct task *task;
};

int loop_open(struct loop *loop, struct error *err);

/* Waits for something to happen, unless a task is ready, and then runs tasks for a moment. Returns
 * how many ran, which may be none, or -1. */
int loop_turn(struct loop *loop, struct error *err);

void loop_wake_all(struct loop *loop);

/* Wakes the watch's task at each change, until the descriptor is closed. */
int loop_watch(struct loop *loop, int fd, struct watch *watch, struct error *err);

/* For a write that has met EAGAIN. */
int loop_await_room(struct loop *loop, int fd, struct watch *watch, struct error *err);

/* Starts awake. */
void task_start(struct task *task, struct loop *loop, void (*run)(struct task *));
void task_stop(struct task *task);

/* Accepts NULL. */
void task_wake(struct task *task);

void task_set_timeout(struct task *task, int64_t duration_ms);
void task_clear_timeout(struct task *task);

/* Wakes them in order, and empties the list. */
void waiters_wake(struct list *waiters);
