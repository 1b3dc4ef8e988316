#include "cli/host/startup.h"

#include "cli/host/health.h"
#include "cli/host/home.h"
#include "cli/host/node.h"
#include "cli/host/role.h"
#include "cli/host/unit.h"
#include "cli/output.h"
#include "lib/json/member.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define POLL_MS 200
/* Some ten seconds of tries, for a unit that may be waiting for the rest of its last run to end. */
#define FAILURES_WITH_PATIENCE 7
/* Services start in moments; nearly all of the time allowed is for booting a base. */
#define SERVICES_SHARE_OF_TIMEOUT 6
#define QUIET_MS 10000
/* A node tries again after a failure, and one that has just started may fail for a moment. */
#define FAILING_MOST_MS 30000

static int refuse(const struct unit *unit, const char *what, struct error *err)
{
    char complaint[ERROR_MESSAGE_MAX];
    return error_set(err, ERROR_UNAVAILABLE, "%s %s: %s", unit->name, what,
                     unit_complaint(unit, complaint));
}

static int check_failures(bool was_running, struct error *err)
{
    if (!unit_pid(&supervisor_unit) && !units_are_managed())
        return refuse(&supervisor_unit, "has ended", err);
    for (size_t i = UNIT_COUNT; i-- > 0;) {
        /* From cold, one failure tells: a service waits for what it needs, and does not exit. */
        bool patient = was_running || units[i].kind == UNIT_POSTGRES;
        char complaint[ERROR_MESSAGE_MAX];
        if (unit_failures(&units[i], complaint) >= (patient ? FAILURES_WITH_PATIENCE : 1))
            return error_set(err, ERROR_UNAVAILABLE, "%s cannot start: %s", units[i].name,
                             complaint);
    }
    return 0;
}

/* A unit depends only on those after it, so the last that is unhealthy holds up the rest. */
static const struct unit *find_laggard(const bool healthy[UNIT_COUNT])
{
    for (size_t i = UNIT_COUNT; i-- > 0;) {
        if (!healthy[i] && unit_is_expected(&units[i]))
            return &units[i];
    }
    return NULL;
}

static int await_units(bool was_running, int64_t deadline_ms, struct error *err)
{
    bool healthy[UNIT_COUNT] = {0};
    for (int64_t next_note_ms = clock_now_ms() + QUIET_MS;; clock_sleep_ms(POLL_MS)) {
        health_check(healthy);
        const struct unit *laggard = find_laggard(healthy);
        if (!laggard)
            return 0;
        if (check_failures(was_running, err) < 0)
            return -1;
        if (clock_now_ms() >= deadline_ms)
            return refuse(laggard, "did not become healthy within BERTH_UP_TIMEOUT", err);
        if (clock_now_ms() >= next_note_ms) {
            (void)refuse(laggard, "is not healthy yet", err);
            output_note("%s", err->message);
            next_note_ms = clock_now_ms() + QUIET_MS;
        }
    }
}

static int await_node(bool was_running, int64_t deadline_ms, struct error *err)
{
    char progress[ERROR_MESSAGE_MAX] = "";
    for (int64_t last_sound_ms = clock_now_ms();; clock_sleep_ms(POLL_MS)) {
        json_auto_t *nodes = home_aim_client(err) < 0 ? NULL : node_list(err);
        const json_t *node = json_array_get(nodes, 0);
        if (json_is_true(json_object_get(node, "ready"))) {
            node_warn_if_emulated(node);
            return 0;
        }
        if (!nodes && (err->kind == ERROR_UNAUTHENTICATED || err->kind == ERROR_DENIED))
            return error_wrap(err, "the API refuses the home's admin.key");

        const char *now = nodes ? json_text(node, "progress") : err->message;
        if (*now && !text_equal(now, progress)) {
            TEXT_COPY(progress, now);
            output_note("%s", progress);
        }
        if (check_failures(was_running, err) < 0)
            return -1;
        if (!json_is_true(json_object_get(node, "failing")))
            last_sound_ms = clock_now_ms();
        if (clock_now_ms() - last_sound_ms >= FAILING_MOST_MS)
            return error_set(err, ERROR_UNAVAILABLE, "the node keeps failing: %s", progress);
        if (clock_now_ms() >= deadline_ms)
            return error_set(err, ERROR_DEADLINE, "not ready within BERTH_UP_TIMEOUT: %s",
                             progress);
    }
}

static int await_lease(bool was_running, int64_t deadline_ms, struct error *err)
{
    for (int64_t next_note_ms = clock_now_ms() + QUIET_MS; !role_has_joined();
         clock_sleep_ms(POLL_MS)) {
        if (check_failures(was_running, err) < 0)
            return -1;
        if (clock_now_ms() < next_note_ms && clock_now_ms() < deadline_ms)
            continue;
        (void)refuse(unit_named("vm"), "has not joined the cluster", err);
        if (clock_now_ms() >= deadline_ms)
            return -1;
        output_note("%s", err->message);
        next_note_ms = clock_now_ms() + QUIET_MS;
    }
    return 0;
}

int startup_await(bool was_running, int64_t timeout_ms, struct error *err)
{
    int64_t start_ms = clock_now_ms();
    if (await_units(was_running, start_ms + timeout_ms / SERVICES_SHARE_OF_TIMEOUT, err) < 0)
        return -1;
    if (role_registers() && await_lease(was_running, start_ms + timeout_ms, err) < 0)
        return -1;
    if (!unit_is_expected(unit_named("api")))
        return 0;
    /* With no node of its own, it is as ready as it can be. */
    if (role_registers() || !unit_is_expected(unit_named("vm")))
        return home_aim_client(err);
    return await_node(was_running, start_ms + timeout_ms, err);
}
