#include "services/api/volume/files.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/journal/idempotency.h"
#include "services/api/tenancy/auth.h"
#include "services/api/volume/helper.h"
#include "services/api/volume/writer.h"

/* Removing a large folder is the slowest call that does not stream. */
#define UNARY_TIMEOUT_MS 600000

/* A call of FileService, which waits for its helper. */
struct errand {
    const char *method;
    ProtobufCMessage *request;
    char **target; /* the request's `sandbox_id`, which at first has the volume's name */
    struct rpc_stub stub;
    struct rpc_options options;
    ProtobufCMessage *reply;
};

/* Reads `request` as its twin in file.proto, which copies it. */
static int prepare(struct rpc_call *call, const char *method, const ProtobufCMessage *request,
                   struct errand *out, struct error *err)
{
    const ProtobufCServiceDescriptor *files = &berth__v1__file_service__descriptor;
    const ProtobufCMessageDescriptor *type =
        protobuf_c_service_descriptor_get_method_by_name(files, method)->input;
    ProtobufCBinaryData packed = arena_pack(rpc_call_arena(call), request);
    char *twin =
        packed.data ? arena_unpack(rpc_call_arena(call), type, packed.data, packed.len) : NULL;
    if (!twin)
        return error_no_memory(err);

    const ProtobufCFieldDescriptor *target =
        protobuf_c_message_descriptor_get_field_by_name(type, "sandbox_id");
    *out = (struct errand){
        .method = method,
        .request = (ProtobufCMessage *)twin,
        .target = (char **)(twin + target->offset),
        .options = {.parent = call},
    };
    return 0;
}

static int run(struct rpc_call *call, struct errand *errand, bool writes,
               int (*work)(const struct helper_task *, const struct machine *, struct error *),
               struct error *err)
{
    const struct helper_task task = {
        .call = call,
        .name = *errand->target,
        .mode = writes ? HELPER_WRITES : HELPER_READS,
        .work = work,
        .context = errand,
    };
    struct volume volume;
    if (*auth_principal(call)->only_id) {
        int found = volume_find(call, task.name, &volume, err);
        if (found < 0 && err->kind != ERROR_NOT_FOUND)
            return -1;
        if (found < 0 || !auth_reaches(call, volume.id))
            return error_set(err, ERROR_UNAUTHENTICATED, "the token is not this volume's");
    }
    if (!writes && writer_find_current(call, task.name, &volume, err) < 0)
        return -1;
    return helper_run(&task, err);
}

static int address(const struct helper_task *task, const struct machine *machine, struct error *err)
{
    struct errand *errand = task->context;
    *errand->target = (char *)machine->id;
    return machine_stub(rpc_call_context(task->call), machine, &berth__v1__file_service__descriptor,
                        &errand->stub, err);
}

static int ask(const struct helper_task *task, const struct machine *machine, struct error *err)
{
    struct errand *errand = task->context;
    if (address(task, machine, err) < 0)
        return -1;
    errand->options.timeout_ms = UNARY_TIMEOUT_MS;
    return rpc_unary(errand->stub, errand->method, errand->request, &errand->options,
                     rpc_call_arena(task->call), &errand->reply, err);
}

static int serve_unary(struct rpc_call *call, const char *method, bool writes,
                       const ProtobufCMessage *request, ProtobufCMessage *reply, struct error *err)
{
    struct errand errand;
    if (prepare(call, method, request, &errand, err) < 0 ||
        run(call, &errand, writes, ask, err) < 0)
        return -1;
    memcpy(reply, errand.reply, reply->descriptor->sizeof_message);
    return 0;
}

int volume_file_stat(struct rpc_call *call, const ProtobufCMessage *request,
                     ProtobufCMessage *reply, struct error *err)
{
    return serve_unary(call, "StatFile", false, request, reply, err);
}

int volume_file_list(struct rpc_call *call, const ProtobufCMessage *request,
                     ProtobufCMessage *reply, struct error *err)
{
    return serve_unary(call, "ListFiles", false, request, reply, err);
}

int volume_file_make_folder(struct rpc_call *call, const ProtobufCMessage *request,
                            ProtobufCMessage *reply, struct error *err)
{
    return serve_unary(call, "MakeFolder", true, request, reply, err);
}

int volume_file_change(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err)
{
    return serve_unary(call, "ChangeFile", true, request, reply, err);
}

int volume_file_remove(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err)
{
    return serve_unary(call, "RemoveFile", true, request, reply, err);
}

static int download(const struct helper_task *task, const struct machine *machine,
                    struct error *err)
{
    struct errand *errand = task->context;
    if (address(task, machine, err) < 0)
        return -1;
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    if (rpc_stream_request(errand->stub, errand->method, errand->request, &errand->options, &stream,
                           err) < 0)
        return -1;
    ProtobufCMessage *chunk;
    int count;
    while ((count = rpc_stream_receive(stream, &chunk, err)) > 0) {
        if (rpc_call_send(task->call, chunk, err) < 0)
            return -1;
    }
    return count;
}

int volume_file_read(struct rpc_call *call, const ProtobufCMessage *request, struct error *err)
{
    struct errand errand;
    if (prepare(call, "ReadFile", request, &errand, err) < 0)
        return -1;
    return run(call, &errand, false, download, err);
}

/* Stops early, and well, if the guest has ended the call: its reply then says why. */
static int pass_data(struct rpc_call *call, struct rpc_stream *stream, struct error *err)
{
    Berth__V1__WriteVolumeFileRequest *received;
    Berth__V1__WriteFileRequest piece = BERTH__V1__WRITE_FILE_REQUEST__INIT;
    int more;
    while ((more = rpc_call_receive(call, &received, err)) > 0) {
        piece.data = received->data;
        if (rpc_stream_send(stream, &piece.base, err) < 0)
            return 0;
    }
    if (more == 0)
        rpc_stream_close_send(stream);
    return more;
}

static int upload(const struct helper_task *task, const struct machine *machine, struct error *err)
{
    struct errand *errand = task->context;
    if (address(task, machine, err) < 0)
        return -1;
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    if (rpc_stream_open(errand->stub, errand->method, &errand->options, &stream, err) < 0 ||
        (rpc_stream_send(stream, errand->request, err) == 0 &&
         pass_data(task->call, stream, err) < 0))
        return -1;

    ProtobufCMessage *info;
    int count = rpc_stream_receive(stream, &info, err);
    if (count <= 0)
        return count < 0 ? -1 : error_set(err, ERROR_INTERNAL, "the helper did not take the file");
    /* The reply waits until the volume is stored, and so outlives the stream. */
    errand->reply = arena_clone(rpc_call_arena(task->call), info);
    return rpc_call_arena(task->call)->failed ? error_no_memory(err) : 0;
}

int volume_file_write(struct rpc_call *call, struct error *err)
{
    Berth__V1__WriteVolumeFileRequest *first;
    int count = rpc_call_receive(call, &first, err);
    if (count <= 0)
        return count < 0 ? -1 : error_set(err, ERROR_INVALID, "the first message must name a file");

    /* A repeat is known by all but its data, which may be cut into other pieces. */
    Berth__V1__WriteVolumeFileRequest heading = *first;
    heading.data = (ProtobufCBinaryData){0};
    struct errand errand;
    if (prepare(call, "WriteFile", &first->base, &errand, err) < 0 ||
        idempotency_begin(call, &heading.base, &errand.reply, err) < 0)
        return -1;
    if (errand.reply)
        return rpc_call_send(call, errand.reply, err);

    int result = run(call, &errand, true, upload, err);
    idempotency_end(call, result == 0 ? errand.reply : NULL);
    return result < 0 ? -1 : rpc_call_send(call, errand.reply, err);
}
