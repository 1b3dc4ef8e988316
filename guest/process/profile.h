#pragma once

/* Many systems' /etc/profile resets PATH, which would cost a login shell the one that its template
 * or its caller gave. So a given PATH is also in this variable, and a script of ours restores it.
 */
#define PROFILE_PATH_VARIABLE "BERTH_PATH"

/* Puts that script in /etc/profile.d, if the system has a profile. */
void profile_install(void);
