#include "services/network/gateway/io/queue.h"

#include <stdlib.h>
#include <string.h>

/* The largest size that glibc serves from its fastest cache. */
#define CAPACITY_MIN 1024

char *queue_reserve(struct queue *queue, size_t size)
{
    if (queue->memory && queue->capacity - queue->end >= size)
        return queue->memory + queue->end;

    size_t used = queue_size(queue);
    size_t capacity = 2 * used + size < CAPACITY_MIN ? CAPACITY_MIN : 2 * used + size;
    char *memory = malloc(capacity);
    if (!memory)
        return NULL;
    memcpy(memory, queue_data(queue), used);
    free(queue->memory);
    *queue = (struct queue){.memory = memory, .end = used, .capacity = capacity};
    return memory + used;
}

void queue_commit(struct queue *queue, size_t size)
{
    queue->end += size;
    if (queue->start == queue->end)
        queue_clear(queue);
}

bool queue_append(struct queue *queue, const void *data, size_t size)
{
    if (size == 0)
        return true;
    char *room = queue_reserve(queue, size);
    if (!room)
        return false;
    memcpy(room, data, size);
    queue->end += size;
    return true;
}

bool queue_append_all(struct queue *queue, struct queue *from)
{
    if (queue->memory) {
        bool appended = queue_append(queue, queue_data(from), queue_size(from));
        queue_clear(from);
        return appended;
    }
    *queue = *from;
    *from = (struct queue){0};
    return true;
}

void queue_consume(struct queue *queue, size_t size)
{
    queue->start += size;
    if (queue->start == queue->end)
        queue_clear(queue);
}

void queue_clear(struct queue *queue)
{
    free(queue->memory);
    *queue = (struct queue){0};
}
