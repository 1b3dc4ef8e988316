#pragma once

#include "cli/verb.h"

/* The commands of `berth template` that follow a build. */
extern const struct verb template_build_verb;
extern const struct verb template_save_verb;
extern const struct verb template_logs_verb;
