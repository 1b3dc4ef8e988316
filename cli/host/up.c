#include <string.h>

#include "cli/host/checks.h"
#include "cli/host/home.h"
#include "cli/host/postgres.h"
#include "cli/host/role.h"
#include "cli/host/spelling.h"
#include "cli/host/startup.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define TIMEOUT_DEFAULT_MS 600000
#define TIMEOUT_MOST_MS 86400000

int up_check_host(struct error *err)
{
    spelling_check();
    if (role_check(err) < 0)
        return -1;
    for (const struct check *check = checks; check < checks + check_count; check++) {
        if (!check->optional && check->run(err) < 0)
            return error_set(err, ERROR_PRECONDITION, "%s: %s. Remedy: %s (see 'berth doctor')",
                             check->name, err->message, check->remedy);
    }
    return 0;
}

int up_prepare_database(struct error *err)
{
    const struct unit *postgres = unit_named("postgres");
    if (!unit_is_wanted(postgres) || postgres_is_initialised())
        return 0;
    output_note("making the database");
    char log[PATH_MAX], complaint[ERROR_MESSAGE_MAX];
    unit_log_path(postgres, log);
    if (postgres_initialise(log, err) < 0)
        return error_wrap(err, "cannot make the database (%s)",
                          unit_complaint(postgres, complaint));
    return 0;
}

int up_prepare_home(struct error *err)
{
    /* An api that outlived the last supervisor still listens where it did. */
    if ((!unit_pid(unit_named("api")) && home_write_url(err) < 0) || up_prepare_database(err) < 0)
        return -1;
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        if (unit_reset(&units[i], err) < 0)
            return -1;
    }
    return units_set_managed(false, err);
}

static int start_supervisor(struct error *err)
{
    if (up_prepare_home(err) < 0)
        return -1;
    output_note("starting the services, with logs in %s/logs", config_home());
    return unit_start(&supervisor_unit, err) < 0 ? -1 : 0;
}

static bool program_was_replaced(const struct unit *unit)
{
    char link[PATH_MAX], program[PATH_MAX] = "";
    text_format(link, sizeof(link), "/proc/%d/exe", unit_pid(unit));
    return readlink(link, program, sizeof(program) - 1) > 0 && strstr(program, " (deleted)");
}

/* After an upgrade. The supervisor starts each again, and sandboxes run on meanwhile. */
static int restart_replaced(struct error *err)
{
    for (const struct unit *unit = units; unit < units + UNIT_COUNT; unit++) {
        if (!program_was_replaced(unit))
            continue;
        if (unit->kind != UNIT_SERVICE) {
            output_note("the new version of %s will run after 'berth down' and 'berth up'",
                        unit->name);
            continue;
        }
        output_note("restarting %s, whose program has changed", unit->name);
        if (unit_stop(unit, err) < 0)
            return -1;
    }
    return 0;
}

static int read_timeout(uint64_t *out_ms, struct error *err)
{
    if (config_ms("BERTH_UP_TIMEOUT", TIMEOUT_DEFAULT_MS, out_ms, err) < 0)
        return -1;
    if (*out_ms > TIMEOUT_MOST_MS)
        return error_set(err, ERROR_INVALID, "BERTH_UP_TIMEOUT must be at most 24h");
    return 0;
}

int up_await(bool was_running, struct error *err)
{
    uint64_t timeout_ms;
    if (read_timeout(&timeout_ms, err) < 0)
        return -1;
    return startup_await(was_running, (int64_t)timeout_ms, err);
}

static int run(struct invocation *call, struct error *err)
{
    uint64_t timeout_ms;
    if (units_load(err) < 0 || read_timeout(&timeout_ms, err) < 0 || up_check_host(err) < 0 ||
        units_refuse_if_managed("start", err) < 0)
        return -1;
    AUTO(drop_fd) int lock = home_lock(err);
    if (lock < 0)
        return -1;

    bool supervised = unit_pid(&supervisor_unit);
    bool was_running = supervised || unit_pid(unit_named("keeper")) || unit_pid(unit_named("api"));
    if (supervised)
        output_note("already running; changed settings apply after 'berth down' and 'berth up'");
    else if (start_supervisor(err) < 0)
        return -1;

    if (restart_replaced(err) == 0 && startup_await(was_running, (int64_t)timeout_ms, err) == 0) {
        if (unit_is_expected(unit_named("api")))
            output_note("ready at %s", config_text("BERTH_URL", ""));
        else
            output_note("joined the cluster");
        return 0;
    }
    /* What was running before may hold sandboxes, so only a start from cold is undone. */
    struct error undo;
    if (!was_running && home_stop(&undo) < 0)
        output_note("while undoing the start: %s", undo.message);
    return -1;
}

const struct verb up_verb = {
    .name = "up",
    .summary = "Start Berth on this host",
    .details =
        "Starts PostgreSQL, Redis, the keeper and the six services, with all their state in\n"
        "BERTH_HOME (default /var/lib/berth), and returns once a sandbox can be made. It\n"
        "needs root. Run it again after a crash or an upgrade: sandboxes run on.\n",
    .run = run,
};
