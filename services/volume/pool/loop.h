#pragma once

#include <limits.h>
#include <stdbool.h>

#include "lib/error/error.h"

/* Returns a descriptor of a loop device that shows `image`, and writes the device's path. A device
 * that already shows it is used again, since two would corrupt it. The device detaches itself once
 * it is neither open nor mounted, so a crash leaks none. */
int loop_attach(const char *image, char out_device[PATH_MAX], struct error *err);

/* Whether a device from loop_attach() still shows `image`. */
bool loop_is_attached(const char *image);
