#pragma once

#include "cli/copy/place.h"

/* Both follow `cp -r`: a source goes into a destination that is a folder, under its last name, and
 * otherwise takes the destination's name. A local path of "-" is standard input or output. */

int copy_upload(const char *source, const struct remote *remote, const char *destination,
                struct error *err);

int copy_download(const struct remote *remote, const char *source, const char *destination,
                  struct error *err);
