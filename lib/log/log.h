#pragma once

#include "lib/error/error.h"

/* One JSON object a line, on standard error, with the id of the thread's trace. Safe from any
 * thread. */

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR
};

/* Names the program in each line. `level` is "debug", "info", "warn" or "error". Call it before
 * starting threads; `program` is borrowed for good. */
int log_init(const char *program, const char *level, struct error *err);

void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A warning that strangers can cause. Past 20 in a second, they are only counted. */
void log_refusal(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
