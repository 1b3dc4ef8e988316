#pragma once

#include "lib/error/error.h"

/* Private to lib/confine. Loads a seccomp filter against what uid 0 can do and Landlock does not
 * judge. Afterwards chmod() succeeds and changes nothing, so a socket has mode 0660 by the umask.
 */
int calls_forbid(struct error *err);
