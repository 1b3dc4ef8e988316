/* The readers of E2B's in-guest protocol: frames and their messages, forms, paths and characters.
 * Each must make the same of its input however that is cut. */

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/frames.h"
#include "services/api/e2b/envd/message.h"
#include "services/api/e2b/envd/multipart.h"
#include "services/api/e2b/envd/path.h"
#include "services/api/e2b/envd/whole.h"
#include "tests/fuzz/target.h"

#define PART_HEAD "--b\r\nContent-Disposition: form-data; name=file\r\n\r\n"

static size_t piece_size(const uint8_t *data, size_t at, size_t size, bool cut)
{
    return cut ? 1 + data[at] % 7 % (size - at) : size - at;
}

static bool holds(const struct buffer *buffer, const void *data, size_t size)
{
    return buffer->size == size && (size == 0 || memcmp(buffer->data, data, size) == 0);
}

static void try_message(const char *text, size_t size)
{
    struct error err;
    AUTO(message_free) struct message message = {0};
    AUTO(buffer_free) struct buffer bytes = {0};
    if (message_parse(&message, text, size, &err) < 0)
        return;
    REQUIRE(message_text(&message, "process.cmd"));
    (void)message_texts(&message, "process.args", JSON_ARRAY);
    (void)message_texts(&message, "process.envs", JSON_OBJECT);
    (void)message_count(&message, "process.pid");
    (void)message_flag(&message, "includeEntry");
    message_bytes(&message, "input.stdin", &bytes);
}

static int rewrite_frame(void *log, const char *text, size_t size, struct error *err)
{
    try_message(text, size);
    size_t start = frame_begin(log, FRAME_MESSAGE);
    buffer_append(log, text, size);
    frame_end(log, start);
    return 0;
}

static void try_frames(const uint8_t *data, size_t size, bool cut)
{
    struct error err;
    AUTO(frames_free) struct frame_reader reader = {0};
    AUTO(buffer_free) struct buffer log = {0};
    int result = 0;
    for (size_t at = 0, count; result == 0 && at < size; at += count) {
        count = piece_size(data, at, size, cut);
        result = frames_read(&reader, data + at, count, rewrite_frame, &log, &err);
    }
    REQUIRE(log.size <= size && holds(&log, data, log.size));
    REQUIRE((result == 0 && frames_check_end(&reader, &err) == 0) == (log.size == size));
}

static int log_begin(void *log, const char *name, const char *filename, struct error *err)
{
    buffer_printf(log, "<%s|%s>", name, filename);
    return 0;
}

static int log_data(void *log, const void *data, size_t size, struct error *err)
{
    buffer_append(log, data, size);
    return 0;
}

static int log_end(void *log, struct error *err)
{
    buffer_append_text(log, "<end>");
    return 0;
}

static void read_form(const struct buffer *body, bool cut, struct buffer *log)
{
    struct error err;
    AUTO(multipart_free) struct multipart reader = {0};
    const struct multipart_sink sink = {log, log_begin, log_data, log_end};
    int result = multipart_open(&reader, "multipart/form-data; boundary=b", sink, &err);
    for (size_t at = 0, count; result == 0 && at < body->size; at += count) {
        count = piece_size((const uint8_t *)body->data, at, body->size, cut);
        result = multipart_read(&reader, body->data + at, count, &err);
    }
    if (result == 0 && multipart_check_end(&reader, &err) == 0)
        buffer_append_text(log, "<whole>");
}

static void try_form(const char *before, const uint8_t *data, size_t size)
{
    AUTO(buffer_free) struct buffer body = {0};
    AUTO(buffer_free) struct buffer at_once = {0};
    AUTO(buffer_free) struct buffer in_pieces = {0};
    buffer_append_text(&body, before);
    buffer_append(&body, data, size);
    buffer_append_text(&body, "\r\n--b--");
    read_form(&body, false, &at_once);
    read_form(&body, true, &in_pieces);
    REQUIRE(holds(&at_once, in_pieces.data, in_pieces.size));

    if (!text_equal(before, PART_HEAD) || memmem(data, size, "\r\n--b", 5))
        return;
    AUTO(buffer_free) struct buffer expected = {0};
    buffer_append_text(&expected, "<file|>");
    buffer_append(&expected, data, size);
    buffer_append_text(&expected, "<end><whole>");
    REQUIRE(holds(&at_once, expected.data, expected.size));
}

static void try_path(struct arena *arena, const char *text)
{
    char *once = arena_strdup(arena, text);
    path_clean(once);
    char *twice = arena_strdup(arena, once);
    path_clean(twice);
    REQUIRE(text_equal(once, twice) && !strstr(once, "//") && !strstr(once, "/./"));
    REQUIRE((*once == '/') == (*text == '/') && (*once != '/' || !strstr(once, "/../")));
}

static void try_characters(const uint8_t *data, size_t size)
{
    bool is_text = text_utf8_prefix(data, size) == size;
    struct whole_text text = {0};
    AUTO(buffer_free) struct buffer out = {0};
    for (size_t at = 0, count; at < size; at += count) {
        count = piece_size(data, at, size, true);
        whole_take(&text, data + at, count, &out);
        REQUIRE(!is_text || text_utf8_prefix(out.data, out.size) == out.size);
    }
    REQUIRE(!is_text || text.held_size == 0);
    buffer_append(&out, text.held, text.held_size);
    REQUIRE(holds(&out, data, size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(arena_free) struct arena arena = {0};
    const char *text = arena_copy(&arena, data, size);
    struct error err;
    AUTO(multipart_free) struct multipart reader = {0};
    (void)multipart_open(&reader, text, (struct multipart_sink){0}, &err);

    try_message(text, size);
    try_frames(data, size, false);
    try_frames(data, size, true);
    try_form(PART_HEAD, data, size);
    try_form("--b\r\nContent-Disposition: form-data; ", data, size);
    try_path(&arena, text);
    try_characters(data, size);
    return 0;
}
