#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>

#include "berth/v1/process.pb-c.h"
#include "guest/account/account.h"
#include "guest/control/identity.h"
#include "guest/server/call.h"

/* A command that has been checked, with the sandbox's defaults filled in. */
struct launch {
    const Berth__V1__Command *command;
    char **argv; /* ends with NULL, as does `env` */
    char **env;
    const char *search_path;
    const char *cwd;
    bool cwd_is_optional; /* it is only the user's home, so "/" will do */
    struct account account;
    struct winsize terminal_size;
};

/* What `out` points at is in the call's arena, or borrowed from the arguments. */
int launch_prepare(struct call *call, const Berth__V1__Command *command,
                   const struct defaults *defaults, struct launch *out, struct error *err);

/* The variables that every command gets whoever runs it, as "NAME=value" and then NULL. */
int launch_sandbox_variables(const struct defaults *defaults, struct arena *arena, char ***out,
                             struct error *err);

/* Zero rows or columns mean the usual 24 or 80. */
int launch_terminal_size(uint32_t rows, uint32_t columns, struct winsize *out, struct error *err);
