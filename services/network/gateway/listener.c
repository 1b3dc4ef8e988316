#include "services/network/gateway/listener.h"

#include <errno.h>
#include <sys/socket.h>

#define ACCEPTS_PER_RUN 16
#define SHORTAGE_PAUSE_MS 100

static void run(struct task *task)
{
    struct listener *listener = CONTAINER_OF(task, struct listener, task);
    if (!listener->gateway->rules)
        return;
    for (int i = 0; i < ACCEPTS_PER_RUN; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            listener->take(listener->gateway, fd);
        } else if (errno == EAGAIN || errno == EINVAL) { /* the latter while it is not listening */
            return;
        } else if (errno != ECONNABORTED) {
            task_set_timeout(task, SHORTAGE_PAUSE_MS);
            return;
        }
    }
    task_wake(task);
}

int listener_start(struct listener *listener, struct gateway *gateway, int fd,
                   void (*take)(struct gateway *, int fd), struct error *err)
{
    *listener = (struct listener){
        .watch.task = &listener->task, .gateway = gateway, .fd = fd, .take = take};
    task_start(&listener->task, &gateway->loop, run);
    return loop_watch(&gateway->loop, fd, &listener->watch, err);
}
