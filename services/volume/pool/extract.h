#pragma once

#include "berth/v1/volume.pb-c.h"
#include "lib/error/error.h"
#include "services/volume/pool/pool.h"

/* Makes a sealed snapshot whose disk is cloned from pieces of a guest's, and reads none of it. The
 * ids must be valid; the rest of the request may come from that guest. Safe to repeat. */
int extract_image(const struct pool *pool, const Berth__V1__ExtractImageRequest *request,
                  struct error *err);
