#include "services/vm/drivers/taps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "lib/guestnet/guestnet.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"

static int open_tap(const char *name, int *out_fd, struct error *err)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    (void)TEXT_COPY(request.ifr_name, name);
    /* Attaching to a tap that is missing would make one, with no address and no filter. */
    if (if_nametoindex(name) == 0)
        return error_set(err, ERROR_INVALID, "the network namespace has no tap \"%s\"", name);
    *out_fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (*out_fd < 0 || ioctl(*out_fd, TUNSETIFF, &request) < 0)
        return error_errno(err, errno, "attach to the tap \"%s\"", name);
    return 0;
}

int taps_open(const char *namespace_path, int *out_egress_fd, int *out_control_fd,
              struct error *err)
{
    AUTO(drop_fd) int own_fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    AUTO(drop_fd) int guest_fd = open(namespace_path, O_RDONLY | O_CLOEXEC);
    if (own_fd < 0 || guest_fd < 0 || setns(guest_fd, CLONE_NEWNET) < 0)
        return error_errno(err, errno, "enter the network namespace %s", namespace_path);

    int result = open_tap(GUESTNET_EGRESS_TAP, out_egress_fd, err);
    if (result == 0)
        result = open_tap(GUESTNET_CONTROL_TAP, out_control_fd, err);
    if (setns(own_fd, CLONE_NEWNET) < 0)
        abort(); /* the thread would go on to serve other calls from a guest's namespace */
    return result;
}

int taps_give(const char *namespace_path, uid_t uid, struct error *err)
{
    AUTO(drop_fd) int egress_fd = -1;
    AUTO(drop_fd) int control_fd = -1;
    if (taps_open(namespace_path, &egress_fd, &control_fd, err) < 0)
        return err->errnum == EBUSY ? 0 : -1;
    if (ioctl(egress_fd, TUNSETOWNER, (unsigned long)uid) < 0 ||
        ioctl(control_fd, TUNSETOWNER, (unsigned long)uid) < 0)
        return error_errno(err, errno, "give the taps to uid %u", uid);
    return 0;
}
