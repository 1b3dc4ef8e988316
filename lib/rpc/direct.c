#include "lib/rpc/direct.h"

#include <grpc/byte_buffer.h>

#include "lib/rpc/channel.h"
#include "lib/rpc/standard.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"

struct direct_call {
    struct rpc_call call;
    grpc_metadata metadata[CORE_METADATA_MAX];
    bool enlisted;
    LIST_ENTRY(direct_call) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, direct_offer) offers;

void direct_offer(struct direct_offer *offer)
{
    LOCKED(&lock);
    offer->stands = true;
    LIST_INSERT_HEAD(&offers, offer, link);
}

void direct_withdraw(struct direct_offer *offer, int64_t deadline_ms)
{
    LOCKED(&lock);
    if (offer->stands)
        LIST_REMOVE(offer, link);
    offer->stands = false;
    while (!LIST_EMPTY(&offer->calls) && thread_wait(&ended, &lock, deadline_ms))
        continue;
    for (struct direct_call *at = LIST_FIRST(&offer->calls); at; at = LIST_NEXT(at, link))
        call_cancel(&at->call);
    while (!LIST_EMPTY(&offer->calls))
        pthread_cond_wait(&ended, &lock);
}

static bool enlist(struct direct_call *direct, const char *target)
{
    LOCKED(&lock);
    struct direct_offer *offer = LIST_FIRST(&offers);
    while (offer && !text_equal(offer->target, target))
        offer = LIST_NEXT(offer, link);
    if (!offer)
        return false;
    direct->call.server = offer->server;
    direct->call.context = offer->context;
    direct->enlisted = true;
    LIST_INSERT_HEAD(&offer->calls, direct, link);
    return true;
}

static void finish(struct direct_call *direct)
{
    if (!direct->enlisted)
        return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(direct, link);
    pthread_cond_broadcast(&ended);
    pthread_mutex_unlock(&lock);

    call_cancel(&direct->call);
    core_metadata_free(direct->metadata, direct->call.arrival.metadata.count);
    grpc_byte_buffer_destroy(direct->call.packed_request);
    call_release(&direct->call);
}

static int take_metadata(struct direct_call *direct, const struct rpc_metadata *entry,
                         struct error *err)
{
    grpc_metadata_array *taken = &direct->call.arrival.metadata;
    taken->metadata = direct->metadata;
    for (; entry && entry->key; entry++) {
        if (core_metadata_add(direct->metadata, &taken->count, entry->key, entry->value, err) < 0)
            return -1;
    }
    return 0;
}

int direct_unary(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
                 const struct rpc_options *options, struct arena *arena, void *out_reply,
                 struct error *err)
{
    AUTO(finish)
    struct direct_call direct = {
        .call = {.began_us = clock_now_us(), .deadline_ms = CLOCK_NEVER, .cancel_fd = -1}};
    if (!enlist(&direct, channel_target(stub.channel)))
        return 0;
    if (take_metadata(&direct, options->metadata, err) < 0)
        return -1;

    struct rpc_call *call = &direct.call;
    char path[256];
    text_format(path, sizeof(path), "/%s/%s", stub.service->name, method);
    call->arrival.details.method = grpc_slice_from_static_string(path);
    call->packed_request = core_pack(request);
    int result = server_handle(call, err);
    server_record(call, result < 0 ? err : NULL);

    if (options->out_trailers && arena &&
        core_metadata_copy(call->trailers, call->trailer_count, arena, options->out_trailers, err) <
            0)
        return -1;
    if (result < 0 && call->cancelled && err->kind == ERROR_CANCELLED)
        return error_set(err, ERROR_UNAVAILABLE, "%s went down during %s",
                         channel_name(stub.channel), method);
    if (result < 0)
        return -1;
    if (out_reply && !(*(void **)out_reply = arena_clone(arena, call->reply)))
        return error_no_memory(err);
    return 1;
}
