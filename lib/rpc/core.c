#include "lib/rpc/core.h"

#include <dlfcn.h>
#include <errno.h>
#include <grpc/byte_buffer.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/support/log.h>
#include <string.h>
#include <sys/un.h>

#include "lib/log/log.h"
#include "lib/metrics/metrics.h"
#include "lib/rpc/client.h"
#include "lib/rpc/validate.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

/* How far a sender may run ahead of its reader, for each stream. */
#define STREAM_WINDOW_BYTES (256 * 1024)
/* Over TCP, a peer that vanishes is given up on within the sum of the first two. */
#define PING_AFTER_MS 5000
#define PING_TIMEOUT_MS 10000
#define CONNECT_TIMEOUT_MS 5000
#define HANDSHAKE_TIMEOUT_MS 20000
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static grpc_completion_queue *queue;
static bool running;

void batch_finish(struct batch *batch, bool ok)
{
    batch->ok = ok;
    sem_post(&batch->done);
}

static void complete(struct batch *batch, bool ok)
{
    if (batch->on_done)
        batch->on_done(batch->owner, ok);
    else
        batch_finish(batch, ok);
}

static void *drive_queue(void *unused)
{
    for (;;) {
        grpc_event event = grpc_completion_queue_next(queue, core_timespec(CLOCK_NEVER), NULL);
        if (event.type == GRPC_OP_COMPLETE)
            complete(event.tag, event.success);
    }
    return NULL;
}

static void log_for_grpc(gpr_log_func_args *entry)
{
    static struct metric refused = METRIC_COUNTER("berth_tls_handshakes_refused_total",
                                                  "TLS handshakes for gRPC that failed.");
    const char *reason = text_after(entry->message, "Handshake failed with fatal error ");
    if (reason) {
        metric_add(&refused, NULL, 1);
        log_refusal("refused a TLS connection: %s", reason);
    } else if (entry->severity == GPR_LOG_SEVERITY_ERROR) {
        log_refusal("grpc: %s", entry->message);
    } else {
        log_debug("grpc: %s", entry->message);
    }
}

/* Debian builds Abseil with a search for cycles at every lock that gRPC takes, which is a debugging
 * aid and a tenth of a call's cost. C has no header for the switch, whose first value is "off". */
static void stop_deadlock_detection(void)
{
    void (*set_mode)(int) = (void (*)(int))dlsym(
        RTLD_DEFAULT, "_ZN4absl7debian329SetMutexDeadlockDetectionModeENS0_15OnDeadlockCycleE");
    if (set_mode)
        set_mode(0);
}

int core_start(struct error *err)
{
    LOCKED(&start_lock);
    if (!queue) {
        stop_deadlock_detection();
        gpr_set_log_function(log_for_grpc);
        grpc_init();
        queue = grpc_completion_queue_create_for_next(NULL);
    }
    if (!running && thread_start(drive_queue, NULL, NULL, err) < 0)
        return -1;
    running = true;
    return 0;
}

grpc_completion_queue *core_queue(void)
{
    return queue;
}

// clang-format off
#define ARGUMENT(name, number) {.type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number)}
// clang-format on

grpc_channel_args core_arguments(bool tcp, const char *host, grpc_arg room[CORE_ARGUMENTS_MAX])
{
    static const grpc_arg always[] = {
        /* Left to itself, gRPC widens each window to many megabytes, which a slow reader fills. */
        ARGUMENT(GRPC_ARG_HTTP2_BDP_PROBE, 0),
        ARGUMENT(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, STREAM_WINDOW_BYTES),
        ARGUMENT(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, STREAM_WINDOW_BYTES),
        ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, RPC_MESSAGE_MAX),
        ARGUMENT(GRPC_ARG_MAX_METADATA_SIZE, 32 * 1024),
        /* Retries keep a copy of what was sent, and only the caller knows what is safe to repeat.
         */
        ARGUMENT(GRPC_ARG_ENABLE_RETRIES, 0),
        /* A new channel must not inherit another's wait before reconnecting. */
        ARGUMENT(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        ARGUMENT(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),
    };
    static const grpc_arg over_tcp[] = {
        ARGUMENT(GRPC_ARG_KEEPALIVE_TIME_MS, PING_AFTER_MS),
        ARGUMENT(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, PING_TIMEOUT_MS),
        ARGUMENT(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        ARGUMENT(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
        /* Despite its name, this is how long an attempt to connect may take. */
        ARGUMENT(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, CONNECT_TIMEOUT_MS),
        ARGUMENT(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, HANDSHAKE_TIMEOUT_MS),
        /* A second server on the port must fail, not take half of the connections. */
        ARGUMENT(GRPC_ARG_ALLOW_REUSEPORT, 0),
        ARGUMENT(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
    };
    _Static_assert(COUNT_OF(always) + COUNT_OF(over_tcp) < CORE_ARGUMENTS_MAX, "no room");

    size_t count = COUNT_OF(always);
    memcpy(room, always, sizeof(always));
    if (tcp) {
        memcpy(room + count, over_tcp, sizeof(over_tcp));
        count += COUNT_OF(over_tcp);
    }
    if (host)
        room[count++] = (grpc_arg){.type = GRPC_ARG_STRING,
                                   .key = GRPC_SSL_TARGET_NAME_OVERRIDE_ARG,
                                   .value.string = (char *)host};
    return (grpc_channel_args){count, room};
}

gpr_timespec core_timespec(int64_t deadline_ms)
{
    if (deadline_ms == CLOCK_NEVER)
        return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    /* gRPC's monotonic clock has a zero of its own. */
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_millis(deadline_ms - clock_now_ms(), GPR_TIMESPAN));
}

int64_t core_deadline(gpr_timespec time)
{
    if (gpr_time_cmp(time, gpr_inf_future(time.clock_type)) == 0)
        return CLOCK_NEVER;
    return clock_now_ms() + gpr_time_to_millis(gpr_time_sub(time, gpr_now(time.clock_type)));
}

int core_socket_path(const char *target, const char **out, struct error *err)
{
    const char *path = text_after(target, "unix://");
    if (!path || path[0] != '/')
        return error_set(err, ERROR_INVALID, "gRPC target \"%s\" is not unix:///PATH", target);
    if (strlen(path) >= sizeof((struct sockaddr_un){0}.sun_path))
        return error_set(err, ERROR_INVALID, "the path of socket %s is too long", path);
    /* gRPC reads a target as a URI, and would take these to mean another path. */
    if (strpbrk(path, "%?#"))
        return error_set(err, ERROR_INVALID, "the path of socket %s has %%, ? or # in it", path);
    *out = path;
    return 0;
}

int core_check_address(const char *address, struct error *err)
{
    const char *end = address + strspn(address, HOST_LETTERS);
    if (address[0] == '[') {
        end = address + 1 + strspn(address + 1, "0123456789abcdefABCDEF:.");
        end = *end == ']' ? end + 1 : address;
    }
    uint64_t port;
    if (end == address || *end != ':' || quantity_parse_count(end + 1, &port, err) < 0 ||
        port == 0 || port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "\"%.200s\" is not HOST:PORT", address);
    return 0;
}

void *batch_tag(struct batch *batch)
{
    sem_init(&batch->done, 0, 0);
    batch->pending = true;
    return batch;
}

void batch_start(struct batch *batch, grpc_call *call, const grpc_op *ops, size_t count)
{
    /* Most batches finish as they start. The cache hands such a one straight back, which saves
     * waking the queue's thread and being woken by it. */
    grpc_completion_queue_thread_local_cache_init(queue);
    grpc_call_error refusal = grpc_call_start_batch(call, ops, count, batch_tag(batch), NULL);
    void *finished;
    int ok;
    if (grpc_completion_queue_thread_local_cache_flush(queue, &finished, &ok))
        complete(finished, ok);

    if (refusal != GRPC_CALL_OK) {
        log_error("gRPC refused a batch: %s", grpc_call_error_to_string(refusal));
        grpc_call_cancel_with_status(call, GRPC_STATUS_INTERNAL, "misuse of a call", NULL);
        complete(batch, false);
    }
}

bool batch_wait_until(struct batch *batch, int64_t deadline_ms)
{
    struct timespec until = {.tv_sec = deadline_ms / 1000, .tv_nsec = deadline_ms % 1000 * 1000000};
    while (batch->pending) {
        int result = deadline_ms == CLOCK_NEVER
                         ? sem_wait(&batch->done)
                         : sem_clockwait(&batch->done, CLOCK_MONOTONIC, &until);
        if (result == 0)
            batch->pending = false;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool batch_wait(struct batch *batch)
{
    batch_wait_until(batch, CLOCK_NEVER);
    return batch->ok;
}

bool batch_run(grpc_call *call, const grpc_op *ops, size_t count)
{
    struct batch batch = {0};
    batch_start(&batch, call, ops, count);
    return batch_wait(&batch);
}

grpc_byte_buffer *core_pack(const ProtobufCMessage *message)
{
    grpc_slice slice = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return buffer;
}

static void drop_slice(grpc_slice *slice)
{
    grpc_slice_unref(*slice);
}

/* Trades the buffer for its bytes in one piece. */
static grpc_slice flatten(grpc_byte_buffer **buffer)
{
    const grpc_slice_buffer *pieces = &(*buffer)->data.raw.slice_buffer;
    grpc_slice whole = grpc_empty_slice();
    grpc_byte_buffer_reader reader;
    if (pieces->count == 1) {
        whole = grpc_slice_ref(pieces->slices[0]);
    } else if (grpc_byte_buffer_reader_init(&reader, *buffer)) {
        whole = grpc_byte_buffer_reader_readall(&reader);
        grpc_byte_buffer_reader_destroy(&reader);
    }
    grpc_byte_buffer_destroy(TAKE(*buffer));
    return whole;
}

int core_unpack_request(grpc_byte_buffer **buffer, const ProtobufCMessageDescriptor *type,
                        struct arena *arena, void *out_message, struct error *err)
{
    AUTO(drop_slice) grpc_slice wire = flatten(buffer);
    return validate_unpack(arena, type, GRPC_SLICE_START_PTR(wire), GRPC_SLICE_LENGTH(wire),
                           out_message, err);
}

int core_unpack_reply(grpc_byte_buffer **buffer, const ProtobufCMessageDescriptor *type,
                      struct arena *arena, void *out_message, struct error *err)
{
    AUTO(drop_slice) grpc_slice wire = flatten(buffer);
    void *message = arena_unpack(arena, type, GRPC_SLICE_START_PTR(wire), GRPC_SLICE_LENGTH(wire));
    if (!message)
        return arena->failed ? error_no_memory(err)
                             : error_set(err, ERROR_INTERNAL, "the reply is not a %s", type->name);
    *(void **)out_message = message;
    return 0;
}

char *core_text(struct arena *arena, grpc_slice slice)
{
    return arena_copy(arena, GRPC_SLICE_START_PTR(slice), GRPC_SLICE_LENGTH(slice));
}

const grpc_slice *core_find_metadata(const grpc_metadata_array *metadata, const char *key)
{
    for (size_t i = 0; i < metadata->count; i++) {
        if (grpc_slice_str_cmp(metadata->metadata[i].key, key) == 0)
            return &metadata->metadata[i].value;
    }
    return NULL;
}

int core_metadata_make(const char *key, const char *value, grpc_metadata *out, struct error *err)
{
    if (!grpc_header_key_is_legal(grpc_slice_from_static_string(key)))
        return error_set(err, ERROR_INVALID, "\"%.64s\" cannot be the name of metadata", key);
    if (strlen(value) > RPC_METADATA_VALUE_MAX)
        return error_set(err, ERROR_INVALID, "%s is longer than %d bytes", key,
                         RPC_METADATA_VALUE_MAX);
    if (!grpc_header_nonbin_value_is_legal(grpc_slice_from_static_string(value)))
        return error_set(err, ERROR_INVALID, "%s must be printable ASCII", key);
    *out = (grpc_metadata){.key = grpc_slice_from_copied_string(key),
                           .value = grpc_slice_from_copied_string(value)};
    return 0;
}

int core_metadata_add(grpc_metadata entries[CORE_METADATA_MAX], size_t *count, const char *key,
                      const char *value, struct error *err)
{
    if (*count == CORE_METADATA_MAX)
        return error_set(err, ERROR_INVALID, "more than %d entries of metadata", CORE_METADATA_MAX);
    if (core_metadata_make(key, value, &entries[*count], err) < 0)
        return -1;
    ++*count;
    return 0;
}

int core_metadata_copy(const grpc_metadata *entries, size_t count, struct arena *arena,
                       const struct rpc_metadata **out, struct error *err)
{
    struct rpc_metadata *copies = arena_alloc(arena, count + 1, sizeof(*copies));
    for (size_t i = 0; copies && i < count; i++) {
        copies[i].key = core_text(arena, entries[i].key);
        copies[i].value = core_text(arena, entries[i].value);
    }
    if (arena->failed)
        return error_no_memory(err);
    *out = copies;
    return 0;
}

void core_metadata_free(grpc_metadata *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        grpc_slice_unref(entries[i].key);
        grpc_slice_unref(entries[i].value);
    }
}
