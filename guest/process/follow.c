#include "guest/process/follow.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "guest/agent.h"
#include "guest/process/ports.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define EVENT_ID_SIZE 48
#define RESULT_OUTPUT_MAX MIB
#define UTF8_SEQUENCE_MAX 4

int follower_start(struct follower *follower, const struct launch *launch, bool unlisted,
                   struct error *err)
{
    return process_start(follower->call, launch, unlisted, &follower->reader, &follower->process,
                         err);
}

/* An event's id is "GENERATION-OFFSET", where the offset is that of the next byte. */
static int parse_event_id(const char *id, uint64_t *out_generation, uint64_t *out_offset,
                          struct error *err)
{
    char copy[EVENT_ID_SIZE];
    char *rest = copy;
    if (!TEXT_COPY(copy, id) || quantity_parse_count(strsep(&rest, "-"), out_generation, err) < 0 ||
        !rest || quantity_parse_count(rest, out_offset, err) < 0)
        return error_set(err, ERROR_INVALID, "\"%s\" is not the id of an event", id);
    return 0;
}

/* A reader from the last generation shares the output up to the rollback. What an older one shares
 * is not known, so it starts again. */
static int find_offset(const struct process *process, const char *last_event_id,
                       uint64_t *out_offset, bool *out_rewound, struct error *err)
{
    const struct process_table *table = process->table;
    uint64_t generation = table->generation;
    uint64_t offset = 0;
    if (*last_event_id && parse_event_id(last_event_id, &generation, &offset, err) < 0)
        return -1;
    *out_rewound = generation != table->generation;
    if (*out_rewound)
        offset =
            generation == table->previous_generation ? MIN(offset, process->output_at_rewind) : 0;
    else if (offset > process->output.end)
        return error_set(err, ERROR_INVALID, "the event %s is past the end of the command's output",
                         last_event_id);
    *out_offset = offset;
    return 0;
}

int follower_attach(struct follower *follower, const Berth__V1__AttachRequest *request,
                    struct error *err)
{
    struct process_table *table = follower->call->agent->processes;
    AUTO(process_drop) struct process *process = NULL;
    if (process_find(table, request->pid, &process, err) < 0)
        return -1;

    LOCKED(&table->mutex);
    uint64_t offset;
    if (find_offset(process, request->last_event_id, &offset, &follower->rewound, err) < 0)
        return -1;
    if (request->only_new && !*request->last_event_id)
        offset = process->output.end;
    output_attach(&follower->reader, &process->output, offset, clock_now_ms());
    ports_update(process);
    follower->output_at_attach = process->output.end;
    follower->stops_early = request->no_follow && !process_is_over(process);
    follower->process = TAKE(process);
    return 0;
}

static void detach(struct follower *follower)
{
    LOCKED(&follower->process->table->mutex);
    if (follower->reader.log)
        output_detach(&follower->reader);
    follower->reader.log = NULL;
    ports_update(follower->process);
}

void follower_close(struct follower *follower)
{
    if (follower->process)
        detach(follower);
    process_drop(&follower->process);
}

/* Where the output ends for this reader. A background child may write on for ever. */
static uint64_t limit_of(const struct follower *follower)
{
    if (follower->stops_early)
        return follower->output_at_attach;
    if (process_is_over(follower->process))
        return MAX(follower->output_at_attach, follower->process->output_at_exit);
    return UINT64_MAX;
}

/* Waits for output. Returns 1 with a piece of it, or 0 at its end, or -1. */
static int next_piece(struct follower *follower, char data[OUTPUT_PIECE_MAX],
                      struct output_piece *piece, struct error *err)
{
    struct process *process = follower->process;
    struct output_reader *reader = &follower->reader;
    LOCKED(&process->table->mutex);
    bool had_stalled = reader->dropped;
    while (!output_read(reader, limit_of(follower), data, piece, clock_now_ms())) {
        if (limit_of(follower) != UINT64_MAX)
            return 0;
        if (process_wait(process, follower->call, err) < 0)
            return -1;
    }
    ports_update(process);
    /* It was promised everything, so a gap that it might overlook will not do. */
    if (had_stalled && piece->lost)
        return error_set(err, ERROR_DATA_LOSS,
                         "the reader stalled and was dropped, and %" PRIu64
                         " bytes of output were overwritten",
                         piece->lost);
    return 1;
}

/* The generation is fixed for a call, as a restore ends every call. */
struct event_sender {
    struct follower *follower;
    uint64_t generation;
};

static int send_event(const struct event_sender *sender, Berth__V1__ProcessEvent event,
                      struct error *err)
{
    char id[EVENT_ID_SIZE];
    (void)text_format(id, sizeof(id), "%" PRIu64 "-%" PRIu64, sender->generation,
                      sender->follower->reader.offset);
    event.id = id;
    return call_reply(sender->follower->call, &event.base, err);
}

static int send_gap(const struct event_sender *sender, uint64_t lost, bool rewound,
                    struct error *err)
{
    Berth__V1__Gap gap = BERTH__V1__GAP__INIT;
    gap.lost_bytes = lost;
    gap.rewound = rewound;
    Berth__V1__ProcessEvent event = BERTH__V1__PROCESS_EVENT__INIT;
    event.event_case = BERTH__V1__PROCESS_EVENT__EVENT_GAP;
    event.gap = &gap;
    return send_event(sender, event, err);
}

static int send_start(struct event_sender *sender, struct error *err)
{
    struct process *process = sender->follower->process;
    Berth__V1__Process info;
    {
        LOCKED(&process->table->mutex);
        info = process_describe(process);
        sender->generation = process->table->generation;
    }
    Berth__V1__ProcessEvent event = BERTH__V1__PROCESS_EVENT__INIT;
    event.event_case = BERTH__V1__PROCESS_EVENT__EVENT_START;
    event.start = &info;
    if (send_event(sender, event, err) < 0)
        return -1;
    return sender->follower->rewound ? send_gap(sender, 0, true, err) : 0;
}

static int send_piece(const struct event_sender *sender, const struct output_piece *piece,
                      char *data, struct error *err)
{
    if (piece->lost)
        return send_gap(sender, piece->lost, false, err);
    Berth__V1__ProcessEvent event = BERTH__V1__PROCESS_EVENT__INIT;
    ProtobufCBinaryData bytes = {.len = piece->size, .data = (uint8_t *)data};
    if (piece->stream == OUTPUT_STDOUT) {
        event.event_case = BERTH__V1__PROCESS_EVENT__EVENT_STDOUT;
        event.stdout = bytes;
    } else {
        event.event_case = BERTH__V1__PROCESS_EVENT__EVENT_STDERR;
        event.stderr = bytes;
    }
    return send_event(sender, event, err);
}

int follower_send_events(struct follower *follower, struct error *err)
{
    struct event_sender sender = {.follower = follower};
    if (send_start(&sender, err) < 0)
        return -1;

    char data[OUTPUT_PIECE_MAX];
    struct output_piece piece;
    int more;
    while ((more = next_piece(follower, data, &piece, err)) > 0) {
        if (send_piece(&sender, &piece, data, err) < 0)
            return -1;
    }
    if (more < 0 || follower->stops_early)
        return more;

    Berth__V1__ProcessEvent event = BERTH__V1__PROCESS_EVENT__INIT;
    event.event_case = BERTH__V1__PROCESS_EVENT__EVENT_EXIT;
    event.exit = &follower->process->exit;
    return send_event(&sender, event, err);
}

/* Gathers the start of the output, by stream. Returns 1 if some is left out, or else 0, or -1. */
static int gather(struct follower *follower, struct buffer streams[2], struct error *err)
{
    char data[OUTPUT_PIECE_MAX];
    struct output_piece piece;
    bool lost = false;
    int more;
    while ((more = next_piece(follower, data, &piece, err)) > 0) {
        size_t room = RESULT_OUTPUT_MAX - streams[0].size - streams[1].size;
        buffer_append(&streams[piece.stream], data, MIN(piece.size, room));
        if (piece.size > room)
            return 1;
        lost |= piece.lost > 0;
    }
    return more < 0 ? -1 : lost;
}

/* Text that was cut short should still be text, so it loses half of a character. */
static ProtobufCBinaryData result_bytes(const struct buffer *stream, bool truncated)
{
    size_t whole = truncated ? text_utf8_prefix(stream->data, stream->size) : stream->size;
    return (ProtobufCBinaryData){
        .len = stream->size - whole < UTF8_SEQUENCE_MAX ? whole : stream->size,
        .data = (uint8_t *)stream->data,
    };
}

static int await_end(struct follower *follower, struct error *err)
{
    LOCKED(&follower->process->table->mutex);
    while (!process_is_over(follower->process)) {
        if (process_wait(follower->process, follower->call, err) < 0)
            return -1;
    }
    return 0;
}

static void free_streams(struct buffer (*streams)[2])
{
    buffer_free(&(*streams)[OUTPUT_STDOUT]);
    buffer_free(&(*streams)[OUTPUT_STDERR]);
}

int follower_send_result(struct follower *follower, struct error *err)
{
    AUTO(free_streams) struct buffer streams[2] = {0};
    int truncated = gather(follower, streams, err);
    detach(follower);
    if (truncated < 0 || buffer_check(&streams[OUTPUT_STDOUT], err) < 0 ||
        buffer_check(&streams[OUTPUT_STDERR], err) < 0 || await_end(follower, err) < 0)
        return -1;

    Berth__V1__CommandResult result = BERTH__V1__COMMAND_RESULT__INIT;
    result.pid = (uint32_t)follower->process->pid;
    result.state = BERTH__V1__PROCESS__STATE__STATE_EXITED;
    result.exit = &follower->process->exit;
    result.exit_code = result.exit->code;
    result.stdout = result_bytes(&streams[OUTPUT_STDOUT], truncated);
    result.stderr = result_bytes(&streams[OUTPUT_STDERR], truncated);
    result.truncated = truncated;
    return call_reply(follower->call, &result.base, err);
}
