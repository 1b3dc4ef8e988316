#include "lib/metrics/metrics.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "tests/unit/unit.h"

static bool shows(const char *lines)
{
    AUTO(buffer_free) struct buffer text = {0};
    metrics_write(&text);
    return strstr(text.data, lines) != NULL;
}

static void a_histogram_counts_each_duration_in_every_bucket_that_holds_it(void **state)
{
    static struct metric waits = METRIC_HISTOGRAM("wait_seconds", "Waits.");
    metric_observe_us(&waits, NULL, 1000);
    metric_observe_us(&waits, NULL, 1001);
    metric_observe_us(&waits, NULL, 700000000);
    assert_true(shows("# TYPE wait_seconds histogram\n"
                      "wait_seconds_bucket{le=\"0.0005\"} 0\n"
                      "wait_seconds_bucket{le=\"0.001\"} 1\n"
                      "wait_seconds_bucket{le=\"0.0025\"} 2\n"));
    assert_true(shows("wait_seconds_bucket{le=\"600\"} 2\n"
                      "wait_seconds_bucket{le=\"+Inf\"} 3\n"
                      "wait_seconds_count 3\n"
                      "wait_seconds_sum 700.002001\n"));
}

static void labels_keep_series_apart_and_stay_text(void **state)
{
    static struct metric calls = METRIC_COUNTER("calls_total", "Calls.", "a", "b");
    metric_add(&calls, METRIC_LABELS("xy", "z"), 1);
    metric_add(&calls, METRIC_LABELS("x", "yz"), 5);
    metric_add(&calls, METRIC_LABELS("xy", "z"), 1);
    metric_add(&calls, METRIC_LABELS("\"\n\\", ""), 1);
    assert_true(shows("calls_total{a=\"xy\",b=\"z\"} 2\n"));
    assert_true(shows("calls_total{a=\"x\",b=\"yz\"} 5\n"));
    assert_true(shows("calls_total{a=\"\\\"\\n\\\\\",b=\"\"} 1\n"));
}

static void series_are_limited(void **state)
{
    static struct metric many = METRIC_GAUGE("many", "Many.", "n");
    for (int i = 1; i <= METRIC_SERIES_MAX + 1; i++) {
        char label[16];
        text_format(label, sizeof(label), "%d", i);
        metric_set(&many, METRIC_LABELS(label), 1);
    }
    assert_true(shows("many{n=\"2048\"} 1\n"));
    assert_false(shows("many{n=\"2049\"}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_histogram_counts_each_duration_in_every_bucket_that_holds_it),
        cmocka_unit_test(labels_keep_series_apart_and_stay_text),
        cmocka_unit_test(series_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
