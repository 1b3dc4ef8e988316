#include "services/api/e2b/feeder.h"

#include <string.h>

#include "berth/v1/build.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"

#define BLOCK 512

struct feeder {
    struct e2b_feeders *all;
    struct feeder *next;
    const struct api *api;
    struct rpc_stream *stream;
    char project_id[ID_SIZE];
    char build_id[ID_SIZE];
    size_t count;
    struct e2b_archive archives[];
};

struct e2b_feeders {
    pthread_mutex_t mutex;
    pthread_cond_t fewer;
    struct feeder *first;
};

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], sum[8], type;
    char link[100], magic[6], version[2], rest[247];
};

_Static_assert(sizeof(struct tar_header) == BLOCK, "a tar header is one block");

static int send_bytes(struct feeder *feeder, const void *data, size_t size, struct error *err)
{
    Berth__V1__BuildUpload piece = BERTH__V1__BUILD_UPLOAD__INIT;
    piece.build_id = feeder->build_id;
    piece.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    return rpc_stream_send(feeder->stream, &piece.base, err);
}

static int send_archive(struct feeder *feeder, const struct e2b_archive *archive, struct error *err)
{
    static const char padding[BLOCK];
    struct tar_header header = {.mode = "0000644",
                                .uid = "0000000",
                                .gid = "0000000",
                                .time = "00000000000",
                                .type = '0',
                                .magic = "ustar",
                                .version = {'0', '0'}};
    TEXT_COPY(header.name, archive->hash);
    text_format(header.size, sizeof(header.size), "%011jo", (uintmax_t)archive->size);
    memset(header.sum, ' ', sizeof(header.sum));
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const uint8_t *)&header)[i];
    text_format(header.sum, sizeof(header.sum), "%07o", sum);
    if (send_bytes(feeder, &header, sizeof(header), err) < 0)
        return -1;

    for (int64_t position = 0; position < archive->size;) {
        AUTO(arena_free) struct arena arena = {0};
        ProtobufCBinaryData piece;
        if (e2b_archive_read(feeder->api, feeder->project_id, archive->id, position, &arena, &piece,
                             err) < 0 ||
            send_bytes(feeder, piece.data, piece.len, err) < 0)
            return -1;
        position += (int64_t)piece.len;
    }
    return send_bytes(feeder, padding, (size_t)(BLOCK - archive->size % BLOCK) % BLOCK, err);
}

static int send_context(struct feeder *feeder, struct error *err)
{
    static const char end[2 * BLOCK];
    for (size_t i = 0; i < feeder->count; i++) {
        if (send_archive(feeder, &feeder->archives[i], err) < 0)
            return -1;
    }
    if (send_bytes(feeder, end, sizeof(end), err) < 0)
        return -1;
    rpc_stream_close_send(feeder->stream);
    ProtobufCMessage *reply;
    return rpc_stream_receive(feeder->stream, &reply, err) < 0 ? -1 : 0;
}

/* An upload that has not ended is cancelled, and its build fails with that. */
static void dismiss(struct feeder *feeder)
{
    struct e2b_feeders *all = feeder->all;
    LOCKED(&all->mutex);
    struct feeder **link = &all->first;
    while (*link != feeder)
        link = &(*link)->next;
    *link = feeder->next;
    rpc_stream_drop(&feeder->stream);
    free(feeder);
    pthread_cond_broadcast(&all->fewer);
}

static void *feed(void *argument)
{
    struct feeder *feeder = argument;
    struct error err;
    if (send_context(feeder, &err) < 0)
        log_info("the context of build %s was not sent: %s", feeder->build_id, err.message);
    dismiss(feeder);
    return NULL;
}

static struct feeder *enrol(struct feeder *feeder)
{
    LOCKED(&feeder->all->mutex);
    feeder->next = feeder->all->first;
    feeder->all->first = feeder;
    return feeder;
}

int e2b_feed(struct e2b_call *call, const char *build_id, const struct e2b_archive *archives,
             size_t count, struct error *err)
{
    AUTO(drop_memory)
    struct feeder *feeder = calloc(1, sizeof(*feeder) + count * sizeof(*archives));
    if (!feeder)
        return error_no_memory(err);
    feeder->all = call->feeders;
    feeder->api = call->api;
    feeder->count = count;
    memcpy(feeder->archives, archives, count * sizeof(*archives));
    TEXT_COPY(feeder->project_id, call->caller.project_id);
    TEXT_COPY(feeder->build_id, build_id);

    const struct rpc_metadata metadata[] = {{"authorization", call->authorization}, {0}};
    if (rpc_stream_open((struct rpc_stub){call->self, &berth__v1__build_service__descriptor},
                        "UploadToBuild", &(struct rpc_options){.metadata = metadata},
                        &feeder->stream, err) < 0)
        return -1;
    struct feeder *enrolled = enrol(TAKE(feeder));
    if (thread_start(feed, enrolled, NULL, err) == 0)
        return 0;
    dismiss(enrolled);
    return -1;
}

int e2b_feeders_new(struct e2b_feeders **out, struct error *err)
{
    *out = malloc(sizeof(**out));
    if (!*out)
        return error_no_memory(err);
    **out = (struct e2b_feeders){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};
    return 0;
}

static void await_end(struct e2b_feeders *feeders)
{
    LOCKED(&feeders->mutex);
    for (struct feeder *feeder = feeders->first; feeder; feeder = feeder->next)
        rpc_stream_cancel(feeder->stream);
    while (feeders->first)
        pthread_cond_wait(&feeders->fewer, &feeders->mutex);
}

void e2b_feeders_free(struct e2b_feeders *feeders)
{
    await_end(feeders);
    free(feeders);
}
