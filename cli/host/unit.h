#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/error/error.h"

/* The long-running programs of a single host. What is known of them is kept in the home, so any
 * process can find them, and they outlive the supervisor that started them. */

enum unit_kind {
    UNIT_SERVICE,
    UNIT_KEEPER,
    UNIT_POSTGRES,
    UNIT_REDIS,
    UNIT_SUPERVISOR,
};

struct unit {
    const char *name;
    enum unit_kind kind;
    bool has_database;
};

/* Those that the supervisor runs, in the order in which they stop. */
#define UNIT_COUNT 9
extern const struct unit units[UNIT_COUNT];
extern const struct unit supervisor_unit;

/* Loads the settings, and refuses a home whose paths would not fit. Call it before all below. */
int units_load(struct error *err);

/* Makes the home and its folders. */
int units_make_folders(struct error *err);

/* Whether systemd runs the units, in place of the supervisor. */
bool units_are_managed(void);
int units_set_managed(bool managed, struct error *err);

/* Fails if it does and any of them runs, and tells the user to `systemctl ACTION berth`. */
int units_refuse_if_managed(const char *action, struct error *err);

/* False for a server that the settings replace with an outside one, or a unit of another role. */
bool unit_is_wanted(const struct unit *unit);

/* The same, by the settings that the supervisor started with, which the caller's may not be. */
bool unit_is_expected(const struct unit *unit);

/* Forgets what the last supervisor noted of it, and notes what unit_is_expected() answers. */
int unit_reset(const struct unit *unit, struct error *err);

void unit_log_path(const struct unit *unit, char out[PATH_MAX]);

/* Starts it as a child of the caller, and returns its pid. */
pid_t unit_start(const struct unit *unit, struct error *err);

/* Becomes it, and so returns only to report a failure. */
int unit_exec(const struct unit *unit, struct error *err);

/* Starts one of Berth's own programs with a flag such as --check, for process_finish(). */
pid_t unit_start_helper(const struct unit *unit, const char *flag, const char *output_path,
                        struct error *err);

/* The one of `units` with this name, which must exist. */
const struct unit *unit_named(const char *name);

/* As process_find(). */
int unit_find(const struct unit *unit, pid_t *out_pid);

/* Its pid, or 0 if it is not running. */
pid_t unit_pid(const struct unit *unit);

/* Asks it to end, kills it if it does not, and returns once it is gone. */
int unit_stop(const struct unit *unit, struct error *err);

/* The unit's last complaint in its log, or else where that log is. Returns `out`. */
const char *unit_complaint(const struct unit *unit, char out[ERROR_MESSAGE_MAX]);

/* Stops each of `units`, going on past failures. */
int units_stop(struct error *err);

/* Notes how many times in a row it has failed, with its last complaint before the next run can
 * bury it. */
void unit_set_failures(const struct unit *unit, int count);

/* Returns that count, and if it is not 0, writes that complaint. */
int unit_failures(const struct unit *unit, char out_complaint[ERROR_MESSAGE_MAX]);
