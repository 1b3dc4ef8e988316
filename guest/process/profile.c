#include "guest/process/profile.h"

#include <unistd.h>

#include "guest/control/etc.h"

/* It sorts first, so that the other scripts add to the PATH that it sets. */
#define SCRIPT_PATH "/etc/profile.d/00-berth-path.sh"

void profile_install(void)
{
    if (access("/etc/profile", F_OK) == 0)
        etc_write("", SCRIPT_PATH, "PATH=${" PROFILE_PATH_VARIABLE ":-$PATH}\n");
}
