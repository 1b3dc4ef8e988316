#include "services/volume/archive/crew.h"

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"

struct job {
    TAILQ_ENTRY(job) link;
    crew_step step;
    void *context;
    const struct cancel *cancel;
    struct error *err;
    size_t running_steps;
    bool queued;
    atomic_bool failed;
};

struct crew {
    pthread_mutex_t mutex;
    pthread_cond_t work_came;
    pthread_cond_t step_ended;
    TAILQ_HEAD(, job) queue;
    bool stopping;
    size_t size;
    pthread_t threads[];
};

static bool should_stop(const void *subject)
{
    const struct job *job = subject;
    return job->failed || cancel_requested(job->cancel);
}

/* Starts no more of its steps. The first failure is the one that is reported. */
static void retire(struct crew *crew, struct job *job, const struct error *failure)
{
    if (failure && !job->failed) {
        *job->err = *failure;
        job->failed = true;
    }
    if (job->queued)
        TAILQ_REMOVE(&crew->queue, job, link);
    job->queued = false;
}

/* When the store has stopped answering, jobs that have no thread would each wait out the same
 * timeout, one after another. */
static void fail_waiting_jobs(struct crew *crew, const struct error *failure)
{
    for (struct job *job = TAILQ_FIRST(&crew->queue), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->running_steps == 0)
            retire(crew, job, failure);
    }
}

static void end_step(struct crew *crew, struct job *job, int result, const struct error *err)
{
    LOCKED(&crew->mutex);
    job->running_steps--;
    if (result <= 0)
        retire(crew, job, result < 0 ? err : NULL);
    if (result < 0 && err->errnum == ETIMEDOUT)
        fail_waiting_jobs(crew, err);
    pthread_cond_broadcast(&crew->step_ended);
}

/* Returns NULL if there is no work, or with `wait`, once the crew is stopping. */
static struct job *begin_step(struct crew *crew, bool wait)
{
    LOCKED(&crew->mutex);
    while (wait && TAILQ_EMPTY(&crew->queue) && !crew->stopping)
        pthread_cond_wait(&crew->work_came, &crew->mutex);

    struct job *job = TAILQ_FIRST(&crew->queue);
    if (job) {
        TAILQ_REMOVE(&crew->queue, job, link);
        TAILQ_INSERT_TAIL(&crew->queue, job, link);
        job->running_steps++;
    }
    return job;
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    for (struct job *job; (job = begin_step(crew, true));) {
        struct codec codec = {0};
        do {
            struct error err = {0};
            struct cancel cancel = {should_stop, job};
            int result = cancel_check(&cancel, &err);
            if (result == 0)
                result = job->step(job->context, &codec, &cancel, &err);
            /* A buffer that once failed to grow stays failed. */
            if (result < 0)
                codec_free(&codec);
            end_step(crew, job, result, &err);
        } while ((job = begin_step(crew, false)));

        /* An idle service holds no buffers. */
        codec_free(&codec);
        (void)malloc_trim(0);
    }
    return NULL;
}

int crew_run(struct crew *crew, crew_step step, void *context, const struct cancel *cancel,
             struct error *err)
{
    struct job job = {
        .step = step, .context = context, .cancel = cancel, .err = err, .queued = true};
    LOCKED(&crew->mutex);
    TAILQ_INSERT_TAIL(&crew->queue, &job, link);
    pthread_cond_broadcast(&crew->work_came);

    while (job.queued || job.running_steps > 0) {
        struct error cancelled;
        (void)thread_wait(&crew->step_ended, &crew->mutex, clock_now_ms() + CANCEL_POLL_MS);
        if (job.queued && cancel_check(cancel, &cancelled) < 0)
            retire(crew, &job, &cancelled);
    }
    return job.failed ? -1 : 0;
}

int crew_start(size_t size, struct crew **out, struct error *err)
{
    struct crew *crew = calloc(1, sizeof(*crew) + size * sizeof(pthread_t));
    if (!crew)
        return error_no_memory(err);
    pthread_mutex_init(&crew->mutex, NULL);
    pthread_cond_init(&crew->work_came, NULL);
    pthread_cond_init(&crew->step_ended, NULL);
    TAILQ_INIT(&crew->queue);

    for (; crew->size < size; crew->size++) {
        if (thread_start(work, crew, &crew->threads[crew->size], err) < 0) {
            crew_stop(crew);
            return -1;
        }
    }
    *out = crew;
    return 0;
}

void crew_stop(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->mutex);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->work_came);
    pthread_mutex_unlock(&crew->mutex);

    for (size_t i = 0; i < crew->size; i++)
        pthread_join(crew->threads[i], NULL);
    free(crew);
}
