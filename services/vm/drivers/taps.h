#pragma once

#include <sys/types.h>

#include "lib/error/error.h"

/* Opens the two taps of guestnet.h in a pinned namespace, with virtio headers. The caller closes
 * whichever were opened, even after a failure. */
int taps_open(const char *namespace_path, int *out_egress_fd, int *out_control_fd,
              struct error *err);

/* Lets `uid` open them by name. Succeeds if a VMM already has one open. */
int taps_give(const char *namespace_path, uid_t uid, struct error *err);
