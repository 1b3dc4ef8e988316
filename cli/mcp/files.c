#include <inttypes.h>
#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "cli/mcp/tool.h"
#include "lib/sys/cleanup.h"
#include "lib/text/encoding.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILES "/sandboxes/{sandbox_id}/files"
/* In base64 this is still under what models take. */
#define PICTURE_MAX (3 * MIB)
#define OFFSET_MAX (256 * MIB)
#define CHARACTER_MAX 4

#define PATH_PARAMETER                                                                             \
    {                                                                                              \
        "path", JSON_STRING, .description = "Absolute, or from the home folder."                   \
    }

static const char *picture_type(const struct buffer *file)
{
    static const char *const kinds[][2] = {{"\x89PNG\r\n\x1a\n", "image/png"},
                                           {"\xff\xd8\xff", "image/jpeg"}};
    for (size_t i = 0; file->size > 0 && i < COUNT_OF(kinds); i++) {
        if (text_after(file->data, kinds[i][0]))
            return kinds[i][1];
    }
    return NULL;
}

/* Reads from `offset` until it has more than it can return, or the file has ended. */
static int fetch(struct tool_call *call, uint64_t offset, struct buffer *out, struct error *err)
{
    Berth__V1__ReadFileRequest file = BERTH__V1__READ_FILE_REQUEST__INIT;
    file.sandbox_id = tool_text(call, "sandbox_id");
    file.path = tool_bytes(call, "path");
    const struct api_request request = {.route = "GET " FILES, .message = &file.base};
    if (api_start(call->api, &request, err) < 0)
        return -1;
    while (out->size <= (picture_type(out) ? PICTURE_MAX : call->workspace->output_limit)) {
        const char *piece;
        ssize_t size = api_receive(call->api, &piece, err);
        if (size <= 0)
            return (int)size;
        size_t skipped = offset < (uint64_t)size ? offset : (size_t)size;
        offset -= skipped;
        buffer_append(out, piece + skipped, (size_t)size - skipped);
        if (buffer_check(out, err) < 0)
            return -1;
    }
    return 0;
}

static int show_picture(struct tool_call *call, const struct buffer *file, struct error *err)
{
    if (file->size > PICTURE_MAX)
        return error_set(err, ERROR_INVALID, "the picture is over 3 MiB: make a smaller one");
    AUTO(buffer_free) struct buffer encoded = {0};
    base64_encode(file->data, file->size, &encoded);
    call->image = json_pack("{ss ss ss}", "type", "image", "mimeType", picture_type(file), "data",
                            encoded.data);
    buffer_printf(&call->text, "A picture of %zu bytes.", file->size);
    return call->image ? buffer_check(&encoded, err) : error_no_memory(err);
}

static int read_file(struct tool_call *call, struct error *err)
{
    uint64_t offset = tool_number(call, "offset", 0);
    if (offset > OFFSET_MAX)
        return error_set(err, ERROR_INVALID, "offset may be at most 256 MiB: use run_command");
    AUTO(buffer_free) struct buffer file = {0};
    if (fetch(call, offset, &file, err) < 0)
        return -1;
    if (picture_type(&file))
        return show_picture(call, &file, err);

    bool more = file.size > call->workspace->output_limit;
    size_t size = more ? call->workspace->output_limit : file.size;
    size_t whole = text_utf8_prefix(file.data, size);
    if (size - whole >= (more ? CHARACTER_MAX : 1) || !text_is_plain(file.data, whole))
        return error_set(err, ERROR_INVALID,
                         "the file is not UTF-8 text, PNG or JPEG: look at it with run_command");
    buffer_append(&call->text, file.data, whole);
    if (more)
        buffer_printf(&call->text, "\n[... there is more: read on with offset %" PRIu64 " ...]",
                      offset + whole);
    return 0;
}

static int upload(struct api *api, void *call, struct error *err)
{
    ProtobufCBinaryData content = tool_bytes(call, "content");
    return api_upload(api, content.data, content.len, err);
}

static int write_file(struct tool_call *call, struct error *err)
{
    Berth__V1__WriteFileRequest file = BERTH__V1__WRITE_FILE_REQUEST__INIT;
    file.sandbox_id = tool_text(call, "sandbox_id");
    file.path = tool_bytes(call, "path");
    const struct api_request request = {
        .route = "PUT " FILES, .message = &file.base, .upload = upload, .context = call};
    json_auto_t *written = api_send(call->api, &request, err);
    buffer_printf(&call->text, "Wrote %zu bytes.", tool_bytes(call, "content").len);
    return written ? 0 : -1;
}

const struct tool read_tool = {
    .name = "read_file",
    .description =
        "Returns a text file from a sandbox, a page at a time, or a PNG or JPEG picture.",
    .parameters = {TOOL_SANDBOX_ID,
                   PATH_PARAMETER,
                   {"offset", JSON_INTEGER, "How many bytes to skip. Default 0.", true}},
    .only_reads = true,
    .run = read_file,
};

const struct tool write_tool = {
    .name = "write_file",
    .description =
        "Writes a text file in a sandbox, replacing any that is there. Makes its folders.",
    .parameters = {TOOL_SANDBOX_ID,
                   PATH_PARAMETER,
                   {"content", JSON_STRING, .description = "All of the file's text."}},
    .run = write_file,
};
