#include "cli/host/postgres.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/host/probe.h"
#include "cli/host/process.h"
#include "cli/host/unit.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/sys/io.h"
#include "lib/text/buffer.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

#define VERSION_OLDEST 15
#define VERSION_NEWEST 30
#define SOCKET_NAME ".s.PGSQL.5432"
#define SMALL_FILE_MAX 8192
#define STEP_TIMEOUT_MS 300000

#define DATA "postgres"
#define DRAFT "postgres.new"

struct step {
    const char *database;
    const char *sql;
};

static void data_path(const char *name, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s", config_home(), name);
}

static bool is_installed(int version, char out[PATH_MAX])
{
    char initdb[PATH_MAX];
    text_format(out, PATH_MAX, "/usr/lib/postgresql/%d/bin", version);
    text_format(initdb, sizeof(initdb), "%s/initdb", out);
    return access(initdb, X_OK) == 0;
}

/* The major version that made the home's data, or 0. */
static int data_version(void)
{
    char path[PATH_MAX];
    data_path(DATA "/PG_VERSION", path);
    struct error absent;
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(path, SMALL_FILE_MAX, &text, &absent) < 0)
        return 0;
    return (int)strtol(text.data, NULL, 10);
}

int postgres_find_programs(char out[PATH_MAX], struct error *err)
{
    int needed = data_version();
    if (needed && !is_installed(needed, out))
        return error_set(err, ERROR_PRECONDITION,
                         "the home's data needs PostgreSQL %d, which is not installed", needed);
    if (needed)
        return 0;
    for (int version = VERSION_NEWEST; version >= VERSION_OLDEST; version--) {
        if (is_installed(version, out))
            return 0;
    }
    return error_set(err, ERROR_PRECONDITION, "no PostgreSQL server of version %d or later",
                     VERSION_OLDEST);
}

bool postgres_is_initialised(void)
{
    return data_version() != 0;
}

/* Finds a program, lends it the data folder as descriptor 3, and gives up root. */
static int prepare(const char *name, const char *data, char out[PATH_MAX], struct error *err)
{
    char programs[PATH_MAX], folder[PATH_MAX];
    data_path(data, folder);
    if (postgres_find_programs(programs, err) < 0 ||
        file_path(out, err, "%s/%s", programs, name) < 0 ||
        process_lend_folder(folder, POSTGRES_USER, 3, err) < 0)
        return -1;
    return process_become(POSTGRES_USER, err);
}

static int exec_initdb(const void *context, struct error *err)
{
    char program[PATH_MAX];
    if (prepare("initdb", DRAFT, program, err) < 0)
        return -1;
    return process_exec((const char *[]){program, "-D", PROCESS_FOLDER_3, "--encoding=UTF8",
                                         "--locale=C", "--auth-local=trust", "--auth-host=reject",
                                         "--data-checksums", "--no-instructions", NULL},
                        err);
}

/* Single-user mode needs no socket, and takes a statement a line. */
static int exec_sql(const void *context, struct error *err)
{
    const struct step *step = context;
    AUTO(drop_fd) int script = memfd_create("script", MFD_CLOEXEC);
    if (script < 0 || dup2(script, STDIN_FILENO) < 0)
        return error_errno(err, errno, "make a script");

    char program[PATH_MAX];
    if (io_pwrite_all(script, step->sql, strlen(step->sql), 0, err) < 0 ||
        prepare("postgres", DRAFT, program, err) < 0)
        return -1;
    return process_exec((const char *[]){program, "--single", "-D", PROCESS_FOLDER_3,
                                         "--exit_on_error=on", step->database, NULL},
                        err);
}

static int run(process_body *body, const struct step *step, const char *log_path, struct error *err)
{
    pid_t pid = process_spawn(body, step, log_path, err);
    return pid < 0 ? -1 : process_finish(pid, clock_now_ms() + STEP_TIMEOUT_MS, err);
}

int postgres_initialise(const char *log_path, struct error *err)
{
    AUTO(buffer_free) struct buffer roles = {0};
    for (size_t i = 0; i < UNIT_COUNT; i++) {
        if (units[i].has_database)
            buffer_printf(&roles,
                          "CREATE ROLE berth_%1$s LOGIN\n"
                          "CREATE SCHEMA AUTHORIZATION berth_%1$s\n",
                          units[i].name);
    }

    char draft[PATH_MAX], data[PATH_MAX];
    data_path(DRAFT, draft);
    data_path(DATA, data);
    if (buffer_check(&roles, err) < 0 || file_remove_tree(draft, err) < 0 ||
        run(exec_initdb, NULL, log_path, err) < 0 ||
        run(exec_sql, &(struct step){"postgres", "CREATE DATABASE berth\n"}, log_path, err) < 0 ||
        run(exec_sql, &(struct step){"berth", roles.data}, log_path, err) < 0)
        return -1;

    AUTO(drop_fd) int home = open(config_home(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (home < 0 || rename(draft, data) < 0 || fsync(home) < 0)
        return error_errno(err, errno, "make %s", data);
    return 0;
}

int postgres_exec(struct error *err)
{
    /* A crash leaves lock files whose pid may now be another home's server. Without them,
     * PostgreSQL still refuses to start while an old backend holds its shared memory.
     * The sockets' folder stays, since a confined service may reach no other. */
    char sockets[PATH_MAX], socket_lock[PATH_MAX], lock[PATH_MAX], program[PATH_MAX];
    data_path(DATA "/postmaster.pid", lock);
    if (file_path(sockets, err, "%s/postgres", config_run_dir()) < 0 ||
        file_path(socket_lock, err, "%s/" SOCKET_NAME ".lock", sockets) < 0 ||
        file_remove_tree(socket_lock, err) < 0 || file_remove_tree(lock, err) < 0 ||
        process_lend_folder(sockets, POSTGRES_USER, 4, err) < 0 ||
        prepare("postgres", DATA, program, err) < 0)
        return -1;
    return process_exec((const char *[]){program, "-D", PROCESS_FOLDER_3, "-k", PROCESS_FOLDER_4,
                                         "--listen_addresses=", "--port=5432",
                                         "--max_connections=200", "--fsync=on",
                                         "--synchronous_commit=on",
                                         "--dynamic_shared_memory_type=mmap", "--jit=off",
                                         "--log_checkpoints=off", NULL},
                        err);
}

void postgres_url(const char *service, struct buffer *out)
{
    buffer_printf(out, "postgresql://berth_%s@/berth?port=5432&host=", service);
    percent_encode(config_run_dir(), strlen(config_run_dir()), "/", out);
    buffer_append_text(out, "/postgres");
}

bool postgres_is_healthy(int64_t deadline_ms)
{
    /* The server answers during recovery too. Only its lock file tells that it takes queries. */
    char lock[PATH_MAX];
    data_path(DATA "/postmaster.pid", lock);
    struct error absent;
    AUTO(buffer_free) struct buffer text = {0};
    if (file_read(lock, SMALL_FILE_MAX, &text, &absent) < 0 || !strstr(text.data, "\nready"))
        return false;

    static const char ssl_request[] = {0, 0, 0, 8, 0x04, (char)0xd2, 0x16, 0x2f};
    return probe_socket("postgres/" SOCKET_NAME, ssl_request, sizeof(ssl_request), 'N',
                        deadline_ms);
}
