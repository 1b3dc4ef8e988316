#pragma once

#include "lib/error/error.h"
#include "lib/text/id.h"

/* A file or link that is made under a spare name, and takes its real one only when it is whole. So
 * a failed copy loses nothing, and no link that has the real name is ever followed. */
struct staged {
    int folder_fd; /* borrowed */
    char name[ID_SIZE + 8];
};

/* Chooses the spare name. The caller makes what has it. */
struct staged staged_begin(int folder_fd);

/* Makes a file under the spare name, and returns its descriptor. */
int staged_create(const struct staged *staged, struct error *err);

int staged_commit(const struct staged *staged, const char *name, struct error *err);

/* Removes the spare name, if it is still there. Suits AUTO. */
void staged_end(struct staged *staged);
