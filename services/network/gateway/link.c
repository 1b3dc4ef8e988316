#include "services/network/gateway/link.h"

#include <sys/socket.h>

#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/network/gateway/io/stream.h"
#include "services/network/gateway/pacer.h"
#include "services/network/gateway/rules.h"
#include "services/network/wire.h"

/* Long enough for the service, or the one behind it, to be restarted. */
#define CALL_TIMEOUT_MS 12000
#define REPORTS_MAX 256

struct link {
    struct task task;
    struct gateway *gateway;
    void (*on_rules)(struct gateway *);
    int listen_fd;
    struct watch listen_watch;
    struct stream stream;
    bool configured; /* this connection has brought its rules */
    struct arena rules_arena;
    struct list calls; /* those with no answer, by deadline */
    uint64_t last_id;
    size_t report_count;
    uint64_t omitted;
    struct pacer pacer;
};

struct call {
    struct list in_link;
    uint64_t id;
    struct task *task; /* NULL for a report, which the link owns */
    int64_t deadline_ms;
    struct buffer request;
    struct arena arena;
    const Berth__V1__GatewayAnswer *answer;
};

/* A report that finds no room is sent when it is next due. */
static void send_call(struct link *link, const struct call *call)
{
    if (link->configured && (call->task || stream_has_room(&link->stream)))
        stream_write(&link->stream, call->request.data, call->request.size);
}

static void enqueue(struct link *link, struct call *call)
{
    call->deadline_ms = link->task.loop->now_ms + CALL_TIMEOUT_MS;
    list_append(&link->calls, &call->in_link);
    send_call(link, call);
    task_wake(&link->task);
}

struct call *call_start(struct link *link, Berth__V1__GatewayCall *request, struct task *task)
{
    struct call *call = calloc(1, sizeof(*call));
    if (!call)
        return NULL;
    call->id = request->id = ++link->last_id;
    call->task = task;
    wire_append(&call->request, &request->base);
    if (call->request.failed) {
        call_drop(&call);
        return NULL;
    }
    if (request->kind_case == BERTH__V1__GATEWAY_CALL__KIND_INJECTION)
        pacer_note_call(&link->pacer, call->id, clock_now_us());
    enqueue(link, call);
    return call;
}

const Berth__V1__GatewayAnswer *call_answer(const struct call *call)
{
    return call->answer;
}

void call_drop(struct call **call)
{
    if (!*call)
        return;
    list_remove(&(*call)->in_link);
    buffer_free(&(*call)->request);
    arena_wipe(&(*call)->arena);
    free(TAKE(*call));
}

void link_report(struct link *link, Berth__V1__Refusal *refusal)
{
    Berth__V1__GatewayCall request = BERTH__V1__GATEWAY_CALL__INIT;
    request.kind_case = BERTH__V1__GATEWAY_CALL__KIND_REFUSAL;
    request.refusal = refusal;
    request.omitted = link->omitted;
    if (link->report_count < REPORTS_MAX && call_start(link, &request, NULL)) {
        link->report_count++;
        link->omitted = 0;
    } else {
        link->omitted++;
    }
}

static void end_call(struct link *link, struct call *call, const Berth__V1__GatewayAnswer *answer)
{
    list_remove(&call->in_link);
    call->answer = answer;
    task_wake(call->task);
    if (!call->task) {
        link->report_count--;
        call_drop(&call);
    }
}

static void expire_calls(struct link *link)
{
    static const Berth__V1__GatewayAnswer failure = BERTH__V1__GATEWAY_ANSWER__INIT;
    task_clear_timeout(&link->task);
    while (!list_is_empty(&link->calls)) {
        struct call *call = CONTAINER_OF(link->calls.next, struct call, in_link);
        int64_t left_ms = call->deadline_ms - link->task.loop->now_ms;
        if (left_ms > 0) {
            task_set_timeout(&link->task, left_ms);
            return;
        }
        list_remove(&call->in_link);
        if (call->task)
            end_call(link, call, &failure);
        else
            enqueue(link, call);
    }
}

/* Returns 1 and sets `*out_message`, or 0 until one is all there, or -1. */
static int read_message(struct link *link, const ProtobufCMessageDescriptor *type,
                        struct arena *arena, void *out_message, struct error *err)
{
    struct queue *in = &link->stream.in;
    ssize_t size =
        wire_parse(queue_data(in), queue_size(in), WIRE_CONFIG_MAX, type, arena, out_message, err);
    if (size <= 0)
        return (int)size;
    explicit_bzero(queue_data(in), (size_t)size);
    queue_consume(in, (size_t)size);
    return 1;
}

static int read_answer(struct link *link, struct error *err)
{
    AUTO(arena_wipe) struct arena arena = {0};
    const Berth__V1__GatewayAnswer *answer;
    int result = read_message(link, &berth__v1__gateway_answer__descriptor, &arena, &answer, err);
    if (result <= 0)
        return result;
    if (!answer->certificate)
        pacer_note_answer(&link->pacer, answer->id, clock_now_us());
    LIST_EACH (item, &link->calls) {
        struct call *call = CONTAINER_OF(item, struct call, in_link);
        if (call->id == answer->id) {
            call->arena = arena;
            arena = (struct arena){0};
            end_call(link, call, answer);
            break;
        }
    }
    return 1;
}

static void acknowledge(struct link *link)
{
    static const uint32_t empty_message = 0;
    link->configured = true;
    link->pacer = (struct pacer){0};
    stream_write(&link->stream, &empty_message, sizeof(empty_message));
    LIST_EACH (item, &link->calls)
        send_call(link, CONTAINER_OF(item, struct call, in_link));
}

static int read_rules(struct link *link, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    const Berth__V1__GatewayConfig *config;
    int result = read_message(link, &berth__v1__gateway_config__descriptor, &arena, &config, err);
    if (result <= 0)
        return result;
    if (rules_compile(config, &arena, &link->gateway->rules, err) < 0)
        return -1;
    arena_free(&link->rules_arena);
    link->rules_arena = arena;
    arena = (struct arena){0};

    link->gateway->generation++;
    acknowledge(link);
    loop_wake_all(link->task.loop);
    link->on_rules(link->gateway);
    return 1;
}

static void disconnect(struct link *link)
{
    stream_close(&link->stream, false);
    link->configured = false;
}

static int accept_service(struct link *link, struct error *err)
{
    while (link->listen_watch.readable) {
        int fd = accept4(link->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        link->listen_watch.readable = fd >= 0;
        if (fd < 0)
            break;
        disconnect(link);
        if (stream_open_unix(&link->stream, fd, err) < 0)
            return -1;
    }
    return 0;
}

/* Any other calls wait with those that the pacer holds. */
static void send_calls(struct link *link)
{
    struct task *task = &link->task;
    int64_t wait_us = pacer_wait_us(&link->pacer, clock_now_us());
    if (wait_us == 0)
        stream_flush(&link->stream);
    else if (task->loop->now_ms + wait_us / 1000 < task->deadline_ms)
        task_set_timeout(task, wait_us / 1000 + 1);
}

static void run(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, task);
    struct error err;
    int result = accept_service(link, &err) < 0 ? -1 : 1;
    stream_fill_beyond(&link->stream, WIRE_CONFIG_MAX);
    while (result > 0)
        result = link->configured ? read_answer(link, &err) : read_rules(link, &err);
    if (result < 0) {
        /* Going on under rules that may have been withdrawn would fail open. */
        log_error("cannot follow the network service: %s", err.message);
        exit(EXIT_FAILURE);
    }
    expire_calls(link);
    send_calls(link);
    if (link->stream.ended)
        disconnect(link);
}

int link_start(struct gateway *gateway, int listen_fd, void (*on_rules)(struct gateway *),
               struct error *err)
{
    struct link *link = gateway->link = calloc(1, sizeof(*link));
    if (!link)
        return error_no_memory(err);
    *link = (struct link){
        .gateway = gateway,
        .on_rules = on_rules,
        .listen_fd = listen_fd,
        .listen_watch.task = &link->task,
    };
    list_init(&link->calls);
    task_start(&link->task, &gateway->loop, run);
    stream_init(&link->stream, &link->task);
    return loop_watch(&gateway->loop, listen_fd, &link->listen_watch, err);
}
