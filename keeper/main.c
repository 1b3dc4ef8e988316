#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "keeper/root.h"
#include "keeper/server.h"
#include "lib/config/config.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/unix.h"
#include "lib/text/text.h"

#define USAGE                                                                                      \
    "usage: berth-keeper [--check | --clean | --version]\n"                                        \
    "Starts, lists and stops a node's confined VMMs and gateways, which end when it does.\n"       \
    "  --check  succeed if the node's keeper answers\n"                                            \
    "  --clean  with the keeper stopped, remove the processes and cgroups that it left\n"

struct paths {
    char folder[PATH_MAX];
    char ledger[PATH_MAX];
    char socket[PATH_MAX];
};

/* Returns the lock that makes this the node's only keeper. */
static int claim_node(struct paths *paths, struct error *err)
{
    char lock[PATH_MAX];
    if (file_path(paths->folder, err, "%s/keeper", config_node_dir()) < 0 ||
        file_path(paths->ledger, err, "%s/cgroups", paths->folder) < 0 ||
        file_path(lock, err, "%s/lock", paths->folder) < 0 ||
        keeper_socket_path(paths->socket, err) < 0 ||
        file_make_folders(paths->folder, 0700, err) < 0)
        return -1;
    return file_lock(lock, false, err);
}

static int clean(const struct paths *paths, struct error *err)
{
    if (file_remove_tree(paths->socket, err) < 0)
        return -1;
    return cgroups_clean(paths->ledger, err);
}

static int open_signals(struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Neither a closed terminal nor a lost log may end every sandbox. */
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    return fd < 0 ? error_errno(err, errno, "signalfd") : fd;
}

static int open_socket(const char *path, struct error *err)
{
    char copy[PATH_MAX];
    if (file_path(copy, err, "%s", path) < 0 || file_make_folders(dirname(copy), 0700, err) < 0)
        return -1;
    return unix_listen(path, SOCK_SEQPACKET, err);
}

/* The keeper holds a pipe for each child, and a gateway, which inherits this, many sockets. */
static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int serve(const struct paths *paths, struct error *err)
{
    raise_file_limit();
    AUTO(drop_fd) int signal_fd = open_signals(err);
    if (signal_fd < 0)
        return -1;
    AUTO(drop_fd) int empty_namespace_fd = root_make_empty_namespace(paths->folder, err);
    if (empty_namespace_fd < 0)
        return -1;

    struct cgroups *cgroups = NULL;
    struct children *children = NULL;
    int listen_fd = -1;
    int result = -1;
    if (cgroups_open(paths->ledger, &cgroups, err) == 0 &&
        children_new(cgroups, empty_namespace_fd, &children, err) == 0)
        listen_fd = open_socket(paths->socket, err);
    if (listen_fd >= 0) {
        log_info("serving on %s", paths->socket);
        result = server_run(listen_fd, signal_fd, children, err);
    }
    /* In this order, as clients take a closed socket to mean that the children are gone. */
    children_free(children);
    drop_fd(&listen_fd);
    cgroups_free(cgroups);
    return result;
}

static int run(const char *option, struct error *err)
{
    if (config_load(err) < 0 || log_init("keeper", config_text("BERTH_LOG_LEVEL", "info"), err) < 0)
        return -1;
    if (text_equal(option, "--check")) {
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Child **children;
        size_t count;
        return keeper_list(KEEPER_ROLE_VMM, &arena, &children, &count, err);
    }

    struct paths paths;
    AUTO(drop_fd) int lock_fd = claim_node(&paths, err);
    if (lock_fd < 0 || clean(&paths, err) < 0)
        return -1;
    if (text_equal(option, "--clean"))
        return 0;
    if (serve(&paths, err) == 0)
        return clean(&paths, err);
    struct error ignored;
    (void)clean(&paths, &ignored);
    return -1;
}

int main(int argc, char **argv)
{
    const char *option = argc == 2 ? argv[1] : "";
    if (text_equal(option, "--version"))
        return puts("berth-keeper " BERTH_VERSION) < 0;
    if (text_equal(option, "--help"))
        return fputs(USAGE, stdout) < 0;
    if (argc > 1 && !text_equal(option, "--check") && !text_equal(option, "--clean")) {
        (void)fputs(USAGE, stderr);
        return 2;
    }

    struct error err;
    if (run(option, &err) == 0)
        return 0;
    log_error("%s", err.message);
    return 1;
}
