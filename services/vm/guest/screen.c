#include "services/vm/guest/screen.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "lib/rpc/validate.h"

static bool is_one_line(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (iscntrl((unsigned char)*at))
            return false;
    }
    return true;
}

/* The recursion is as deep as the message types nest, and none of them contains itself. */
// NOLINTBEGIN(misc-no-recursion)
static int screen_message(ProtobufCMessage *message, struct error *err);

static int screen_values(const ProtobufCFieldDescriptor *field, void *values, size_t count,
                         struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (field->type == PROTOBUF_C_TYPE_STRING) {
            const char *text = ((char **)values)[i];
            if (text && !is_one_line(text))
                return error_set(err, ERROR_INTERNAL, "%s has a control character", field->name);
        } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
            ProtobufCMessage *inner = ((ProtobufCMessage **)values)[i];
            if (inner && screen_message(inner, err) < 0)
                return -1;
        }
    }
    return 0;
}

static int screen_message(ProtobufCMessage *message, struct error *err)
{
    message->n_unknown_fields = 0;
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        void *values = (char *)message + field->offset;
        const void *quantifier = (char *)message + field->quantifier_offset;
        size_t count = 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)quantifier;
            values = *(void **)values;
        } else if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            count = *(const uint32_t *)quantifier == field->id;
        }
        if (screen_values(field, values, count, err) < 0)
            return -1;
    }
    return 0;
}
// NOLINTEND(misc-no-recursion)

void *guest_screen(const struct wire_frame *frame, const ProtobufCMessageDescriptor *type,
                   size_t memory_limit, struct arena *arena, struct error *err)
{
    if (validate_wire(type, frame->data, frame->size, err) < 0) {
        error_record(err, ERROR_INTERNAL, "a frame is not a valid %s: %s", type->short_name,
                     err->message);
        return NULL;
    }
    ProtobufCMessage *message = wire_decode(frame, type, memory_limit, arena, err);
    return message && screen_message(message, err) == 0 ? message : NULL;
}

static enum error_kind allowed_kind(uint32_t code)
{
    switch (code) {
    case ERROR_INVALID:
    case ERROR_NOT_FOUND:
    case ERROR_EXISTS:
    case ERROR_DENIED:
    case ERROR_EXHAUSTED:
    case ERROR_PRECONDITION:
    case ERROR_UNSUPPORTED:
    case ERROR_DATA_LOSS:
        return (enum error_kind)code;
    default:
        return ERROR_INTERNAL;
    }
}

int guest_screen_failure(const Berth__V1__CallStatus *status, struct error *err)
{
    char text[ERROR_MESSAGE_MAX];
    size_t size = status->message.len < sizeof(text) ? status->message.len : sizeof(text) - 1;
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(iscntrl(status->message.data[i]) ? '?' : status->message.data[i]);
    text[size] = '\0';
    /* Not only the last, since a message may be cut short on its way. */
    for (char *hint = text; (hint = strstr(hint, ERROR_RETRY_WORDS));)
        *hint = ',';
    return error_set(err, allowed_kind(status->code), "%s", text);
}
