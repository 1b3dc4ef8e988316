#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes in transit. Unlike a buffer it gives up its front without moving the rest, and it holds no
 * memory while empty, which keeps idle connections small. Zero is an empty queue. */
struct queue {
    char *memory;
    size_t start, end, capacity;
};

static inline size_t queue_size(const struct queue *queue)
{
    return queue->end - queue->start;
}

/* Never NULL. */
static inline char *queue_data(const struct queue *queue)
{
    return queue->memory ? queue->memory + queue->start : (char *)"";
}

/* Room for `size` more bytes, or NULL. Follow it with queue_commit(). */
char *queue_reserve(struct queue *queue, size_t size);
void queue_commit(struct queue *queue, size_t size);

/* These return false for want of memory. */
bool queue_append(struct queue *queue, const void *data, size_t size);
/* Empties `from`, without a copy if `queue` is empty. */
bool queue_append_all(struct queue *queue, struct queue *from);

void queue_consume(struct queue *queue, size_t size);
void queue_clear(struct queue *queue);
