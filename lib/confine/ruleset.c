#include "lib/confine/ruleset.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

/* What is newer than the oldest headers that this builds with. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_RESOLVE_UNIX (UINT64_C(1) << 16)
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS 3
#define ABI_TRUNCATE 3
#define ABI_SCOPES 6
#define ABI_RESOLVE_UNIX 9

struct ruleset_attributes {
    uint64_t files, network, scopes;
};

#define ACCESS_OF_FIRST_ABI (LANDLOCK_ACCESS_FS_MAKE_SYM * 2 - 1)
#define ACCESS_TO_A_FILE                                                                           \
    (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE |              \
     ACCESS_RESOLVE_UNIX)
#define ACCESS_TO_WRITE                                                                            \
    (LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |  \
     ACCESS_TRUNCATE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE)

static const uint64_t access_of[] = {
    [REACH_READ] = LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_READ_FILE,
    [REACH_CONNECT] = ACCESS_RESOLVE_UNIX,
    [REACH_WRITE] = ACCESS_TO_WRITE,
    [REACH_LISTEN] = ACCESS_TO_WRITE | ACCESS_RESOLVE_UNIX | LANDLOCK_ACCESS_FS_MAKE_SOCK,
};

int ruleset_open(struct ruleset *rules, struct error *err)
{
    *rules = (struct ruleset)RULESET_NONE;
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 0)
        return 0;
    rules->handled = ACCESS_OF_FIRST_ABI | (abi >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0) |
                     (abi >= ABI_RESOLVE_UNIX ? ACCESS_RESOLVE_UNIX : 0);
    const struct ruleset_attributes attributes = {
        .files = rules->handled,
        .scopes = abi >= ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
    rules->fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
    return rules->fd < 0 ? error_errno(err, errno, "make a Landlock ruleset") : 0;
}

void ruleset_allow(struct ruleset *rules, const char *path, enum reach reach)
{
    AUTO(drop_fd) int fd = path && rules->fd >= 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    const struct landlock_path_beneath_attr rule = {
        .allowed_access = access_of[reach] & rules->handled &
                          (S_ISDIR(status.st_mode) ? UINT64_MAX : ACCESS_TO_A_FILE),
        .parent_fd = fd,
    };
    if (rule.allowed_access && !rules->errnum &&
        syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        rules->errnum = errno;
}

void ruleset_allow_beside(struct ruleset *rules, const char *path, enum reach reach)
{
    char copy[PATH_MAX];
    if (!path || !TEXT_COPY(copy, path))
        return;
    ruleset_allow(rules, dirname(copy), reach);
    if (realpath(path, copy))
        ruleset_allow(rules, dirname(copy), reach);
}

int ruleset_enforce(const struct ruleset *rules, struct error *err)
{
    if (rules->errnum)
        return error_errno(err, rules->errnum, "add a Landlock rule");
    if (rules->fd >= 0 && syscall(SYS_landlock_restrict_self, rules->fd, 0) < 0)
        return error_errno(err, errno, "enforce the Landlock ruleset");
    return 0;
}

void ruleset_close(struct ruleset *rules)
{
    drop_fd(&rules->fd);
}
