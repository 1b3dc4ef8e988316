#include "services/network/gateway/http/message.h"

#include <string.h>

#include "services/network/gateway/io/stream.h"

/* As HTTP/2 counts, which also bounds the number of fields. */
#define FIELD_OVERHEAD 32

static int charge(struct message *message, size_t size, struct error *err)
{
    message->field_bytes += size + FIELD_OVERHEAD;
    if (message->field_bytes > MESSAGE_FIELDS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "its headers are over %lu bytes",
                         MESSAGE_FIELDS_MAX);
    return 0;
}

int message_copy_text(struct message *message, const char *text, size_t length, char **out,
                      struct error *err)
{
    if (charge(message, length, err) < 0)
        return -1;
    if (memchr(text, '\0', length) || memchr(text, '\r', length) || memchr(text, '\n', length))
        return error_set(err, ERROR_INVALID, "its first line has a control character");
    *out = arena_copy(message->arena, text, length);
    return *out ? 0 : error_no_memory(err);
}

int message_add_field(struct message *message, const char *name, size_t name_length,
                      const char *value, size_t value_length, struct error *err)
{
    if (charge(message, name_length + value_length, err) < 0)
        return -1;
    return fields_add(message->has_head ? &message->trailers : &message->head.fields,
                      message->arena, name, name_length, value, value_length, err);
}

static void mask_fields(const struct mask *mask, const struct fields *fields)
{
    for (size_t i = 0; mask->forms && i < fields->count; i++) {
        mask_text(mask, fields->items[i].name, fields->items[i].name_length);
        mask_text(mask, fields->items[i].value, fields->items[i].value_length);
    }
}

int message_publish(struct message *message, struct error *err)
{
    struct head *head = &message->head;
    mask_fields(&message->mask, &head->fields);
    if (head->reason)
        mask_text(&message->mask, head->reason, strlen(head->reason));
    task_wake(message->consumer);
    if (head->method || head->status >= 200 || head->status == 101) {
        message->has_head = true;
        return 0;
    }

    struct head **last = &message->interim;
    while (*last)
        last = &(*last)->next;
    head->length = HEAD_NO_LENGTH;
    *last = arena_copy(message->arena, head, sizeof(*head));
    *head = (struct head){0};
    /* Counted, so that there cannot be endless empty ones. */
    return *last ? charge(message, sizeof(*head), err) : error_no_memory(err);
}

bool message_has_room(const struct message *message)
{
    return queue_size(&message->body) < STREAM_WINDOW;
}

static void note_added(struct message *message, size_t size)
{
    char *end = queue_data(&message->body) + queue_size(&message->body);
    message->held = mask_stream(&message->mask, end - size - message->held, message->held, size);
    if (message->unwanted)
        message_discard(message);
    task_wake(message->consumer);
}

int message_append(struct message *message, const void *data, size_t size, struct error *err)
{
    if (!queue_append(&message->body, data, size))
        return error_no_memory(err);
    note_added(message, size);
    return 0;
}

int message_append_queue(struct message *message, struct queue *from, struct error *err)
{
    size_t size = queue_size(from);
    if (size == 0)
        return 0;
    if (!queue_append_all(&message->body, from))
        return error_no_memory(err);
    note_added(message, size);
    return 0;
}

void message_end(struct message *message)
{
    if (message->ended)
        return;
    fields_remove_framing(&message->trailers);
    mask_fields(&message->mask, &message->trailers);
    message->held = 0;
    message->ended = true;
    task_wake(message->consumer);
}

const char *message_peek(const struct message *message, size_t *out_size)
{
    *out_size = queue_size(&message->body) - message->held;
    return queue_data(&message->body);
}

void message_take(struct message *message, size_t size)
{
    if (size == 0)
        return;
    queue_consume(&message->body, size);
    message->taken += size;
    if (!message->ended)
        task_wake(message->producer);
}

bool message_is_drained(const struct message *message)
{
    return message->ended && queue_size(&message->body) == 0;
}

void message_discard(struct message *message)
{
    message->unwanted = true;
    message->held = 0;
    message_take(message, queue_size(&message->body));
}
