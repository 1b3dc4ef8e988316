/* A client's request as protobuf, as JSON and as a query. Whatever is accepted in one form is valid
 * protobuf, and survives being written as JSON and read again. The first byte chooses the call, and
 * the second a field. */

#include <string.h>

#include "berth/v1/api.pb-c.h"
#include "berth/v1/build.pb-c.h"
#include "berth/v1/file.pb-c.h"
#include "berth/v1/named_volume.pb-c.h"
#include "berth/v1/port.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "berth/v1/tenancy.pb-c.h"
#include "berth/v1/vault.pb-c.h"
#include "lib/http/uri.h"
#include "lib/json/protojson.h"
#include "lib/rpc/validate.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "tests/fuzz/methods.h"
#include "tests/fuzz/target.h"

static const ProtobufCServiceDescriptor *const services[] = {
    &berth__v1__sandbox_service__descriptor,
    &berth__v1__platform_service__descriptor,
    &berth__v1__process_service__descriptor,
    &berth__v1__file_service__descriptor,
    &berth__v1__port_service__descriptor,
    &berth__v1__secret_service__descriptor,
    &berth__v1__audit_service__descriptor,
    &berth__v1__tenancy_service__descriptor,
    &berth__v1__build_service__descriptor,
    &berth__v1__named_volume_service__descriptor,
    NULL,
};

static void require_valid(const ProtobufCMessage *message, struct arena *arena)
{
    struct error err;
    ProtobufCBinaryData packed = arena_pack(arena, message);
    REQUIRE(validate_wire(message->descriptor, packed.data, packed.len, &err) == 0);
}

static void try_json(const ProtobufCMessageDescriptor *type, const char *text, size_t size,
                     struct arena *arena)
{
    struct error err;
    ProtobufCMessage *message = arena_message(arena, type), *again = arena_message(arena, type);
    if (protojson_read(text, size, message, arena, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID);
        return;
    }
    require_valid(message, arena);
    json_auto_t *first = protojson_encode(message);
    REQUIRE(protojson_decode(first, PROTOJSON_REFUSE_UNKNOWN, again, arena, &err) == 0);
    json_auto_t *second = protojson_encode(again);
    REQUIRE(json_equal(first, second));
}

static void try_wire(const ProtobufCMessageDescriptor *type, const char *data, size_t size,
                     struct arena *arena)
{
    struct error err;
    ProtobufCMessage *message;
    if (validate_unpack(arena, type, data, size, &message, &err) < 0)
        return;
    require_valid(message, arena);
    AUTO(buffer_free) struct buffer json = {0};
    REQUIRE(protojson_write(message, &json, &err) == 0);
    try_json(type, json.data, json.size, arena);
}

static void try_query(const ProtobufCMessageDescriptor *type, const char *query,
                      struct arena *arena)
{
    struct error err;
    ProtobufCMessage *message = arena_message(arena, type);
    for (struct uri_parameter next; uri_next_parameter(&query, arena, &next, &err) > 0;) {
        if (protojson_set_field(message, next.name, next.value.data, next.value.size, arena, &err) <
            0)
            return;
    }
    require_valid(message, arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    const ProtobufCMessageDescriptor *type = method_chosen(services, data[0])->input;
    const char *field = type->n_fields ? type->fields[data[1] % type->n_fields].name : "";
    AUTO(arena_free) struct arena arena = {0};
    const char *text = arena_copy(&arena, data + 2, size - 2);
    try_wire(type, text, size - 2, &arena);
    try_json(type, text, size - 2, &arena);

    const char *object = arena_printf(&arena, "{\"%s\":%s}", field, text);
    try_json(type, object, strlen(object), &arena);
    try_query(type, arena_printf(&arena, "%s=%s", field, text), &arena);
    return 0;
}
