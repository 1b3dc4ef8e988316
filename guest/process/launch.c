#include "guest/process/launch.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "guest/control/trust.h"
#include "guest/process/profile.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define VARIABLES_MAX 4096
/* At least as many as the agent sets by itself. */
#define OWN_VARIABLES 24
#define KEY_MAX 1024
#define LABEL_MAX 256

static const char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};

struct environment {
    struct arena *arena;
    char **entries;
};

/* The variable's entry, or else the NULL at the end. */
static char **find_variable(const struct environment *env, const char *name)
{
    size_t length = strlen(name);
    char **entry = env->entries;
    while (*entry && (strncmp(*entry, name, length) != 0 || (*entry)[length] != '='))
        entry++;
    return entry;
}

static void set_variable(struct environment *env, const char *name, const char *value)
{
    char *text = arena_alloc(env->arena, 1, strlen(name) + strlen(value) + 2);
    if (!text)
        return;
    (void)stpcpy(stpcpy(stpcpy(text, name), "="), value);
    *find_variable(env, name) = text;
}

static int set_given_variable(struct environment *env, const char *name, const char *value,
                              struct error *err)
{
    if (!*name || strchr(name, '='))
        return error_set(err, ERROR_INVALID, "\"%s\" cannot name an environment variable", name);
    set_variable(env, name, value);
    if (text_equal(name, "PATH"))
        set_variable(env, PROFILE_PATH_VARIABLE, value);
    return 0;
}

static void set_own_variables(struct environment *env, const struct launch *launch)
{
    set_variable(env, "PATH", DEFAULT_PATH);
    set_variable(env, "HOME", launch->account.home);
    set_variable(env, "USER", launch->account.name);
    set_variable(env, "LOGNAME", launch->account.name);
    set_variable(env, "SHELL", launch->account.shell);
    if (launch->command->terminal)
        set_variable(env, "TERM", "xterm-256color");
}

static int set_sandbox_variables(struct environment *env, const struct defaults *defaults,
                                 struct error *err)
{
    if (defaults->trust_bundle) {
        for (const struct trust_variable *variable = trust_variables; variable->name; variable++)
            set_variable(env, variable->name, variable->path ?: defaults->trust_bundle);
    }
    const Berth__V1__CommandDefaults *sandbox = defaults->command;
    for (size_t i = 0; i < sandbox->n_env; i++) {
        if (set_given_variable(env, sandbox->env[i]->key, sandbox->env[i]->value, err) < 0)
            return -1;
    }
    return env->arena->failed ? error_no_memory(err) : 0;
}

int launch_sandbox_variables(const struct defaults *defaults, struct arena *arena, char ***out,
                             struct error *err)
{
    *out = arena_alloc(arena, OWN_VARIABLES + defaults->command->n_env + 1, sizeof(char *));
    if (!*out)
        return error_no_memory(err);
    return set_sandbox_variables(&(struct environment){arena, *out}, defaults, err);
}

static int prepare_environment(struct arena *arena, const struct defaults *defaults,
                               struct launch *launch, struct error *err)
{
    const Berth__V1__CommandDefaults *sandbox = defaults->command;
    const Berth__V1__Command *command = launch->command;
    size_t given = sandbox->n_env + command->n_env;
    if (given > VARIABLES_MAX)
        return error_set(err, ERROR_INVALID, "there are more than %d environment variables",
                         VARIABLES_MAX);
    struct environment env = {
        .arena = arena,
        .entries = arena_alloc(arena, OWN_VARIABLES + given + 1, sizeof(char *)),
    };
    if (!env.entries)
        return error_no_memory(err);

    set_own_variables(&env, launch);
    if (set_sandbox_variables(&env, defaults, err) < 0)
        return -1;
    for (size_t i = 0; i < command->n_env; i++) {
        if (set_given_variable(&env, command->env[i]->key, command->env[i]->value, err) < 0)
            return -1;
    }
    if (arena->failed)
        return error_no_memory(err);
    launch->env = env.entries;
    launch->search_path = text_after(*find_variable(&env, "PATH"), "PATH=");
    return 0;
}

static const char *find_shell(void)
{
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        if (access(shells[i], X_OK) == 0)
            return shells[i];
    }
    return "/bin/sh";
}

static int prepare_argv(struct call *call, struct launch *launch, struct error *err)
{
    const Berth__V1__Command *command = launch->command;
    if ((command->n_argv > 0) == (command->shell.len > 0))
        return error_set(err, ERROR_INVALID, "a command needs either argv or shell%s",
                         command->n_argv > 0 ? ", not both" : "");
    char **argv = launch->argv = arena_alloc(&call->arena, command->n_argv + 4, sizeof(char *));
    if (!argv)
        return error_no_memory(err);

    if (command->shell.len > 0) {
        argv[0] = (char *)find_shell();
        argv[1] = "-c";
        argv[2] = call_text(call, command->shell, "shell", err);
        return argv[2] ? 0 : -1;
    }
    for (size_t i = 0; i < command->n_argv; i++) {
        argv[i] = call_text(call, command->argv[i], "argv", err);
        if (!argv[i])
            return -1;
    }
    return 0;
}

/* A relative folder starts where the command would otherwise have run. */
static int prepare_cwd(struct call *call, const char *default_cwd, struct launch *launch,
                       struct error *err)
{
    const char *given = call_text(call, launch->command->cwd, "cwd", err);
    if (!given)
        return -1;
    const char *base = *default_cwd ? default_cwd : launch->account.home;
    launch->cwd_is_optional = !*given && !*default_cwd;
    if (!*given)
        launch->cwd = base;
    else if (text_equal(given, "~") || text_after(given, "~/"))
        launch->cwd = arena_printf(&call->arena, "%s%s", launch->account.home, given + 1);
    else
        launch->cwd = *given == '/' ? given : arena_printf(&call->arena, "%s/%s", base, given);
    return launch->cwd ? 0 : error_no_memory(err);
}

int launch_terminal_size(uint32_t rows, uint32_t columns, struct winsize *out, struct error *err)
{
    if (rows > USHRT_MAX || columns > USHRT_MAX)
        return error_set(err, ERROR_INVALID, "a terminal has at most %d rows and columns",
                         USHRT_MAX);
    *out = (struct winsize){.ws_row = rows ? rows : 24, .ws_col = columns ? columns : 80};
    return 0;
}

static int check_label(const char *label, struct error *err)
{
    size_t length = 0;
    while (label[length] && !iscntrl((unsigned char)label[length]))
        length++;
    if (label[length] || length > LABEL_MAX)
        return error_set(err, ERROR_INVALID, "a label is one line of at most %d bytes", LABEL_MAX);
    return 0;
}

int launch_prepare(struct call *call, const Berth__V1__Command *command,
                   const struct defaults *defaults, struct launch *out, struct error *err)
{
    if (strlen(command->idempotency_key) > KEY_MAX)
        return error_set(err, ERROR_INVALID, "idempotency_key is longer than %d bytes", KEY_MAX);
    struct launch launch = {.command = command};
    const Berth__V1__TerminalSize *size = command->terminal;
    const char *user = *command->user ? command->user : defaults->command->user;
    if (check_label(command->label, err) < 0 || prepare_argv(call, &launch, err) < 0 ||
        (size && launch_terminal_size(size->rows, size->columns, &launch.terminal_size, err) < 0) ||
        account_find("", user, &call->arena, &launch.account, err) < 0 ||
        prepare_cwd(call, defaults->command->cwd, &launch, err) < 0 ||
        prepare_environment(&call->arena, defaults, &launch, err) < 0)
        return -1;
    *out = launch;
    return 0;
}
