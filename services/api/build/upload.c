#include "services/api/build/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "lib/config/config.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "services/api/api.h"
#include "services/api/build/record.h"
#include "services/api/journal/waiter.h"
#include "services/api/tenancy/auth.h"

#define UPLOAD_PATH "/var/lib/build/upload"
#define PIECE_BYTES (128 * 1024)
#define START_WAIT_MS 120000

static int open_file(const struct api *api, const struct machine *machine, const char *path,
                     bool archive, struct rpc_call *parent, struct rpc_stream **out,
                     struct error *err)
{
    Berth__V1__WriteFileRequest heading = BERTH__V1__WRITE_FILE_REQUEST__INIT;
    heading.sandbox_id = (char *)machine->id;
    heading.path = (ProtobufCBinaryData){strlen(path), (uint8_t *)path};
    heading.archive = archive;
    struct rpc_stub files;
    if (machine_stub(api, machine, &berth__v1__file_service__descriptor, &files, err) < 0 ||
        rpc_stream_open(files, "WriteFile", &(struct rpc_options){.parent = parent}, out, err) < 0)
        return -1;
    (void)rpc_stream_send(*out, &heading.base, err); /* close_file() tells why, if it failed */
    return 0;
}

/* Returns false once the guest has stopped listening. */
static bool send_piece(struct rpc_stream *stream, ProtobufCBinaryData data)
{
    Berth__V1__WriteFileRequest piece = BERTH__V1__WRITE_FILE_REQUEST__INIT;
    piece.data = data;
    struct error told_on_closing;
    return rpc_stream_send(stream, &piece.base, &told_on_closing) == 0;
}

static int close_file(struct rpc_stream *stream, struct error *err)
{
    rpc_stream_close_send(stream);
    Berth__V1__FileInfo *written;
    int count = rpc_stream_receive(stream, &written, err);
    if (count == 0)
        return error_set(err, ERROR_INTERNAL, "the builder did not acknowledge the file");
    return count < 0 ? -1 : 0;
}

int upload_tools(struct job *job, const struct machine *machine, const char *file,
                 const char *folder, struct error *err)
{
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", config_share_dir(), file) < 0)
        return -1;
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    if (open_file(job->operation->api, machine, folder, true, NULL, &stream, err) < 0)
        return -1;

    uint8_t piece[PIECE_BYTES];
    ssize_t size;
    do
        size = io_read_full(fd, piece, sizeof(piece), CLOCK_NEVER, err);
    while (size > 0 && send_piece(stream, (ProtobufCBinaryData){(size_t)size, piece}));
    return size < 0 ? -1 : close_file(stream, err);
}

int upload_await(struct job *job, const struct machine *machine, struct error *err)
{
    struct api *api = job->operation->api;
    const char *id = job->operation->id;
    if (db_execute(api->db, "UPDATE builds SET machine_id = $2 WHERE id = $1",
                   DB_ARGS(DB_TEXT(id), DB_TEXT(machine->id)), err) < 0)
        return -1;

    int64_t start_by_ms = clock_now_ms() + START_WAIT_MS;
    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = id};
    for (;;) {
        AUTO(arena_free) struct arena arena = {0};
        struct db_rows rows;
        if (job_check(job, err) < 0 ||
            db_query(api->db,
                     "SELECT upload = 'done', upload = 'awaited' FROM builds WHERE id = $1",
                     DB_ARGS(DB_TEXT(id)), &arena, &rows, err) < 0)
            return -1;
        if (db_bool(&rows, 0, 0))
            return 0;
        int64_t deadline_ms = db_bool(&rows, 0, 1) ? start_by_ms : job->deadline_ms;
        if (waiter_wait(api, &waiter, NULL, deadline_ms, err) < 0)
            return error_wrap(err, "wait for the upload");
    }
}

static int await_builder(struct rpc_call *call, const char *id, struct machine *out,
                         struct error *err)
{
    struct api *api = rpc_call_context(call);
    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = id};
    do {
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Build build;
        struct db_rows rows;
        if (record_find(call, id, &arena, &build, err) < 0 ||
            db_query(api->db,
                     "SELECT m.id, node_id FROM builds b LEFT JOIN machines m ON m.id = machine_id"
                     " WHERE b.id = $1",
                     DB_ARGS(DB_TEXT(id)), &arena, &rows, err) < 0)
            return -1;
        if (build.state != BUILD_RUNNING)
            return error_set(err, ERROR_PRECONDITION, "build %s has ended", id);
        *out = machine_named(db_text(&rows, 0, 0), db_text(&rows, 0, 1));
    } while (!*out->id && waiter_wait(api, &waiter, call, CLOCK_NEVER, err) == 0);
    return *out->id ? 0 : -1;
}

static int pass_on(struct rpc_call *call, const char *id, Berth__V1__BuildUpload *piece,
                   struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct machine machine = {0};
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    if (await_builder(call, id, &machine, err) < 0 ||
        open_file(api, &machine, UPLOAD_PATH, false, call, &stream, err) < 0)
        return -1;
    int more = 1;
    while (more > 0 && send_piece(stream, piece->data))
        more = rpc_call_receive(call, &piece, err);
    if (more < 0 || close_file(stream, err) < 0)
        return -1;
    return db_execute(api->db, "UPDATE builds SET upload = 'done' WHERE id = $1",
                      DB_ARGS(DB_TEXT(id)), err);
}

int upload_serve(struct rpc_call *call, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    Berth__V1__BuildUpload *first;
    int count = rpc_call_receive(call, &first, err);
    if (count <= 0)
        return count < 0 ? -1
                         : error_set(err, ERROR_INVALID, "the first message must name a build");
    Berth__V1__Build build;
    if (record_find(call, first->build_id, rpc_call_arena(call), &build, err) < 0)
        return -1;
    count = db_execute(api->db,
                       "UPDATE builds SET upload = 'arriving' WHERE id = $1 AND upload = 'awaited'",
                       DB_ARGS(DB_TEXT(build.id)), err);
    if (count == 0)
        return error_set(err, ERROR_PRECONDITION, "build %s awaits no upload", build.id);
    if (count < 0)
        return -1;
    if (pass_on(call, build.id, first, err) >= 0)
        return rpc_call_send(call, api_empty(), err);

    struct error ignored;
    error_prefix(err, "the upload broke off");
    (void)record_stop(api->db, build.id, err, &ignored); /* failing that, it runs out of time */
    return -1;
}
