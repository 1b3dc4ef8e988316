#pragma once

#include "services/api/build/job.h"

/* Makes a version's image in a builder: a machine with the base template's disk and buildah, whose
 * network is that of any sandbox. Fills in the version's defaults and least disk. */
int builder_make_image(struct job *job, struct error *err);
