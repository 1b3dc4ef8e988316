#include "lib/rpc/pool.h"

#include <sys/queue.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"

#define IDLE_MS 10000

struct worker {
    struct pool *pool;
    LIST_ENTRY(worker) link;
    pthread_cond_t wake;
    void (*job)(void *); /* NULL while idle */
    void *argument;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    /* Newest first, so that a light load keeps a few threads warm and lets the rest end. */
    LIST_HEAD(, worker) idle;
    size_t threads;
    size_t capacity;
    bool closing;
};

int pool_new(size_t capacity, struct pool **out, struct error *err)
{
    struct pool *pool = malloc(sizeof(*pool));
    if (!pool)
        return error_no_memory(err);
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .emptied = PTHREAD_COND_INITIALIZER,
                          .capacity = capacity};
    *out = pool;
    return 0;
}

/* Returns false, having left the pool, if no job comes. */
static bool wait_for_job(struct worker *worker)
{
    struct pool *pool = worker->pool;
    LOCKED(&pool->lock);
    worker->job = NULL;
    LIST_INSERT_HEAD(&pool->idle, worker, link);
    int64_t deadline = clock_now_ms() + IDLE_MS;
    while (!worker->job && !pool->closing && thread_wait(&worker->wake, &pool->lock, deadline))
        continue;
    if (worker->job)
        return true;

    LIST_REMOVE(worker, link);
    if (--pool->threads == 0)
        pthread_cond_signal(&pool->emptied);
    return false;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    do
        worker->job(worker->argument);
    while (wait_for_job(worker));
    pthread_cond_destroy(&worker->wake);
    free(worker);
    return NULL;
}

int pool_run(struct pool *pool, void (*job)(void *), void *argument, struct error *err)
{
    LOCKED(&pool->lock);
    struct worker *worker = LIST_FIRST(&pool->idle);
    if (worker) {
        LIST_REMOVE(worker, link);
        worker->job = job;
        worker->argument = argument;
        pthread_cond_signal(&worker->wake);
        return 0;
    }

    if (pool->threads == pool->capacity)
        return error_set(err, ERROR_EXHAUSTED, "%zu calls are in progress already", pool->capacity);
    worker = malloc(sizeof(*worker));
    if (!worker)
        return error_no_memory(err);
    *worker = (struct worker){
        .pool = pool, .wake = PTHREAD_COND_INITIALIZER, .job = job, .argument = argument};
    if (thread_start(work, worker, NULL, err) < 0) {
        free(worker);
        return -1;
    }
    pool->threads++;
    return 0;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    for (struct worker *worker = LIST_FIRST(&pool->idle); worker; worker = LIST_NEXT(worker, link))
        pthread_cond_signal(&worker->wake);
    while (pool->threads > 0)
        pthread_cond_wait(&pool->emptied, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    free(pool);
}
