#include "cli/host/role.h"

#include <errno.h>
#include <string.h>

#include "cli/host/environment.h"
#include "cli/host/process.h"
#include "lib/config/config.h"
#include "lib/keeper/lease.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define CONTROL_ADDRESS "BERTH_CONTROL_ADDRESS"
#define NODE_ADDRESS "BERTH_NODE_ADDRESS"
#define TARGET_SIZE 320

static const struct {
    const char *unit;
    const char *service, *suffix; /* of the setting */
    const char *address;          /* the setting with the host */
    int port;
    bool only_registered;
} defaults[] = {
    {"api", "api", "GRPC_LISTEN", CONTROL_ADDRESS, 7071, false},
    {"credential", "credential", "GRPC_LISTEN", CONTROL_ADDRESS, 7073, false},
    {"credential", "injection", "GRPC_LISTEN", CONTROL_ADDRESS, 7074, false},
    {"vm", "api", "GRPC", CONTROL_ADDRESS, 7071, true},
    {"network", "credential", "GRPC", CONTROL_ADDRESS, 7073, true},
    {"network", "injection", "GRPC", CONTROL_ADDRESS, 7074, true},
    {"vm", "vm", "GRPC_LISTEN", NODE_ADDRESS, 7075, true},
    {"network", "network", "GRPC_LISTEN", NODE_ADDRESS, 7076, true},
    {"volume", "volume", "GRPC_LISTEN", NODE_ADDRESS, 7077, true},
};

/* A wrong one is for role_check() to refuse. */
static bool is(enum config_role wanted)
{
    enum config_role role;
    struct error ignored;
    return config_role(&role, &ignored) == 0 && role == wanted;
}

bool role_has_control(void)
{
    return !is(CONFIG_ROLE_NODE);
}

bool role_has_node(void)
{
    return !is(CONFIG_ROLE_CONTROL);
}

bool role_registers(void)
{
    return role_has_node() && config_text(NODE_ADDRESS, NULL);
}

static int need(const char *key, const char *meaning, struct error *err)
{
    if (config_text(key, NULL))
        return 0;
    return error_set(err, ERROR_INVALID, "a host of a cluster needs %s: %s", key, meaning);
}

int role_check(struct error *err)
{
    enum config_role role;
    if (config_role(&role, err) < 0)
        return -1;
    if (role == CONFIG_ROLE_ALL && !role_registers() && !config_text(CONTROL_ADDRESS, NULL))
        return 0;
    if ((role == CONFIG_ROLE_NODE &&
         need(NODE_ADDRESS, "where the api reaches this host", err) < 0) ||
        (!config_text("BERTH_API_GRPC", config_grpc_listen("api")) &&
         need(CONTROL_ADDRESS, "where nodes reach the api", err) < 0) ||
        (role_has_node() && need("BERTH_STORE_URL", "the store that all nodes share", err) < 0))
        return -1;
    return need("BERTH_TLS_DIR", "its certificates, from 'berth cert'", err);
}

int role_export(const struct unit *unit, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        char key[ENVIRONMENT_KEY_SIZE], target[TARGET_SIZE];
        environment_key(defaults[i].service, defaults[i].suffix, key);
        const char *host = config_text(defaults[i].address, NULL);
        if (!text_equal(defaults[i].unit, unit->name) || !host || config_text(key, NULL) ||
            (defaults[i].only_registered && !role_registers()))
            continue;
        bool is_ipv6 = strchr(host, ':') && *host != '[';
        text_format(target, sizeof(target), is_ipv6 ? "[%s]:%d" : "%s:%d", host, defaults[i].port);
        if (setenv(key, target, 1) < 0)
            return error_errno(err, errno, "set %s", key);
    }
    return 0;
}

bool role_has_joined(void)
{
    struct node_lease lease;
    return node_lease_read(&lease) && clock_since_boot_ms() < lease.pause_at_ms;
}

int role_leave(struct error *err)
{
    const struct unit *vm = unit_named("vm");
    char log[PATH_MAX], complaint[ERROR_MESSAGE_MAX];
    unit_log_path(vm, log);
    pid_t pid = unit_start_helper(vm, "--drain", log, err);
    if (pid < 0)
        return -1;
    if (process_finish(pid, CLOCK_NEVER, err) < 0)
        return error_set(err, ERROR_UNAVAILABLE, "%s", unit_complaint(vm, complaint));
    return 0;
}
