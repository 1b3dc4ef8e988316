#pragma once

#include <stdint.h>

#include "lib/error/error.h"

/* The files and Unix sockets that a process may use, which Landlock holds it to whatever its uid.
 * A rule follows the file or folder that is there when it is added, and not its name. */
struct ruleset {
    int fd; /* -1 on a kernel without Landlock, where nothing here has any effect */
    uint64_t handled;
    int errnum; /* of the first rule that could not be added */
};

#define RULESET_NONE                                                                               \
    {                                                                                              \
        .fd = -1                                                                                   \
    }

/* For a folder, each holds for everything beneath it. */
enum reach {
    REACH_READ,
    REACH_CONNECT,
    REACH_WRITE,  /* read, write, make and remove files */
    REACH_LISTEN, /* those two, and make sockets */
};

int ruleset_open(struct ruleset *rules, struct error *err);

/* Does nothing if `path` is NULL or cannot be opened: whoever needs it will say so. */
void ruleset_allow(struct ruleset *rules, const char *path, enum reach reach);

/* For a file that may be replaced: allows its folder, and that of the file it is a link to. */
void ruleset_allow_beside(struct ruleset *rules, const char *path, enum reach reach);

/* Binds this thread, and those that it starts. It needs no_new_privs. */
int ruleset_enforce(const struct ruleset *rules, struct error *err);

/* Suits AUTO. */
void ruleset_close(struct ruleset *rules);
