#include "lib/metrics/metrics.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define LABEL_SIZE 64

static const double bounds[] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                0.5,    1,     2.5,    5,     10,   30,    120,  600};

struct series {
    struct series *next;
    char labels[METRIC_LABELS_MAX][LABEL_SIZE];
    double value;                           /* of a histogram, the sum */
    uint64_t buckets[COUNT_OF(bounds) + 1]; /* each without those before it */
};

/* Those that have been recorded to. */
static struct metric *_Atomic used;

static bool has_labels(const struct metric *metric, const struct series *series,
                       const char *const *labels)
{
    for (size_t i = 0; labels && metric->labels[i]; i++) {
        if (strncmp(series->labels[i], labels[i], LABEL_SIZE - 1) != 0)
            return false;
    }
    return true;
}

/* With the metric's lock held. Returns NULL if there is no room. */
static struct series *find_series(struct metric *metric, const char *const *labels)
{
    unsigned hash = 0;
    for (size_t i = 0; labels && metric->labels[i]; i++) {
        for (const char *at = labels[i]; *at; at++)
            hash = hash * 31 + (unsigned char)*at;
    }
    struct series **link = &metric->slots[hash % METRIC_SLOTS];
    while (*link && !has_labels(metric, *link, labels))
        link = &(*link)->next;
    if (*link || metric->series_count == METRIC_SERIES_MAX)
        return *link;

    *link = calloc(1, sizeof(**link));
    if (!*link)
        return NULL;
    for (size_t i = 0; labels && metric->labels[i]; i++)
        TEXT_COPY((*link)->labels[i], labels[i]);
    if (metric->series_count++ == 0) {
        while (!atomic_compare_exchange_weak(&used, &metric->next, metric))
            continue;
    }
    return *link;
}

void metric_add(struct metric *metric, const char *const *labels, double amount)
{
    LOCKED(&metric->lock);
    struct series *series = find_series(metric, labels);
    if (series)
        series->value += amount;
}

void metric_set(struct metric *metric, const char *const *labels, double value)
{
    LOCKED(&metric->lock);
    struct series *series = find_series(metric, labels);
    if (series)
        series->value = value;
}

void metric_observe_us(struct metric *metric, const char *const *labels, int64_t duration_us)
{
    double seconds = (double)duration_us / 1e6;
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds) && seconds > bounds[bucket])
        bucket++;
    LOCKED(&metric->lock);
    struct series *series = find_series(metric, labels);
    if (series) {
        series->value += seconds;
        series->buckets[bucket]++;
    }
}

static void write_label(const char *name, const char *value, bool first, struct buffer *out)
{
    buffer_printf(out, "%c%s=\"", first ? '{' : ',', name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            buffer_append_text(out, "\\");
        buffer_append(out, *value == '\n' ? "n" : value, 1);
    }
    buffer_append_text(out, "\"");
}

/* All of a line but its number. `bound` is a bucket's, or NULL. */
static void write_name(const struct metric *metric, const struct series *series, const char *suffix,
                       const char *bound, struct buffer *out)
{
    buffer_printf(out, "%s%s", metric->name, suffix);
    size_t count = 0;
    for (; metric->labels[count]; count++)
        write_label(metric->labels[count], series->labels[count], count == 0, out);
    if (bound)
        write_label("le", bound, count++ == 0, out);
    buffer_append_text(out, count ? "} " : " ");
}

static void write_buckets(const struct metric *metric, const struct series *series,
                          struct buffer *out)
{
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(series->buckets); i++) {
        char bound[16] = "+Inf";
        if (i < COUNT_OF(bounds))
            text_format(bound, sizeof(bound), "%g", bounds[i]);
        count += series->buckets[i];
        write_name(metric, series, "_bucket", bound, out);
        buffer_printf(out, "%" PRIu64 "\n", count);
    }
    write_name(metric, series, "_count", NULL, out);
    buffer_printf(out, "%" PRIu64 "\n", count);
}

static void write_metric(struct metric *metric, struct buffer *out)
{
    bool histogram = text_equal(metric->type, "histogram");
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                  metric->type);
    for (size_t slot = 0; slot < METRIC_SLOTS; slot++) {
        LOCKED(&metric->lock);
        for (const struct series *series = metric->slots[slot]; series; series = series->next) {
            if (histogram)
                write_buckets(metric, series, out);
            write_name(metric, series, histogram ? "_sum" : "", NULL, out);
            buffer_printf(out, "%.15g\n", series->value);
        }
    }
}

void metrics_write(struct buffer *out)
{
    for (struct metric *metric = used; metric; metric = metric->next)
        write_metric(metric, out);
}
