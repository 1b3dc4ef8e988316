#include "cli/host/health.h"

#include "cli/host/postgres.h"
#include "cli/host/process.h"
#include "cli/host/redis.h"
#include "lib/sys/clock.h"

#define CHECK_TIMEOUT_MS 10000

void health_check(bool healthy[UNIT_COUNT])
{
    struct error ignored;
    int64_t deadline = clock_now_ms() + CHECK_TIMEOUT_MS;
    pid_t checkers[UNIT_COUNT] = {0};
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        if (healthy[i] || !unit_pid(&units[i]))
            continue;
        if (units[i].kind == UNIT_POSTGRES)
            healthy[i] = postgres_is_healthy(clock_now_ms() + CHECK_TIMEOUT_MS / 2);
        else if (units[i].kind == UNIT_REDIS)
            healthy[i] = redis_is_healthy(clock_now_ms() + CHECK_TIMEOUT_MS / 2);
        else
            checkers[i] = unit_start_helper(&units[i], "--check", "/dev/null", &ignored);
    }
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        if (checkers[i] > 0)
            healthy[i] = process_finish(checkers[i], deadline, &ignored) == 0;
    }
}
