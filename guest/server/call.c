#include "guest/server/call.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#define REQUEST_MEMORY_MAX (2 * WIRE_REQUEST_MAX)
#define PAGE_SIZE_DEFAULT 100
#define PAGE_SIZE_MAX 1000

int call_reply(struct call *call, const ProtobufCMessage *reply, struct error *err)
{
    return wire_send(&call->wire, WIRE_MESSAGE, reply, err);
}

int call_reply_empty(struct call *call, struct error *err)
{
    return call_reply(call, NULL, err);
}

static int receive_frame(struct call *call, struct wire_frame *out, struct error *err)
{
    if (wire_receive(&call->wire, WIRE_REQUEST_MAX, out, err) < 0)
        return -1;
    if (out->type != WIRE_MESSAGE && out->type != WIRE_END)
        return error_set(err, ERROR_INTERNAL, "a frame is out of place");
    return out->type == WIRE_MESSAGE;
}

int call_receive(struct call *call, const ProtobufCMessageDescriptor *type, struct arena *arena,
                 void *out_request, struct error *err)
{
    struct wire_frame frame;
    int more = receive_frame(call, &frame, err);
    if (more <= 0)
        return more;
    void *request = wire_decode(&frame, type, REQUEST_MEMORY_MAX, arena, err);
    if (!request)
        return -1;
    memcpy(out_request, &request, sizeof(request));
    return 1;
}

int call_receive_data(struct call *call, const ProtobufCMessageDescriptor *type,
                      struct arena *arena, ProtobufCBinaryData *out, struct error *err)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, "data");
    struct wire_frame frame;
    int more = receive_frame(call, &frame, err);
    if (more <= 0 || wire_borrow_bytes(&frame, field->id, out))
        return more;
    const char *request = wire_decode(&frame, type, REQUEST_MEMORY_MAX, arena, err);
    if (!request)
        return -1;
    memcpy(out, request + field->offset, sizeof(*out));
    return 1;
}

int call_wait(struct call *call, struct error *err)
{
    if (wire_flush(&call->wire, err) < 0)
        return -1;
    struct pollfd watches[] = {
        {.fd = call->wire.fd, .events = POLLRDHUP},
        {.fd = call->wake_fd, .events = POLLIN},
    };
    (void)poll(watches, 2, -1);
    if (watches[0].revents)
        return error_set(err, ERROR_CANCELLED, "the host has left");
    eventfd_t count;
    (void)eventfd_read(call->wake_fd, &count);
    return 0;
}

char *call_text(struct call *call, ProtobufCBinaryData bytes, const char *field, struct error *err)
{
    if (bytes.len > 0 && memchr(bytes.data, '\0', bytes.len)) {
        error_record(err, ERROR_INVALID, "%s contains a NUL byte", field);
        return NULL;
    }
    char *text = arena_copy(&call->arena, bytes.data, bytes.len);
    if (!text)
        (void)error_no_memory(err);
    return text;
}

ProtobufCBinaryData call_bytes(const char *text)
{
    return (ProtobufCBinaryData){.len = text ? strlen(text) : 0, .data = (uint8_t *)text};
}

int call_page_size(uint32_t requested, struct error *err)
{
    if (requested > PAGE_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "page_size is over the limit of %d", PAGE_SIZE_MAX);
    return requested ? (int)requested : PAGE_SIZE_DEFAULT;
}
