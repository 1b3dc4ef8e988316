#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/admit.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/files.h"
#include "services/api/e2b/envd/gunzip.h"
#include "services/api/e2b/envd/metadata.h"
#include "services/api/e2b/envd/multipart.h"
#include "services/api/e2b/envd/path.h"

#define FILES_MAX 10000
/* Some clients read no response until they have sent the whole body. So after a failure, this much
 * more of it is taken and dropped. */
#define DRAIN_BYTES_MAX GIB

/* Each file is one call of WriteFile, which only end_file() completes. An upload that breaks off is
 * cancelled instead, so that half a file never replaces a whole one. */
struct upload {
    struct envd_call *call;
    const char *path; /* from the query, or NULL */
    struct gunzip *gunzip;
    bool is_multipart;
    struct multipart multipart;

    Berth__V1__WriteFileRequest heading; /* has a path while a file is being read */
    struct arena path_arena;
    bool sending;
    json_t *metadata;
    json_t *paths; /* a set */
    json_t *written;

    bool failed;
    struct error failure;
    uint64_t drained;
};

static int begin_file(struct upload *upload, const char *path, struct error *err)
{
    arena_free(&upload->path_arena);
    if (path_to_native(path, &upload->path_arena, &upload->heading.path, err) < 0)
        return -1;
    const char *native = (const char *)upload->heading.path.data;
    if (json_object_get(upload->paths, native))
        return error_set(err, ERROR_INVALID, "the upload has %.200s twice; the first is written",
                         path);
    if (json_object_size(upload->paths) == FILES_MAX)
        return error_set(err, ERROR_INVALID, "an upload has at most %d files", FILES_MAX);
    if (json_object_set_new_nocheck(upload->paths, native, json_null()) < 0)
        return error_no_memory(err);
    return 0;
}

static int begin_part(void *context, const char *name, const char *filename, struct error *err)
{
    struct upload *upload = context;
    if (!text_equal(name, "file"))
        return 0;
    if (!upload->path && !*filename)
        return error_set(err, ERROR_INVALID, "a file needs a filename, or path in the query");
    return begin_file(upload, upload->path ?: filename, err);
}

/* The first piece goes with the heading, so a small file is one message. */
static int send_piece(void *context, const void *data, size_t size, struct error *err)
{
    struct upload *upload = context;
    struct envd_call *call = upload->call;
    if (!upload->heading.path.len)
        return 0;
    Berth__V1__WriteFileRequest piece = BERTH__V1__WRITE_FILE_REQUEST__INIT;
    if (!upload->sending)
        piece = upload->heading;
    piece.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    if (!upload->sending) {
        upload->sending = true;
        return envd_open(call, ENVD_FILES, "WriteFile", &piece.base, err);
    }
    if (rpc_stream_send(call->stream, &piece.base, err) == 0)
        return 0;
    /* The call is over, and its status says why. */
    ProtobufCMessage *reply;
    if (envd_receive(call, &reply, err) < 0)
        return -1;
    return error_set(err, ERROR_INTERNAL, "the guest took only part of a file");
}

static int end_file(void *context, struct error *err)
{
    struct upload *upload = context;
    if (!upload->heading.path.len)
        return 0;
    Berth__V1__FileInfo *info;
    if ((!upload->sending && send_piece(upload, NULL, 0, err) < 0) ||
        envd_await(upload->call, &info, err) < 0)
        return -1;
    upload->sending = false;
    upload->heading.path.len = 0;
    /* Each is kept until the upload ends. A path may lie under the user's home. */
    if (info->path.len > (size_t)2 * PATH_MAX)
        return error_set(err, ERROR_INTERNAL, "the guest gave a path that is too long");

    /* Older clients fail on a key that they do not know, and send no metadata. */
    json_auto_t *entry = entry_locate(info);
    if (json_object_set_new(entry, "type", json_string("file")) < 0 ||
        (json_object_size(upload->metadata) &&
         json_object_set(entry, "metadata", upload->metadata) < 0) ||
        json_array_append(upload->written, entry) < 0)
        return error_no_memory(err);
    return 0;
}

static int take_plain(void *context, const void *data, size_t size, struct error *err)
{
    struct upload *upload = context;
    return upload->is_multipart ? multipart_read(&upload->multipart, data, size, err)
                                : send_piece(upload, data, size, err);
}

static int read_coding(struct upload *upload, struct error *err)
{
    const char *coding = http_header(upload->call->http, "Content-Encoding");
    if (!coding || strcasecmp(coding, "identity") == 0)
        return 0;
    if (strcasecmp(coding, "gzip") != 0)
        return error_set(err, ERROR_INVALID, "the only Content-Encoding is gzip");
    return gunzip_new(take_plain, upload, &upload->gunzip, err);
}

static int read_type(struct upload *upload, struct error *err)
{
    struct http_request *http = upload->call->http;
    upload->is_multipart = http_header_has(http, "Content-Type", "multipart/form-data");
    if (upload->is_multipart)
        return multipart_open(&upload->multipart, http_header(http, "Content-Type"),
                              (struct multipart_sink){upload, begin_part, send_piece, end_file},
                              err);
    if (!http_header_has(http, "Content-Type", "application/octet-stream"))
        return error_set(err, ERROR_INVALID,
                         "Content-Type must be multipart/form-data or application/octet-stream");
    if (!upload->path)
        return error_set(err, ERROR_INVALID, "a raw upload needs path in the query");
    return begin_file(upload, upload->path, err);
}

static int begin(struct envd_call *call, struct error *err)
{
    struct upload *upload = call->state = arena_alloc(call->arena, 1, sizeof(*upload));
    if (!upload)
        return error_no_memory(err);
    upload->call = call;
    if (admit_to_file(call, "write", &upload->path, err) < 0)
        return -1;
    upload->metadata = json_object();
    upload->paths = json_object();
    upload->written = json_array();
    if (!upload->metadata || !upload->paths || !upload->written)
        return error_no_memory(err);

    berth__v1__write_file_request__init(&upload->heading);
    upload->heading.sandbox_id = call->access.sandbox_id;
    upload->heading.user = call->user;
    upload->heading.elevated = true;
    http_allow_long_body(call->http);
    struct error *failure = &upload->failure;
    upload->failed = metadata_read(call->http, upload->metadata, &upload->heading, failure) < 0 ||
                     read_coding(upload, failure) < 0 || read_type(upload, failure) < 0;
    return 0;
}

static int receive(struct envd_call *call, const void *data, size_t size, struct error *err)
{
    struct upload *upload = call->state;
    if (!upload->failed) {
        struct error *failure = &upload->failure;
        upload->failed = (upload->gunzip ? gunzip_read(upload->gunzip, data, size, failure)
                                         : take_plain(upload, data, size, failure)) < 0;
        if (upload->failed && upload->sending && call->stream)
            rpc_stream_cancel(call->stream);
        return 0;
    }
    upload->drained += size;
    if (upload->drained <= DRAIN_BYTES_MAX)
        return 0;
    *err = upload->failure;
    return -1;
}

static int finish(struct envd_call *call, struct error *err)
{
    struct upload *upload = call->state;
    if (upload->failed) {
        *err = upload->failure;
        return -1;
    }
    if ((upload->gunzip && gunzip_check_end(upload->gunzip, err) < 0) ||
        (upload->is_multipart ? multipart_check_end(&upload->multipart, err)
                              : end_file(upload, err)) < 0)
        return -1;
    envd_respond(call, 200, TAKE(upload->written));
    return 0;
}

static void release(struct envd_call *call)
{
    struct upload *upload = call->state;
    gunzip_free(upload->gunzip);
    multipart_free(&upload->multipart);
    arena_free(&upload->path_arena);
    json_decref(upload->metadata);
    json_decref(upload->paths);
    json_decref(upload->written);
}

const struct envd_steps upload_steps = {
    .begin = begin, .receive = receive, .finish = finish, .release = release};
