#include "cli/host/home.h"

#include <errno.h>
#include <string.h>

#include "cli/client/settings.h"
#include "cli/host/domain.h"
#include "cli/host/process.h"
#include "cli/host/unit.h"
#include "cli/output.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

#define CLEAN_TIMEOUT_MS 300000

int home_lock(struct error *err)
{
    char path[PATH_MAX];
    if (units_make_folders(err) < 0 ||
        file_path(path, err, "%s/supervisor/command.lock", config_home()) < 0)
        return -1;
    int lock = file_lock(path, false, err);
    if (lock >= 0 || err->kind != ERROR_CONFLICT)
        return lock;
    output_note("waiting for another 'berth up' or 'berth down' in %s", config_home());
    return file_lock(path, true, err);
}

int home_write_url(struct error *err)
{
    const char *listen = config_text("BERTH_LISTEN", SETTINGS_DEFAULT_LISTEN);
    const char *port = strrchr(listen, ':');
    bool on_every_address = port == listen || text_after(listen, "0.0.0.0:");
    char url[SETTINGS_TEXT_SIZE], path[PATH_MAX];
    if (on_every_address || text_after(listen, "[::]:"))
        text_format(url, sizeof(url), "http://%s%s\n", on_every_address ? "127.0.0.1" : "[::1]",
                    port);
    else
        text_format(url, sizeof(url), "http://%s\n", listen);

    struct endpoint checked;
    if (!port || endpoint_parse(url, &checked, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "BERTH_LISTEN must be an address and a port, such as %s, not \"%.128s\"",
                         SETTINGS_DEFAULT_LISTEN, listen);
    if (domain_prepare(err) < 0 || file_path(path, err, "%s/url", config_home()) < 0)
        return -1;
    return file_replace(path, url, strlen(url), 0644, false, err);
}

static int export_file(const char *key, const char *path, struct error *err)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, SETTINGS_TEXT_SIZE, &text, err) < 0)
        return -1;
    if (setenv(key, text_trim(text.data), 1) < 0)
        return error_errno(err, errno, "set %s", key);
    return 0;
}

int home_aim_client(struct error *err)
{
    (void)unsetenv("BERTH_PROJECT");
    char url[PATH_MAX], key[PATH_MAX];
    if (file_path(url, err, "%s/url", config_home()) < 0 || export_file("BERTH_URL", url, err) < 0)
        return -1;
    return export_file("BERTH_API_KEY", config_home_file("BERTH_ADMIN_KEY_FILE", "admin.key", key),
                       err);
}

bool home_is_client_target(void)
{
    if (!config_text("BERTH_URL", NULL))
        return true;
    struct error ignored;
    struct endpoint named, own;
    AUTO(buffer_free) struct buffer url = {0};
    if (settings_endpoint(&named, &ignored) < 0 ||
        settings_read_home_file("url", &url, &ignored) < 0 ||
        endpoint_parse(url.data, &own, &ignored) < 0)
        return false;
    /* Once this home is down, its port may be another installation's. */
    return text_equal(named.port, own.port) &&
           (unit_pid(unit_named("keeper")) || unit_pid(unit_named("api"))) &&
           (text_equal(named.host, own.host) ||
            (endpoint_is_loopback(&named) && endpoint_is_loopback(&own)));
}

static int clean(const struct unit *unit, struct error *err)
{
    char log[PATH_MAX], complaint[ERROR_MESSAGE_MAX];
    unit_log_path(unit, log);
    pid_t pid = unit_start_helper(unit, "--clean", log, err);
    if (pid < 0)
        return -1;
    if (process_finish(pid, clock_now_ms() + CLEAN_TIMEOUT_MS, err) < 0)
        return error_wrap(err, "%s could not clean up (%s)", unit->name,
                          unit_complaint(unit, complaint));
    return 0;
}

/* By name, because BERTH_RUN_DIR may be a folder that holds other things too. */
static int remove_sockets(struct error *err)
{
    for (size_t i = 0; i <= UNIT_COUNT; i++) {
        char path[PATH_MAX];
        const char *name = i < UNIT_COUNT ? units[i].name : "injection";
        if (file_path(path, err, "%s/%s", config_run_dir(), name) < 0 ||
            file_remove_tree(path, err) < 0)
            return -1;
    }
    (void)rmdir(config_run_dir());
    return 0;
}

int home_stop(struct error *err)
{
    /* The supervisor stops the units itself, unless it had died. */
    if (unit_stop(&supervisor_unit, err) < 0 || units_stop(err) < 0)
        return -1;

    /* VMs hold namespaces and files in the pool, so they go first. */
    static const char *const order[] = {"keeper", "vm", "network", "volume"};
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        struct error later;
        if (clean(unit_named(order[i]), result < 0 ? &later : err) < 0)
            result = -1;
    }
    return result < 0 ? -1 : remove_sockets(err);
}
