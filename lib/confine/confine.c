#include "lib/confine/confine.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>

#include "lib/config/config.h"
#include "lib/confine/calls.h"
#include "lib/confine/stores.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/text.h"

/* What libc, gRPC and the TLS libraries read. */
static const char *const system_paths[] = {
    "/dev/random",
    "/dev/urandom",
    "/etc/gai.conf",
    "/etc/gnutls",
    "/etc/host.conf",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/etc/ssl/openssl.cnf",
    "/lib",
    "/lib64",
    "/proc/self",
    "/proc/sys/net/core",
    "/usr/lib",
    "/usr/share",
    "/sys/devices/system/cpu",
};

/* The folder of a target's socket, or NULL if it has none. */
static const char *socket_folder(char *target)
{
    const char *path = text_after(target, "unix://") ?: text_after(target, "unix:");
    return path && *path == '/' ? dirname(target + (path - target)) : NULL;
}

void confine_allow_peer(struct ruleset *rules, const char *service)
{
    struct error ignored;
    char target[PATH_MAX];
    const char *folder =
        config_grpc_target(service, target, &ignored) < 0 ? NULL : socket_folder(target);
    if (folder)
        stores_allow_sockets(rules, folder);
}

void confine_allow_listener(struct ruleset *rules, const char *service)
{
    struct error ignored;
    char target[PATH_MAX];
    const char *folder =
        config_grpc_socket(service, target, &ignored) < 0 ? NULL : socket_folder(target);
    if (folder && file_make_folders(folder, 0700, &ignored) == 0)
        ruleset_allow(rules, folder, REACH_LISTEN);
}

static void allow_certificate(struct ruleset *rules, const char *service)
{
    static const char *const names[] = {"ca.crl", "ca.crt", "tls.crt", "tls.key"};
    const char *given = config_text("BERTH_TLS_DIR", NULL);
    if (!given)
        return;
    char own[PATH_MAX], path[PATH_MAX];
    text_format(own, sizeof(own), "%s/%s", given, service);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        text_format(path, sizeof(path), "%s/%s", access(own, F_OK) == 0 ? own : given, names[i]);
        ruleset_allow_beside(rules, path, REACH_READ);
    }
    stores_allow_names(rules);
}

/* A rule for a folder does not cover what its links lead to. */
static void allow_share(struct ruleset *rules)
{
    const char *share = config_share_dir();
    ruleset_allow(rules, share, REACH_READ);
    struct dirent **entries;
    int count = scandir(share, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        text_format(path, sizeof(path), "%s/%s", share, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.')
            ruleset_allow(rules, path, REACH_READ);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

int confine_begin(const char *service, struct ruleset *rules, struct error *err)
{
    if (ruleset_open(rules, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        ruleset_allow(rules, system_paths[i], REACH_READ);
    ruleset_allow(rules, getenv("OPENSSL_CONF"), REACH_READ);
    ruleset_allow(rules, "/proc/self/exe", REACH_READ); /* for a sanitizer's reports */
    allow_share(rules);
    ruleset_allow(rules, config_text("BERTH_FAULT_DIR", NULL), REACH_WRITE);
    confine_allow_listener(rules, service);
    allow_certificate(rules, service);
    stores_allow_database(rules, service);
    return 0;
}

int confine_finish(const struct ruleset *rules, struct error *err)
{
    if (rules->fd < 0)
        log_warn("this kernel has no Landlock, so the service can read and write any file");
    return ruleset_enforce(rules, err) < 0 ? -1 : calls_forbid(err);
}

void confine_check_master_key(void)
{
    char path[PATH_MAX];
    config_home_file("BERTH_MASTER_KEY_FILE", "master.key", path);
    AUTO(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        log_warn("this service can read %s: keep that out of /etc, and apart from certificates",
                 path);
}
