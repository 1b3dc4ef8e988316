#include "services/api/parallel.h"

#include <stdatomic.h>

#include "lib/sys/thread.h"

#define WIDTH_MAX 16

struct batch {
    size_t count;
    parallel_task task;
    void *context;
    struct error *first_error;
    atomic_size_t next;
    atomic_bool failed;
};

static void *take_tasks(void *argument)
{
    struct batch *batch = argument;
    for (size_t index = batch->next++; index < batch->count; index = batch->next++) {
        struct error err;
        if (batch->task(batch->context, index, &err) < 0 && !atomic_exchange(&batch->failed, true))
            *batch->first_error = err;
    }
    return NULL;
}

int parallel_run(size_t count, size_t width, parallel_task task, void *context, struct error *err)
{
    struct batch batch = {.count = count, .task = task, .context = context, .first_error = err};
    pthread_t helpers[WIDTH_MAX];
    size_t started = 0;
    /* This thread takes tasks too, so the work gets done even if no other can be started. */
    struct error ignored;
    while (started + 1 < count && started + 1 < width && started < WIDTH_MAX &&
           thread_start(take_tasks, &batch, &helpers[started], &ignored) == 0)
        started++;
    take_tasks(&batch);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return batch.failed ? -1 : 0;
}
