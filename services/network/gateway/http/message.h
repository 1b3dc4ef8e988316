#pragma once

#include "services/network/gateway/http/head.h"
#include "services/network/gateway/http/mask.h"
#include "services/network/gateway/io/loop.h"
#include "services/network/gateway/io/queue.h"

/* The most that a message's target, headers and trailers may take, with 32 more for each field. */
#define MESSAGE_FIELDS_MAX (64 * 1024UL)

/* A request or a response on its way from the task that receives it to the task that sends it on.
 * Each wakes the other through these functions. */
struct message {
    struct arena *arena;
    struct task *producer, *consumer;
    struct head head;
    struct head *interim; /* 1xx responses that are yet to be sent on, oldest first */
    struct fields trailers;
    bool has_head, ended;
    bool unwanted;  /* its body is dropped as it comes */
    uint64_t taken; /* bytes of the body that were sent on or dropped */
    struct mask mask;

    /* The rest is private. */
    struct queue body;
    size_t held;
    struct pause *pause;
    size_t field_bytes;
};

/* For the producer. */

/* Copies part of the first line. ERROR_EXHAUSTED past the limit, as for the next. */
int message_copy_text(struct message *message, const char *text, size_t length, char **out,
                      struct error *err);
/* Adds a header, or once the head is published a trailer. */
int message_add_field(struct message *message, const char *name, size_t name_length,
                      const char *value, size_t value_length, struct error *err);
/* Hands on the settled head. After an interim one, another is expected. */
int message_publish(struct message *message, struct error *err);
bool message_has_room(const struct message *message);
int message_append(struct message *message, const void *data, size_t size, struct error *err);
/* Appends all of `from`, and empties it. */
int message_append_queue(struct message *message, struct queue *from, struct error *err);
void message_end(struct message *message);

/* For the consumer. */

/* The body's bytes that may be sent on now. */
const char *message_peek(const struct message *message, size_t *out_size);
void message_take(struct message *message, size_t size);
/* True once all of the body has been taken. */
bool message_is_drained(const struct message *message);
/* Drops what there is of the body, and all that follows. */
void message_discard(struct message *message);
