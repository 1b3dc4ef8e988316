#pragma once

#include <stdbool.h>

#include "keeper/cgroup.h"
#include "lib/keeper/wire.h"
#include "lib/text/id.h"

#define CHILD_OUTPUT_MAX 8192

/* Read-only outside children.c. */
struct child {
    struct child *next;
    Berth__V1__Child status; /* points into the arrays below */
    bool stopping;
    bool said_farewell;
    int output_fd;
    char name[ID_SIZE];
    char group[ID_SIZE + 16];
    char farewell[KEEPER_FAREWELL_MAX + 1];
    uint8_t output[CHILD_OUTPUT_MAX];
};

/* The keeper's children, running or exited. */
struct children;

/* Borrows both arguments. */
int children_new(const struct cgroups *cgroups, int empty_namespace_fd, struct children **out,
                 struct error *err);

/* Kills them all and waits for them. Accepts NULL. */
void children_free(struct children *children);

struct child *children_first(const struct children *children);

/* NULL if there is none. */
struct child *children_find(const struct children *children, keeper_role role, const char *name);

/* As keeper.proto says. Returns the child, or NULL. */
struct child *children_start(struct children *children, const Berth__V1__ChildSpec *spec,
                             const struct keeper_fds *fds, struct error *err);

/* Kills a running child and marks it as stopping. */
void child_kill(struct child *child);

/* Returns a child that has newly exited, or NULL. */
struct child *children_reap(struct children *children);

/* Frees a child that has exited, and its uid. */
void children_forget(struct children *children, struct child *child);

/* A descriptor that is readable when children_read_output() has work. */
int children_output_fd(const struct children *children);
void children_read_output(struct children *children);
