#include "lib/log/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "lib/trace/trace.h"

#define MESSAGE_MAX 2048
#define REFUSALS_A_SECOND 20

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static const char *program_name = "berth";
static enum log_level threshold = LOG_LEVEL_INFO;

int log_init(const char *program, const char *level, struct error *err)
{
    program_name = program;
    for (size_t i = 0; i < COUNT_OF(level_names); i++) {
        if (strcasecmp(level, level_names[i]) == 0) {
            threshold = (enum log_level)i;
            return 0;
        }
    }
    return error_set(err, ERROR_INVALID, "\"%s\" is not debug, info, warn or error", level);
}

/* Escapes control characters, so that a user's or guest's text cannot forge a line. */
static void append_escaped(struct buffer *line, const char *text)
{
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte == '"' || byte == '\\')
            buffer_printf(line, "\\%c", byte);
        else if (byte < 0x20 || byte == 0x7f)
            buffer_printf(line, "\\u%04x", byte);
        else
            buffer_append(line, text, 1);
    }
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < threshold)
        return;
    int saved_errno = errno;

    char message[MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    text_make_utf8(message);

    char now[CLOCK_TEXT_SIZE];
    clock_format(clock_unix_ns(), now);
    AUTO(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\",\"program\":\"%s\",", now,
                  level_names[level], program_name);
    char trace[TRACE_ID_SIZE];
    if (trace_id(trace))
        buffer_printf(&line, "\"trace_id\":\"%s\",", trace);
    buffer_append_text(&line, "\"message\":\"");
    append_escaped(&line, message);
    buffer_append_text(&line, "\"}\n");

    struct error ignored;
    if (!line.failed)
        (void)io_write_all(STDERR_FILENO, line.data, line.size, clock_now_ms(), &ignored);
    errno = saved_errno;
}

void log_refusal(const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t second;
    static unsigned count;

    LOCKED(&lock);
    if (second != clock_now_ms() / 1000) {
        if (count > REFUSALS_A_SECOND)
            log_warn("%u more refusals were not logged", count - REFUSALS_A_SECOND);
        second = clock_now_ms() / 1000;
        count = 0;
    }
    if (++count > REFUSALS_A_SECOND)
        return;
    char message[MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    log_warn("%s", message);
}
