#pragma once

#include "cli/copy/place.h"
#include "cli/invocation.h"

/* What `berth cp` and `berth volume cp` share. */

extern const struct flag cp_flags[];

int cp_run(struct invocation *call, const struct remote_kind *kind, struct error *err);
