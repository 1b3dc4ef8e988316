#include "services/api/sandbox/relay.h"

#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/journal/idempotency.h"
#include "services/api/sandbox/route.h"

/* A command may run for as long as its caller waits. */
#define NO_TIMEOUT_MS (3650 * 86400000L)
/* Below route.c's mark for a try that reached the guest. */
#define CONNECT_WAIT_MS 1000
#define EVENT_ID_SIZE 128
/* A method's flag, beside those of intercept.h: its route is `observing`. */
#define OBSERVES (1U << 16)

/* One user's call on its way to a VM. */
struct relay {
    struct route route;
    struct rpc_options options;
    /* A shallow copy of the request, which names the VM in place of the sandbox. */
    void *request;
};

static void drop_relay(struct relay *relay)
{
    route_close(&relay->route);
}

static int open_relay(struct rpc_call *call, const ProtobufCMessage *request, struct relay *relay,
                      struct error *err)
{
    relay->options = (struct rpc_options){
        .timeout_ms = NO_TIMEOUT_MS, .connect_wait_ms = CONNECT_WAIT_MS, .parent = call};
    relay->request = arena_copy(rpc_call_arena(call), request, request->descriptor->sizeof_message);
    if (!relay->request)
        return error_no_memory(err);

    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "sandbox_id");
    char **id = (char **)((char *)relay->request + field->offset);
    relay->route =
        (struct route){.call = call, .sandbox_id = arena_strdup(rpc_call_arena(call), *id)};
    *id = relay->route.machine.id;
    return relay->route.sandbox_id ? 0 : error_no_memory(err);
}

static const char *method_name(const struct relay *relay)
{
    return rpc_call_descriptor(relay->route.call)->name;
}

static int find_stub(const struct relay *relay, struct rpc_stub *out, struct error *err)
{
    struct rpc_call *call = relay->route.call;
    return machine_stub(rpc_call_context(call), &relay->route.machine, rpc_call_service(call), out,
                        err);
}

static int try_unary(struct relay *relay, ProtobufCMessage *reply, struct error *err)
{
    ProtobufCMessage *answer;
    struct rpc_stub stub;
    if (find_stub(relay, &stub, err) < 0 ||
        rpc_unary(stub, method_name(relay), relay->request, &relay->options,
                  rpc_call_arena(relay->route.call), &answer, err) < 0)
        return -1;
    memcpy(reply, answer, reply->descriptor->sizeof_message);
    return 0;
}

static int relay_unary(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err)
{
    AUTO(drop_relay) struct relay relay = {0};
    if (open_relay(call, request, &relay, err) < 0)
        return -1;
    relay.route.observing = rpc_call_method(call)->flags & OBSERVES;
    bool only_reads = !(rpc_call_method(call)->flags & API_CHANGE);
    do {
        if (route_find(&relay.route, err) < 0)
            return -1;
        if (try_unary(&relay, reply, err) == 0)
            return 0;
    } while (route_retry(&relay.route, only_reads, err));
    return -1;
}

/* Every command gets a key, so that it can be sent again without running twice. */
static int open_command(struct rpc_call *call, const Berth__V1__Command *command,
                        struct relay *relay, char key[ID_SIZE], struct error *err)
{
    if (open_relay(call, &command->base, relay, err) < 0)
        return -1;
    if (!*command->idempotency_key) {
        if (!idempotency_token(call, key))
            id_generate(key);
        ((Berth__V1__Command *)relay->request)->idempotency_key = key;
    }
    return 0;
}

/* A guest that has gone back in time has forgotten the key, and would run the command anew. */
static int find_same_past(struct route *route, bool first, struct error *err)
{
    uint64_t generation = route->generation;
    if (route_find(route, err) < 0)
        return -1;
    if (!first && route->generation != generation)
        return error_set(err, ERROR_PRECONDITION,
                         "sandbox %s went back to an earlier state while the command ran",
                         route->sandbox_id);
    return 0;
}

static int run_command(struct rpc_call *call, const Berth__V1__Command *command,
                       ProtobufCMessage *reply, struct error *err)
{
    char key[ID_SIZE];
    AUTO(drop_relay) struct relay relay = {0};
    if (open_command(call, command, &relay, key, err) < 0)
        return -1;
    for (bool first = true; first || route_retry(&relay.route, true, err); first = false) {
        if (find_same_past(&relay.route, first, err) < 0)
            return -1;
        if (try_unary(&relay, reply, err) == 0)
            return 0;
    }
    return -1;
}

/* Passes events on, and keeps `resume` at the place to go on from. */
static int try_events(struct relay *relay, const char *method, const ProtobufCMessage *request,
                      Berth__V1__AttachRequest *resume, struct error *err)
{
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    struct rpc_stub stub;
    if (find_stub(relay, &stub, err) < 0 ||
        rpc_stream_request(stub, method, request, &relay->options, &stream, err) < 0)
        return -1;

    Berth__V1__ProcessEvent *event;
    int count;
    while ((count = rpc_stream_receive(stream, &event, err)) > 0) {
        if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_START) {
            if (relay->route.passive)
                continue; /* the reader has had it */
            resume->pid = event->start->pid;
            /* From here on, a reader does not undo a suspend that someone asked for. */
            relay->route.passive = true;
        }
        if (*event->id)
            text_format(resume->last_event_id, EVENT_ID_SIZE, "%s", event->id);
        if (rpc_call_send(relay->route.call, &event->base, err) < 0)
            return -1;
    }
    return count;
}

static int follow_events(struct relay *relay, const char *last_event_id, bool no_follow,
                         struct error *err)
{
    char position[EVENT_ID_SIZE];
    TEXT_COPY(position, last_event_id);
    Berth__V1__AttachRequest resume = BERTH__V1__ATTACH_REQUEST__INIT;
    resume.sandbox_id = relay->route.machine.id;
    resume.last_event_id = position;
    resume.no_follow = no_follow;

    for (bool first = true; first || route_retry(&relay->route, true, err); first = false) {
        bool started = relay->route.passive;
        if ((started ? route_find(&relay->route, err) : find_same_past(&relay->route, first, err)) <
            0)
            return -1;
        if (try_events(relay, started ? "Attach" : method_name(relay),
                       started ? &resume.base : relay->request, &resume, err) == 0)
            return 0;
    }
    return -1;
}

static int start_command(struct rpc_call *call, const Berth__V1__Command *command,
                         struct error *err)
{
    char key[ID_SIZE];
    AUTO(drop_relay) struct relay relay = {0};
    if (open_command(call, command, &relay, key, err) < 0)
        return -1;
    return follow_events(&relay, "", false, err);
}

static int attach(struct rpc_call *call, const Berth__V1__AttachRequest *request, struct error *err)
{
    AUTO(drop_relay) struct relay relay = {0};
    if (open_relay(call, &request->base, &relay, err) < 0)
        return -1;
    return follow_events(&relay, request->last_event_id, request->no_follow, err);
}

static int try_download(struct relay *relay, bool *out_begun, struct error *err)
{
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    struct rpc_stub stub;
    if (find_stub(relay, &stub, err) < 0 ||
        rpc_stream_request(stub, method_name(relay), relay->request, &relay->options, &stream,
                           err) < 0)
        return -1;
    ProtobufCMessage *chunk;
    int count;
    while ((count = rpc_stream_receive(stream, &chunk, err)) > 0) {
        *out_begun = true;
        if (rpc_call_send(relay->route.call, chunk, err) < 0)
            return -1;
    }
    return count;
}

static int read_file(struct rpc_call *call, const ProtobufCMessage *request, struct error *err)
{
    AUTO(drop_relay) struct relay relay = {0};
    if (open_relay(call, request, &relay, err) < 0)
        return -1;
    bool begun = false;
    do {
        if (route_find(&relay.route, err) < 0)
            return -1;
        if (try_download(&relay, &begun, err) == 0)
            return 0;
    } while (!begun && route_retry(&relay.route, true, err));
    return -1;
}

/* Like a command's reader, a watch outlasts a suspend and does not undo it. */
static int watch_files(struct rpc_call *call, const ProtobufCMessage *request, struct error *err)
{
    AUTO(drop_relay) struct relay relay = {0};
    if (open_relay(call, request, &relay, err) < 0)
        return -1;
    do {
        if (route_find(&relay.route, err) < 0)
            return -1;
        if (try_download(&relay, &relay.route.passive, err) == 0)
            return 0;
    } while (route_retry(&relay.route, true, err));
    return -1;
}

/* A caller that breaks off cancels the stream, so the guest keeps no half of a file. */
static int upload(struct relay *relay, struct rpc_stream **stream, ProtobufCMessage **out_reply,
                  struct error *err)
{
    relay->route.undisturbed = true;
    struct rpc_stub stub;
    if (route_find(&relay->route, err) < 0 || find_stub(relay, &stub, err) < 0 ||
        rpc_stream_open(stub, "WriteFile", &relay->options, stream, err) < 0)
        return -1;

    ProtobufCMessage *piece = relay->request;
    int more = 1;
    while (more > 0 && rpc_stream_send(*stream, piece, err) == 0)
        more = rpc_call_receive(relay->route.call, &piece, err);
    if (more < 0)
        return -1;
    if (more == 0)
        rpc_stream_close_send(*stream);

    int count = rpc_stream_receive(*stream, out_reply, err);
    if (count < 0 && err->kind == ERROR_CONFLICT)
        return error_set(err, ERROR_UNAVAILABLE, "the sandbox stopped as the upload began");
    if (count == 0)
        return error_set(err, ERROR_INTERNAL, "the guest did not acknowledge the file");
    return count < 0 ? -1 : 0;
}

static int write_file(struct rpc_call *call, struct error *err)
{
    Berth__V1__WriteFileRequest *first;
    int count = rpc_call_receive(call, &first, err);
    if (count <= 0)
        return count < 0 ? -1 : error_set(err, ERROR_INVALID, "the first message must name a file");

    /* A repeat is known by all but its data, which may be cut into other pieces. */
    Berth__V1__WriteFileRequest heading = *first;
    heading.data = (ProtobufCBinaryData){0};
    ProtobufCMessage *reply = NULL;
    AUTO(drop_relay) struct relay relay = {0};
    if (open_relay(call, &first->base, &relay, err) < 0 ||
        idempotency_begin(call, &heading.base, &reply, err) < 0)
        return -1;
    if (reply)
        return rpc_call_send(call, reply, err);

    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    int result = upload(&relay, &stream, &reply, err);
    idempotency_end(call, result == 0 ? reply : NULL);
    return result < 0 ? -1 : rpc_call_send(call, reply, err);
}

const struct rpc_service process_relay = {
    .descriptor = &berth__v1__process_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("Run", run_command, .flags = API_REPEATABLE),
            RPC_SERVER_STREAM("Start", start_command, .flags = API_REPEATABLE),
            RPC_SERVER_STREAM("Attach", attach),
            RPC_UNARY("GetProcess", relay_unary),
            RPC_UNARY("ListProcesses", relay_unary),
            RPC_UNARY("Signal", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("Kill", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("WriteStdin", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("Resize", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("GetMetrics", relay_unary, .flags = OBSERVES),
            {0},
        },
};

const struct rpc_service file_relay = {
    .descriptor = &berth__v1__file_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_SERVER_STREAM("ReadFile", read_file),
            RPC_STREAM("WriteFile", write_file),
            RPC_UNARY("StatFile", relay_unary),
            RPC_UNARY("ListFiles", relay_unary),
            RPC_UNARY("MakeFolder", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("MoveFile", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("ChangeFile", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("RemoveFile", relay_unary, .flags = API_CHANGE),
            RPC_SERVER_STREAM("WatchFiles", watch_files),
            RPC_UNARY("CreateWatcher", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("TakeChanges", relay_unary, .flags = API_CHANGE),
            RPC_UNARY("DeleteWatcher", relay_unary, .flags = API_CHANGE),
            {0},
        },
};
