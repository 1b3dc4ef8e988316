/* What the package's systemd units run, in place of `berth up`, the supervisor and `berth down`. */

#include "cli/host/checks.h"
#include "cli/host/home.h"
#include "cli/host/unit.h"
#include "cli/host/verbs.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/keeper/keeper.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

/* The units take this status for "nothing to do". */
#define EXIT_NOT_WANTED 3
#define DRAIN_PAUSE_MS 2000

/* The vm service would refuse too, but only after everything else had started. */
static int check_emulation(struct error *err)
{
    if (!unit_is_wanted(unit_named("vm")) ||
        !text_equal(config_text("BERTH_EMULATION", "allow"), "refuse"))
        return 0;
    for (const struct check *check = checks; check < checks + check_count; check++) {
        if (text_equal(check->name, "kvm") && check->run(err) < 0)
            return error_set(err, ERROR_PRECONDITION,
                             "this host has no KVM (see 'berth doctor'), and emulation is no "
                             "security boundary. To run trusted code all the same, set "
                             "BERTH_EMULATION=allow in /etc/default/berth");
    }
    return 0;
}

static int run_prepare(struct invocation *call, struct error *err)
{
    if (units_load(err) < 0 || up_check_host(err) < 0 || check_emulation(err) < 0)
        return -1;
    AUTO(drop_fd) int lock = home_lock(err);
    if (lock < 0)
        return -1;
    if (unit_pid(&supervisor_unit) || unit_pid(unit_named("keeper")))
        return error_set(err, ERROR_CONFLICT, "'berth up' runs %s: run 'berth down' first",
                         config_home());
    return up_prepare_home(err) < 0 ? -1 : units_set_managed(true, err);
}

static int run_exec(struct invocation *call, struct error *err)
{
    if (units_load(err) < 0)
        return -1;
    for (const struct unit *unit = units; unit < units + UNIT_COUNT; unit++) {
        if (!text_equal(unit->name, call->arguments[0]))
            continue;
        if (!unit_is_expected(unit))
            return EXIT_NOT_WANTED;
        if (unit_pid(unit))
            return error_set(err, ERROR_CONFLICT, "%s is running already", unit->name);
        return unit_exec(unit, err);
    }
    return error_set(err, ERROR_INVALID, "there is no unit \"%.64s\"", call->arguments[0]);
}

static int run_await(struct invocation *call, struct error *err)
{
    return units_load(err) < 0 ? -1 : up_await(true, err);
}

/* systemd restarts no unit that is waiting for its turn to stop. */
static bool drain_can_succeed(void)
{
    static const char *const needed[] = {"postgres", "api", "vm", "volume"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        const struct unit *unit = unit_named(needed[i]);
        if (unit_is_expected(unit) && !unit_pid(unit))
            return false;
    }
    return true;
}

/* The keeper stops next whatever the outcome, so this tries until the unit's time is up. */
static int run_drain(struct invocation *call, struct error *err)
{
    if (units_load(err) < 0)
        return -1;
    while (unit_pid(unit_named("keeper")) && down_drain(call, err) < 0) {
        if (!keeper_may_hold_sandboxes() || !drain_can_succeed())
            return -1;
        output_note("%s; it will be tried again", err->message);
        clock_sleep_ms(DRAIN_PAUSE_MS);
    }
    return 0;
}

static int run_clean(struct invocation *call, struct error *err)
{
    AUTO(drop_fd) int lock = units_load(err) < 0 ? -1 : home_lock(err);
    return lock < 0 || home_stop(err) < 0 ? -1 : units_set_managed(false, err);
}

const struct verb systemd_verb = {
    .name = "systemd",
    .summary = "Take one step of 'up' or 'down', for the package's units",
    .subverbs =
        (const struct verb *const[]){
            &(const struct verb){.name = "prepare",
                                 .summary = "Check the host, and make the home",
                                 .run = run_prepare},
            &(const struct verb){.name = "exec",
                                 .arguments = "NAME",
                                 .summary = "Become a service, the keeper, postgres or redis",
                                 .least_arguments = 1,
                                 .most_arguments = 1,
                                 .run = run_exec},
            &(const struct verb){
                .name = "await", .summary = "Wait until a sandbox can be made", .run = run_await},
            &(const struct verb){
                .name = "drain", .summary = "Suspend this host's sandboxes", .run = run_drain},
            &(const struct verb){.name = "clean",
                                 .summary = "Remove the mounts, namespaces and cgroups",
                                 .run = run_clean},
            NULL,
        },
};
