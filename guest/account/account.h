#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Whom a command or a file call acts as. */
struct account {
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* supplementary */
    size_t group_count;
    const char *name;
    const char *home;
    const char *shell;
};

/* Looks up "user" or "user:group", each a name or a number, in /etc/passwd and /etc/group: a static
 * program cannot use the guest's NSS. Empty means root. Root and numbers need no entry; an unknown
 * name is ERROR_INVALID. `root` is as in etc.h, and what `out` points at is in `arena`. */
int account_find(const char *root, const char *spec, struct arena *arena, struct account *out,
                 struct error *err);

/* The name that `table`, "/etc/passwd" or "/etc/group", has for an id, or else the number; in
 * `arena`, or NULL. */
char *account_name_of(const char *table, uint32_t id, struct arena *arena);

/* These change the calling thread alone, which libc's wrappers would not. */

/* For good. Safe after vfork. Returns -1 with errno set. */
int account_become(const struct account *account);

/* Until account_return(). With `elevated` the thread keeps root's permissions, and the account only
 * owns what it makes. */
int account_borrow(const struct account *account, bool elevated, struct error *err);
void account_return(void);
