#pragma once

#include "services/api/build/job.h"

/* Makes a version's image from a sandbox's disk, while the sandbox runs on. Fills in the version's
 * defaults and sizes. */
int saved_make_image(struct job *job, struct error *err);

/* The part of that which holds the sandbox. Its request is the Template. */
extern const struct operation_kind image_operation;
