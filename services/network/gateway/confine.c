#include "services/network/gateway/confine.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "services/network/wire.h"

#define SOCKET_TYPE_MASK 0xf

static const int unconditional[] = {
    /* Sockets. */
    SCMP_SYS(accept4),
    SCMP_SYS(close),
    SCMP_SYS(connect),
    SCMP_SYS(fcntl),
    SCMP_SYS(getsockname),
    SCMP_SYS(getsockopt),
    SCMP_SYS(read),
    SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg),
    SCMP_SYS(sendmsg),
    SCMP_SYS(sendto),
    SCMP_SYS(setsockopt),
    SCMP_SYS(shutdown),
    SCMP_SYS(write),
    SCMP_SYS(writev),
    /* Waiting. */
    SCMP_SYS(epoll_ctl),
    SCMP_SYS(epoll_pwait),
    SCMP_SYS(epoll_wait),
    SCMP_SYS(poll),
    SCMP_SYS(ppoll),
    SCMP_SYS(restart_syscall),
    /* Memory. */
    SCMP_SYS(brk),
    SCMP_SYS(madvise),
    SCMP_SYS(mremap),
    SCMP_SYS(munmap),
    /* OpenSSL's generator and locks, and the clocks where there is no vDSO. */
    SCMP_SYS(clock_gettime),
    SCMP_SYS(futex),
    SCMP_SYS(getpid),
    SCMP_SYS(getrandom),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(time),
    /* The end. */
    SCMP_SYS(exit_group),
    SCMP_SYS(rt_sigreturn),
};

static int allow_sockets(scmp_filter_ctx filter, int family, int type)
{
    return seccomp_rule_add(
        filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, family, 0),
        SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, type), SCMP_A2(SCMP_CMP_EQ, 0, 0));
}

static bool add_rules(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT_OF(unconditional); i++) {
        if (seccomp_rule_add(filter, SCMP_ACT_ALLOW, unconditional[i], 0) < 0)
            return false;
    }
    return allow_sockets(filter, AF_INET, SOCK_STREAM) == 0 &&
           allow_sockets(filter, AF_INET, SOCK_DGRAM) == 0 &&
           allow_sockets(filter, AF_INET6, SOCK_STREAM) == 0 &&
           allow_sockets(filter, AF_INET6, SOCK_DGRAM) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(listen), 1,
                            SCMP_A0(SCMP_CMP_EQ, WIRE_FD_TCP, 0)) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                            SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)) == 0;
}

int confine(struct error *err)
{
    const struct rlimit none = {0};
    if (setrlimit(RLIMIT_CORE, &none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(err, errno, "turn core dumps off");

    /* Other calls fail and do not kill, as libraries probe for files that they can do without. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter && add_rules(filter) ? seccomp_load(filter) : -ENOMEM;
    seccomp_release(filter);
    return result < 0 ? error_errno(err, -result, "load the seccomp filter") : 0;
}
