#pragma once

#include "cli/verb.h"

/* These fill a CreateSandboxRequest, for `create` and `run`. */
extern const struct flag create_flags[];
