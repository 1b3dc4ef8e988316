#include "lib/service/privileges.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int privileges_keep(uint64_t kept, struct error *err)
{
    /* Without CAP_SETPCAP, as in a container, the bounding set stays. Even then no program that we
     * run regains anything from it, since it may have no new privileges. */
    for (unsigned number = 0; number < 64; number++) {
        if (!(kept >> number & 1))
            (void)prctl(PR_CAPBSET_DROP, number, 0, 0, 0);
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, errno, "give up new privileges");

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, halves) < 0)
        return error_errno(err, errno, "read the capabilities");
    for (unsigned i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
        uint32_t mask = (uint32_t)(kept >> (32 * i));
        halves[i].effective &= mask;
        halves[i].permitted &= mask;
        halves[i].inheritable &= mask;
    }
    if (syscall(SYS_capset, &header, halves) < 0)
        return error_errno(err, errno, "give up capabilities");
    return 0;
}

int privileges_forbid_dumps(struct error *err)
{
    /* The limit is for the programs that we run, which are dumpable again. One byte also stops a
     * core that is piped to a handler, which zero does not; but the hard limit may be zero. */
    if ((setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0 &&
         setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0) ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(err, errno, "forbid core dumps");
    return 0;
}
