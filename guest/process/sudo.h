#pragma once

/* Has sudo keep the variables of trust.h, if the system has /etc/sudoers.d. */
void sudo_install(void);
