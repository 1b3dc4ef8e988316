#include "services/network/gateway/io/meter.h"

#include <sys/param.h>

#define TICK_MS 20
#define BURST_MS 100
/* Far above any link, and low enough that no product overflows. */
#define RATE_MAX (UINT64_C(1) << 48)

static void refill(struct meter *meter)
{
    int64_t elapsed_ms = meter->task.loop->now_ms - meter->refilled_ms;
    if (elapsed_ms < TICK_MS)
        return;
    uint64_t rate = MIN(meter->bytes_per_second, RATE_MAX);
    meter->millibytes += rate * (uint64_t)MIN(elapsed_ms, BURST_MS);
    meter->millibytes = MIN(meter->millibytes, MAX(rate * BURST_MS, 1000));
    meter->refilled_ms += elapsed_ms;
}

/* Whoever takes the bytes comes back behind those who found none, so all get a turn. */
static void run(struct task *task)
{
    waiters_wake(&CONTAINER_OF(task, struct meter, task)->waiters);
}

void meter_start(struct meter *meter, struct loop *loop)
{
    *meter = (struct meter){0};
    list_init(&meter->waiters);
    task_start(&meter->task, loop, run);
}

size_t meter_allow(struct meter *meter, size_t wanted, struct waiter *waiter)
{
    if (!meter || meter->bytes_per_second == 0)
        return wanted;
    refill(meter);
    if (meter->millibytes >= 1000)
        return MIN(wanted, meter->millibytes / 1000);
    if (list_is_empty(&meter->waiters))
        task_set_timeout(&meter->task, TICK_MS);
    list_append(&meter->waiters, &waiter->link);
    return 0;
}

void meter_spend(struct meter *meter, size_t size)
{
    if (meter && meter->bytes_per_second > 0)
        meter->millibytes -= size * 1000;
}
