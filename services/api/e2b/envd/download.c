#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "services/api/e2b/envd/admit.h"
#include "services/api/e2b/envd/files.h"
#include "services/api/e2b/envd/path.h"

struct download {
    Berth__V1__ReadFileRequest request;
    Berth__V1__FileChunk *first; /* received before the response began */
};

static int begin(struct envd_call *call, struct error *err)
{
    struct download *download = call->state = arena_alloc(call->arena, 1, sizeof(*download));
    if (!download)
        return error_no_memory(err);
    const char *path;
    if (admit_to_file(call, "read", &path, err) < 0)
        return -1;
    berth__v1__read_file_request__init(&download->request);
    download->request.sandbox_id = call->access.sandbox_id;
    download->request.user = call->user;
    download->request.elevated = true;
    return path_to_native(path ?: "", call->arena, &download->request.path, err);
}

static int produce(void *state, struct buffer *out)
{
    struct envd_call *call = state;
    struct download *download = call->state;
    struct error ignored;
    Berth__V1__FileChunk *chunk = TAKE(download->first);
    int count = chunk ? 1 : rpc_stream_receive(call->stream, &chunk, &ignored);
    if (count > 0)
        buffer_append(out, chunk->data.data, chunk->data.len);
    return count;
}

/* A signed URL may be opened in a browser, and on the API's own origin. There, what a guest wrote
 * must be saved and never run. */
static void mark_as_download(struct envd_call *call, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    AUTO(buffer_free) struct buffer disposition = {0};
    buffer_append_text(&disposition, "attachment; filename*=UTF-8''");
    percent_encode(name, strlen(name), "", &disposition);
    http_add_header(call->http, "Content-Disposition",
                    disposition.failed ? "attachment" : disposition.data);
    http_add_header(call->http, "X-Content-Type-Options", "nosniff");
}

static int finish(struct envd_call *call, struct error *err)
{
    struct download *download = call->state;
    if (envd_open(call, ENVD_FILES, "ReadFile", &download->request.base, err) < 0)
        return -1;
    rpc_stream_close_send(call->stream);
    if (envd_receive(call, &download->first, err) < 0)
        return -1;
    mark_as_download(call, (const char *)download->request.path.data);
    http_respond_stream(call->http, "application/octet-stream", produce);
    return 0;
}

const struct envd_steps download_steps = {.begin = begin, .finish = finish};
