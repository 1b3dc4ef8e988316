#include "lib/confine/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/sys/cleanup.h"

#define SOCKET_TYPE_MASK 0xf
/* From fchmodat2() on, among which are more ways to change a file's attributes. */
#define FIRST_NEW_CALL 452
#define LAST_NEW_CALL 511

#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define DISOWN SCMP_ACT_ERRNO(ENOSYS)
#define IGNORE SCMP_ACT_ERRNO(0)

static const struct {
    uint32_t action;
    int call;
    struct scmp_arg_cmp only_if; /* or always */
} forbidden[] = {
    /* The attributes of a file, which its owner may change without opening it. */
    {.action = IGNORE, SCMP_SYS(chmod)},
    {.action = IGNORE, SCMP_SYS(fchmod)},
    {.action = IGNORE, SCMP_SYS(fchmodat)},
    {.action = REFUSE, SCMP_SYS(chown)},
    {.action = REFUSE, SCMP_SYS(fchown)},
    {.action = REFUSE, SCMP_SYS(fchownat)},
    {.action = REFUSE, SCMP_SYS(lchown)},
    {.action = REFUSE, SCMP_SYS(setxattr)},
    {.action = REFUSE, SCMP_SYS(fsetxattr)},
    {.action = REFUSE, SCMP_SYS(lsetxattr)},
    {.action = REFUSE, SCMP_SYS(removexattr)},
    {.action = REFUSE, SCMP_SYS(fremovexattr)},
    {.action = REFUSE, SCMP_SYS(lremovexattr)},
    {.action = REFUSE, SCMP_SYS(utime)},
    {.action = REFUSE, SCMP_SYS(utimes)},
    {.action = REFUSE, SCMP_SYS(futimesat)},
    {.action = REFUSE, SCMP_SYS(utimensat)},
    /* Emptying a file, which Landlock judges only since Linux 6.2. */
    {.action = REFUSE, SCMP_SYS(truncate)},
    {REFUSE, SCMP_SYS(open), {1, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, O_TRUNC}},
    {REFUSE, SCMP_SYS(open), {1, SCMP_CMP_MASKED_EQ, O_ACCMODE, O_ACCMODE}},
    {REFUSE, SCMP_SYS(openat), {2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, O_TRUNC}},
    {REFUSE, SCMP_SYS(openat), {2, SCMP_CMP_MASKED_EQ, O_ACCMODE, O_ACCMODE}},
    /* The keeper's is the only socket of this type, so it is out of reach on every kernel. */
    {REFUSE, SCMP_SYS(socket), {1, SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_SEQPACKET}},
    /* Other programs, other processes, and what the kernel keeps for uid 0. */
    {.action = REFUSE, SCMP_SYS(execve)},
    {.action = REFUSE, SCMP_SYS(execveat)},
    {REFUSE, SCMP_SYS(prlimit64), {0, SCMP_CMP_NE, 0, 0}},
    {.action = REFUSE, SCMP_SYS(add_key)},
    {.action = REFUSE, SCMP_SYS(keyctl)},
    {.action = REFUSE, SCMP_SYS(request_key)},
    {.action = REFUSE, SCMP_SYS(bpf)},
    {.action = REFUSE, SCMP_SYS(perf_event_open)},
    {.action = REFUSE, SCMP_SYS(userfaultfd)},
    /* A user namespace, in which it would have every capability. */
    {.action = REFUSE, SCMP_SYS(unshare)},
    {.action = REFUSE, SCMP_SYS(setns)},
    {REFUSE, SCMP_SYS(clone), {0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER}},
    /* A filter cannot see what these ask for. Libraries fall back on the older calls. */
    {.action = DISOWN, SCMP_SYS(clone3)},
    {.action = DISOWN, SCMP_SYS(openat2)},
    {.action = DISOWN, SCMP_SYS(io_uring_setup)},
};

static int add_rules(scmp_filter_ctx filter)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(forbidden); i++)
        result = seccomp_rule_add_array(filter, forbidden[i].action, forbidden[i].call,
                                        forbidden[i].only_if.op != 0, &forbidden[i].only_if);
    for (int call = FIRST_NEW_CALL; result == 0 && call <= LAST_NEW_CALL; call++)
        result = seccomp_rule_add(filter, DISOWN, call, 0);
    return result;
}

int calls_forbid(struct error *err)
{
    (void)umask(S_IXUSR | S_IXGRP | S_IRWXO);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? add_rules(filter) : -ENOMEM;
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result < 0 ? error_errno(err, -result, "load the seccomp filter") : 0;
}
