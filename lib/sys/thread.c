#include "lib/sys/thread.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "lib/trace/trace.h"

struct heir {
    void *(*run)(void *);
    void *argument;
    char traceparent[TRACE_PARENT_SIZE];
};

static void *run_in_trace(void *argument)
{
    struct heir heir = *(struct heir *)argument;
    free(argument);
    trace_begin(heir.traceparent);
    return heir.run(heir.argument);
}

int thread_start(void *(*run)(void *), void *argument, pthread_t *out, struct error *err)
{
    struct heir *heir = trace_parent() ? malloc(sizeof(*heir)) : NULL;
    if (heir) {
        *heir = (struct heir){.run = run, .argument = argument};
        TEXT_COPY(heir->traceparent, trace_parent());
        run = run_in_trace;
        argument = heir;
    }

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    if (!out)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    pthread_t detached;
    int failure = pthread_create(out ? out : &detached, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (failure)
        free(heir);
    return failure ? error_errno(err, failure, "start a thread") : 0;
}

bool thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    if (deadline_ms == CLOCK_NEVER)
        return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = {.tv_sec = deadline_ms / 1000, .tv_nsec = deadline_ms % 1000 * 1000000};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}
