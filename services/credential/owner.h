#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/error/error.h"

/* Checks that `owner` is set, has valid ids and skips no level, and that it names at least the
 * level `least`. */
int owner_check(const Berth__V1__Owner *owner, Berth__V1__Secret__Scope least, struct error *err);

Berth__V1__Secret__Scope owner_scope(const Berth__V1__Owner *owner);

/* The id at its deepest level. */
const char *owner_id(const Berth__V1__Owner *owner);

/* The audit log that its records go to. */
const char *owner_log_id(const Berth__V1__Owner *owner);
