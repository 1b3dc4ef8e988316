#pragma once

#include <stdint.h>

#include "services/api/tenancy/token.h"

/* What PortService has recorded of one port. Zero is a port that is not exposed. */
struct exposure {
    bool is_public;
    char token[TOKEN_SIZE];
};

int exposure_find(const struct api *api, const char *sandbox_id, uint16_t port,
                  struct exposure *out, struct error *err);

/* ERROR_INVALID unless it is a TCP port's. */
int exposure_check_number(uint32_t port, struct error *err);
