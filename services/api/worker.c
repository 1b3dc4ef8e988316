#include "services/api/worker.h"

#include <sys/param.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"

struct worker {
    struct api *api;
    const char *name;
    worker_job job;
    int64_t interval_ms;
    pthread_t thread;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int64_t nudged_for_ms; /* or CLOCK_NEVER */
    bool stopping;
    bool stopped;
};

static bool wait_for_turn(struct worker *worker)
{
    LOCKED(&worker->mutex);
    int64_t due = clock_now_ms() + worker->interval_ms;
    while (!worker->stopping &&
           thread_wait(&worker->changed, &worker->mutex, MIN(due, worker->nudged_for_ms)))
        continue;
    worker->nudged_for_ms = CLOCK_NEVER;
    worker->stopped = worker->stopping;
    pthread_cond_broadcast(&worker->changed);
    return !worker->stopped;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct error reported = {0};
    do {
        struct error err = {0};
        if (worker->job(worker->api, &err) == 0)
            err = (struct error){0};
        else if (!text_equal(err.message, reported.message))
            log_warn("%s: %s", worker->name, err.message);
        reported = err;
    } while (wait_for_turn(worker));
    return NULL;
}

int worker_start(struct api *api, const char *name, worker_job job, int64_t interval_ms,
                 struct worker **out, struct error *err)
{
    struct worker *worker = malloc(sizeof(*worker));
    if (!worker)
        return error_no_memory(err);
    *worker = (struct worker){
        .api = api,
        .name = name,
        .job = job,
        .interval_ms = interval_ms,
        .nudged_for_ms = CLOCK_NEVER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (thread_start(work, worker, &worker->thread, err) < 0) {
        free(worker);
        return -1;
    }
    *out = worker;
    return 0;
}

void worker_nudge(struct worker *worker)
{
    worker_nudge_in(worker, 0);
}

void worker_nudge_in(struct worker *worker, int64_t delay_ms)
{
    if (!worker)
        return;
    LOCKED(&worker->mutex);
    int64_t at_ms = clock_now_ms() + delay_ms;
    worker->nudged_for_ms = MIN(worker->nudged_for_ms, at_ms);
    pthread_cond_broadcast(&worker->changed);
}

bool worker_stop(struct worker *worker, int64_t deadline_ms)
{
    if (!worker)
        return true;
    LOCKED(&worker->mutex);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    while (!worker->stopped && thread_wait(&worker->changed, &worker->mutex, deadline_ms))
        continue;
    return worker->stopped;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    pthread_join(worker->thread, NULL);
    free(worker);
}
