#include "services/vm/guest/version.h"

#include <stdbool.h>
#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/sys/cleanup.h"

/* Each request's fields from this number on came with this version. Later versions go first. */
static const struct {
    const ProtobufCMessageDescriptor *type;
    uint32_t first_field;
    uint32_t version;
} additions[] = {
    {&berth__v1__command__descriptor, 13, 2},
    {&berth__v1__attach_request__descriptor, 5, 2},
    {&berth__v1__file_ref__descriptor, 4, 2},
    {&berth__v1__read_file_request__descriptor, 5, 2},
    {&berth__v1__write_file_request__descriptor, 7, 2},
    {&berth__v1__list_files_request__descriptor, 6, 2},
    {&berth__v1__make_folder_request__descriptor, 5, 2},
    {&berth__v1__move_file_request__descriptor, 5, 2},
    {&berth__v1__remove_file_request__descriptor, 5, 2},
};

/* Asks protobuf-c, by way of a type that has this field alone. */
static bool is_set(const ProtobufCMessage *request, const ProtobufCFieldDescriptor *field)
{
    ProtobufCMessageDescriptor narrow = *request->descriptor;
    narrow.fields = field;
    narrow.n_fields = 1;
    AUTO(drop_memory) ProtobufCMessage *copy = malloc(narrow.sizeof_message);
    if (!copy)
        return true;
    memcpy(copy, request, narrow.sizeof_message);
    *copy = (ProtobufCMessage){.descriptor = &narrow};
    return protobuf_c_message_get_packed_size(copy) > 0;
}

uint32_t guest_version_for(const ProtobufCMessage *request, const char **out_field)
{
    const ProtobufCMessageDescriptor *type = request->descriptor;
    *out_field = NULL;
    for (size_t i = 0; i < COUNT_OF(additions); i++) {
        for (unsigned j = 0; additions[i].type == type && j < type->n_fields; j++) {
            if (type->fields[j].id >= additions[i].first_field &&
                is_set(request, &type->fields[j])) {
                *out_field = type->fields[j].name;
                return additions[i].version;
            }
        }
    }
    return 1;
}
