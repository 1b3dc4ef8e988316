#pragma once

#include <pthread.h>
#include <stdint.h>

struct buffer;

/* Numbers for Prometheus. Safe from any thread. Recording one costs a hash and an uncontended lock,
 * and nothing runs between scrapes.
 *
 *   static struct metric calls = METRIC_COUNTER("berth_calls_total", "Calls.", "method");
 *   metric_add(&calls, METRIC_LABELS("Boot"), 1);
 *
 * A label's values must come from a small, fixed set, and never from a user. */

#define METRIC_LABELS_MAX 3
/* For each metric. What would need one more is not recorded. */
#define METRIC_SERIES_MAX 2048
#define METRIC_SLOTS 64

struct metric {
    const char *type;
    const char *name;
    const char *help;
    const char *labels[METRIC_LABELS_MAX + 1];

    /* For metrics.c alone. */
    pthread_mutex_t lock;
    struct series *slots[METRIC_SLOTS];
    unsigned series_count;
    struct metric *next;
};

// clang-format off
#define METRIC_OF(kind, metric_name, text, ...) \
    {.type = (kind), .name = (metric_name), .help = (text), .labels = {__VA_ARGS__}, \
     .lock = PTHREAD_MUTEX_INITIALIZER}
// clang-format on
#define METRIC_COUNTER(...) METRIC_OF("counter", __VA_ARGS__, NULL)
#define METRIC_GAUGE(...) METRIC_OF("gauge", __VA_ARGS__, NULL)
#define METRIC_HISTOGRAM(...) METRIC_OF("histogram", __VA_ARGS__, NULL)

/* One value for each of the metric's labels. A metric that has none takes NULL. */
#define METRIC_LABELS(...) ((const char *const[]){__VA_ARGS__})

void metric_add(struct metric *metric, const char *const *labels, double amount);
void metric_set(struct metric *metric, const char *const *labels, double value);

/* Puts a duration in a histogram, whose buckets run from 0.5 ms to 10 minutes. */
void metric_observe_us(struct metric *metric, const char *const *labels, int64_t duration_us);

/* Appends all that has been recorded, in Prometheus's text format. */
void metrics_write(struct buffer *out);
