#include "cli/host/unit.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#include "cli/host/environment.h"
#include "cli/host/logfile.h"
#include "cli/host/postgres.h"
#include "cli/host/process.h"
#include "cli/host/redis.h"
#include "cli/host/role.h"
#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define HOME_MAX 1024
#define FAILURES_FILE_MAX (ERROR_MESSAGE_MAX + 32)
#define STOP_GRACE_MS 30000
#define KILL_GRACE_MS 30000

const struct unit units[UNIT_COUNT] = {
    {.name = "api", .kind = UNIT_SERVICE, .has_database = true},
    {.name = "template", .kind = UNIT_SERVICE, .has_database = true},
    {.name = "vm", .kind = UNIT_SERVICE},
    {.name = "network", .kind = UNIT_SERVICE},
    {.name = "volume", .kind = UNIT_SERVICE},
    {.name = "credential", .kind = UNIT_SERVICE, .has_database = true},
    {.name = "keeper", .kind = UNIT_KEEPER},
    {.name = "redis", .kind = UNIT_REDIS},
    {.name = "postgres", .kind = UNIT_POSTGRES},
};

const struct unit supervisor_unit = {.name = "supervisor", .kind = UNIT_SUPERVISOR};

struct launch {
    const struct unit *unit;
    const char *flag;
};

int units_load(struct error *err)
{
    if (config_load(err) < 0)
        return -1;
    if (strlen(config_home()) > HOME_MAX)
        return error_set(err, ERROR_INVALID, "BERTH_HOME is longer than %d bytes", HOME_MAX);
    environment_drop_exported_targets();
    return 0;
}

int units_make_folders(struct error *err)
{
    char records[PATH_MAX], logs[PATH_MAX];
    if (file_path(records, err, "%s/supervisor", config_home()) < 0 ||
        file_path(logs, err, "%s/logs", config_home()) < 0 ||
        file_make_folders(records, 0755, err) < 0 || file_make_folders(logs, 0700, err) < 0)
        return -1;
    return file_make_folders(config_run_dir(), 0700, err);
}

bool unit_is_wanted(const struct unit *unit)
{
    if (unit->kind == UNIT_REDIS)
        return environment_embed_redis();
    if (unit->kind == UNIT_POSTGRES)
        return environment_embed_postgres();
    return unit->has_database ? role_has_control() : role_has_node();
}

void unit_log_path(const struct unit *unit, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/logs/%s.log", config_home(), unit->name);
}

static void record_path(const struct unit *unit, const char *extension, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/supervisor/%s.%s", config_home(), unit->name, extension);
}

bool units_are_managed(void)
{
    char mark[PATH_MAX];
    record_path(&supervisor_unit, "systemd", mark);
    return access(mark, F_OK) == 0;
}

int units_set_managed(bool managed, struct error *err)
{
    char mark[PATH_MAX];
    record_path(&supervisor_unit, "systemd", mark);
    return managed ? file_replace(mark, "", 0, 0644, false, err) : file_remove_tree(mark, err);
}

int units_refuse_if_managed(const char *action, struct error *err)
{
    for (size_t i = 0; i < UNIT_COUNT && units_are_managed(); i++) {
        if (unit_pid(&units[i]))
            return error_set(err, ERROR_PRECONDITION, "systemd runs %s: use 'systemctl %s berth'",
                             config_home(), action);
    }
    return 0;
}

bool unit_is_expected(const struct unit *unit)
{
    char mark[PATH_MAX];
    record_path(unit, "outside", mark);
    return access(mark, F_OK) < 0;
}

int unit_reset(const struct unit *unit, struct error *err)
{
    char mark[PATH_MAX];
    record_path(unit, "outside", mark);
    unit_set_failures(unit, 0);
    if (unit_is_wanted(unit))
        return file_remove_tree(mark, err);
    return file_replace(mark, "", 0, 0644, false, err);
}

static int exec_own_program(const void *context, struct error *err)
{
    const struct launch *call = context;
    /* A wrong level, which stops each program, must not also stop the cleaning up after it. */
    if (call->flag && setenv("BERTH_LOG_LEVEL", "info", 1) < 0)
        return error_errno(err, errno, "set BERTH_LOG_LEVEL");
    char program[PATH_MAX];
    if (file_path(program, err, "%s/berth-%s", config_bin_dir(), call->unit->name) < 0 ||
        environment_export(call->unit, err) < 0)
        return -1;
    return process_exec((const char *[]){program, call->flag, NULL}, err);
}

/* The child writes its own record, so there is no moment at which it runs unrecorded. */
int unit_exec(const struct unit *unit, struct error *err)
{
    char record[PATH_MAX];
    record_path(unit, "pid", record);
    if (process_record(record, err) < 0 || log_init(unit->name, "info", err) < 0)
        return -1;
    log_info(LOGFILE_NEW_RUN);

    if (unit->kind == UNIT_POSTGRES)
        (void)postgres_exec(err);
    else if (unit->kind == UNIT_REDIS)
        (void)redis_exec(err);
    else
        (void)exec_own_program(&(struct launch){.unit = unit}, err);
    log_error("%s", err->message);
    return -1;
}

static int exec_unit(const void *unit, struct error *err)
{
    return unit_exec(unit, err);
}

pid_t unit_start(const struct unit *unit, struct error *err)
{
    char log[PATH_MAX];
    unit_log_path(unit, log);
    return process_spawn(exec_unit, unit, log, err);
}

pid_t unit_start_helper(const struct unit *unit, const char *flag, const char *output_path,
                        struct error *err)
{
    return process_spawn(exec_own_program, &(struct launch){unit, flag}, output_path, err);
}

const struct unit *unit_named(const char *name)
{
    const struct unit *unit = units;
    while (!text_equal(unit->name, name))
        unit++;
    return unit;
}

int unit_find(const struct unit *unit, pid_t *out_pid)
{
    char record[PATH_MAX];
    record_path(unit, "pid", record);
    return process_find(record, out_pid);
}

pid_t unit_pid(const struct unit *unit)
{
    pid_t pid;
    AUTO(drop_fd) int pidfd = unit_find(unit, &pid);
    return pidfd < 0 ? 0 : pid;
}

int unit_stop(const struct unit *unit, struct error *err)
{
    pid_t pid;
    AUTO(drop_fd) int pidfd = unit_find(unit, &pid);
    if (pidfd < 0)
        return 0;

    /* On SIGTERM, PostgreSQL would wait for its clients to leave. */
    int request = unit->kind == UNIT_POSTGRES ? SIGINT : SIGTERM;
    int64_t grace = unit->kind == UNIT_SUPERVISOR ? UNIT_COUNT * STOP_GRACE_MS : STOP_GRACE_MS;
    if (pidfd_send_signal(pidfd, request, NULL, 0) < 0 && errno != ESRCH)
        return error_errno(err, errno, "stop %s", unit->name);
    (void)pidfd_send_signal(pidfd, SIGCONT, NULL, 0);
    if (process_await(pidfd, clock_now_ms() + grace))
        return 0;

    (void)pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    if (!process_await(pidfd, clock_now_ms() + KILL_GRACE_MS))
        return error_set(err, ERROR_DEADLINE, "%s (pid %d) will not end", unit->name, pid);
    return 0;
}

const char *unit_complaint(const struct unit *unit, char out[ERROR_MESSAGE_MAX])
{
    char log[PATH_MAX];
    unit_log_path(unit, log);
    if (units_are_managed())
        text_format(out, ERROR_MESSAGE_MAX, "see 'journalctl -u berth-%s'", unit->name);
    else if (!logfile_last_complaint(log, out, ERROR_MESSAGE_MAX))
        text_format(out, ERROR_MESSAGE_MAX, "it gives no reason in %s", log);
    return out;
}

int units_stop(struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        if (unit_stop(&units[i], err) < 0)
            result = -1;
    }
    return result;
}

void unit_set_failures(const struct unit *unit, int count)
{
    char path[PATH_MAX], complaint[ERROR_MESSAGE_MAX], text[FAILURES_FILE_MAX];
    record_path(unit, "failures", path);
    if (count == 0) {
        (void)unlink(path);
        return;
    }
    /* Without this file, `berth up` still reports the failure, once its time has run out. */
    struct error ignored;
    text_format(text, sizeof(text), "%d %s", count, unit_complaint(unit, complaint));
    (void)file_replace(path, text, strlen(text), 0600, false, &ignored);
}

int unit_failures(const struct unit *unit, char out_complaint[ERROR_MESSAGE_MAX])
{
    char path[PATH_MAX], *complaint;
    record_path(unit, "failures", path);
    struct error absent;
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, FAILURES_FILE_MAX, &text, &absent) < 0)
        return 0;
    int count = (int)strtol(text.data, &complaint, 10);
    text_format(out_complaint, ERROR_MESSAGE_MAX, "%s", text_trim(complaint));
    return count;
}
