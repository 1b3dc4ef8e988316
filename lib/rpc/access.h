#pragma once

#include <stdbool.h>

/* Whether a caller over TCP with the role `caller` may call a method, of a service with a full name
 * such as "berth.v1.VmService", on a program with the role `server`. */
bool access_allows(const char *server, const char *caller, const char *service, const char *method);
