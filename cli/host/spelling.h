#pragma once

/* Names each key in berth.conf that no program reads. It is no error, since the file may be shared
 * with a later version. */
void spelling_check(void);
