#include "services/network/gateway/http/message.h"

#include <string.h>
#include <strings.h>

#include "services/network/gateway/io/stream.h"

/* As HTTP/2 counts, which also bounds the number of fields. */
#define FIELD_OVERHEAD 32
/* Well past a lost packet's delay, since a secret that a pause divides is hidden only in part. */
#define PAUSE_MS 2000

/* Times the silence of a server that may be waiting for an answer to what the mask holds back. */
struct pause {
    struct task task;
    struct message *message;
};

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

static bool is_of_family(const char *type, const char *family)
{
    size_t length = strlen(family);
    return strncasecmp(type, family, length) == 0 && strchr("+; ", type[length]);
}

static enum mask_framing framing_of(const struct head *head)
{
    if (head->websocket)
        return MASK_WEBSOCKET;
    /* Its end is promised, so there is no need to believe its type. */
    if (head->length != HEAD_NO_LENGTH)
        return MASK_UNFRAMED;
    const char *type = fields_find(&head->fields, "content-type");
    bool enveloped = type && (is_of_family(type, "application/grpc") ||
                              is_of_family(type, "application/grpc-web") ||
                              is_of_family(type, "application/connect"));
    return enveloped ? MASK_ENVELOPES : MASK_UNFRAMED;
}

int message_publish(struct message *message, struct error *err)
{
    struct head *head = &message->head;
    if (message->mask.forms)
        message->mask.framing = framing_of(head);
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

static void end_pause(struct task *task)
{
    struct message *message = CONTAINER_OF(task, struct pause, task)->message;
    if (!task->expired || !message->producer ||
        !mask_release(&message->mask, message->arena, queue_data(&message->body), message->held))
        return;
    task_clear_timeout(task);
    message->held = 0;
    task_wake(message->consumer);
}

/* A length or a frame promises more. And the time runs only once the guest has taken all that it
 * may, or it could make a pause by not reading. */
static void watch_for_pause(struct message *message)
{
    if (message->pause)
        task_clear_timeout(&message->pause->task);
    if (message->held == 0 || message->held < queue_size(&message->body) || !message->producer ||
        message->head.length != HEAD_NO_LENGTH || message->mask.framing != MASK_UNFRAMED)
        return;
    if (!message->pause) {
        message->pause = arena_alloc(message->arena, 1, sizeof(*message->pause));
        if (!message->pause)
            return;
        message->pause->message = message;
        task_start(&message->pause->task, message->producer->loop, end_pause);
    }
    task_set_timeout(&message->pause->task, PAUSE_MS);
}

static void stop_holding(struct message *message)
{
    message->held = 0;
    if (message->pause)
        task_stop(&message->pause->task);
    message->pause = NULL;
}

static void note_added(struct message *message, size_t size)
{
    char *end = queue_data(&message->body) + queue_size(&message->body);
    message->held = mask_stream(&message->mask, end - size - message->held, message->held, size);
    if (message->unwanted)
        message_discard(message);
    else if (message->mask.forms)
        watch_for_pause(message);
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
    stop_holding(message);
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
    if (message->held > 0)
        watch_for_pause(message);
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
    stop_holding(message);
    message_take(message, queue_size(&message->body));
}
